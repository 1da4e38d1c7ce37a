"""Changes the arguments of a call and the parameters of a function, and keeps their layout."""

from collections.abc import Sequence
from typing import TypeVar

import libcst as cst

from fxlint.rewrite.editor.substitution import parenthesized

Item = TypeVar("Item", cst.Arg, cst.Param)
_NOTHING, _SPACE = cst.SimpleWhitespace(""), cst.SimpleWhitespace(" ")


def with_arguments(new: Sequence[cst.Arg], replaced: range, call: cst.CSTNode) -> cst.Call:
    """`new` in place of some arguments, or after them all."""
    assert isinstance(call, cst.Call)
    arguments = list(call.args)
    if replaced:
        last = arguments[replaced[-1]]
        ending = new[-1].with_changes(comma=last.comma, whitespace_after_arg=last.whitespace_after_arg)
        arguments[replaced.start : replaced.stop] = [*new[:-1], ending]
        return call.with_changes(args=arguments)
    if arguments and isinstance(arguments[0].value, cst.GeneratorExp):
        arguments[0] = arguments[0].with_changes(value=parenthesized(arguments[0].value))
    for each in new:
        arguments = _extended(arguments, each, call.whitespace_before_args)
    return call.with_changes(args=arguments)


def with_parameter(new: cst.Param, function: cst.CSTNode) -> cst.FunctionDef:
    assert isinstance(function, cst.FunctionDef)
    signature, opening = function.params, function.whitespace_before_params
    if signature.kwonly_params:
        return function.with_changes(
            params=signature.with_changes(kwonly_params=_extended(signature.kwonly_params, new, opening))
        )
    *earlier, last = _extended(signature.params, new, opening)
    if not any(each.default for each in (*signature.posonly_params, *earlier)):
        return function.with_changes(params=signature.with_changes(params=[*earlier, last]))
    is_exploded = isinstance(earlier[-1].comma, cst.Comma) and earlier[-1].comma.whitespace_after is not _SPACE
    star = cst.ParamStar(cst.Comma(whitespace_after=_bare(opening) if is_exploded else _SPACE))
    return function.with_changes(params=signature.with_changes(params=earlier, star_arg=star, kwonly_params=[last]))


def _extended(items: Sequence[Item], new: Item, opening: cst.BaseParenthesizableWhitespace) -> list[Item]:
    """The new item takes over what closes the list. Where each has a line, it gets one too."""
    if not items:
        return [new]
    *earlier, last = items
    field = "whitespace_after_arg" if isinstance(new, cst.Arg) else "whitespace_after_param"
    has_comma = isinstance(last.comma, cst.Comma)
    closing = getattr(last, field)
    if isinstance(last.comma, cst.Comma) and not isinstance(closing, cst.ParenthesizedWhitespace):
        closing = last.comma.whitespace_after
    between: cst.BaseParenthesizableWhitespace = _SPACE
    if isinstance(closing, cst.ParenthesizedWhitespace) and (has_comma or closing.first_line.comment):
        indent = opening.last_line if isinstance(opening, cst.ParenthesizedWhitespace) else closing.last_line
        between, closing = closing.with_changes(last_line=indent), _bare(closing)
    ending = {"comma": cst.Comma(whitespace_after=closing)} if has_comma else {field: closing}
    joined = last.with_changes(comma=cst.Comma(whitespace_after=between), **{field: _NOTHING})
    return [*earlier, joined, new.with_changes(**ending)]


def _bare(space: cst.BaseParenthesizableWhitespace) -> cst.BaseParenthesizableWhitespace:
    """The same line break, without its comments."""
    if isinstance(space, cst.ParenthesizedWhitespace):
        return space.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=[])
    return _SPACE


def without_first_parameter(node: cst.CSTNode) -> cst.CSTNode:
    function = cst.ensure_type(node, cst.FunctionDef)
    return function.with_changes(params=function.params.with_changes(params=function.params.params[1:]))
