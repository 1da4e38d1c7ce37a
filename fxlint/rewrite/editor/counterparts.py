"""Finds the LibCST node that stands for an `ast` node, given the one that stands for its parent.

The two trees mostly agree, and `_ROUTES` has the fields in which they do not. In `not x`, the `operand` of
`ast.UnaryOp` is the `expression` of `cst.UnaryOperation`. Where LibCST has no node, the one that holds its parts stands
in: `cst.Subscript` for the tuple in `x[a, b]`, and `cst.Arg` for the star in `f(*x)`.
"""

import ast
from collections.abc import Iterator
from typing import Any

import libcst as cst

_ROUTES: dict[tuple[type[ast.AST], str], str] = {
    (ast.AnnAssign, "annotation"): "annotation.annotation",
    (ast.Assign, "targets"): "targets.#.target",
    (ast.Await, "value"): "expression",
    (ast.Compare, "comparators"): "comparisons.#.comparator",
    (ast.Dict, "keys"): "elements.#.key",
    (ast.Dict, "values"): "elements.#.value",
    (ast.FormattedValue, "value"): "expression",
    (ast.FormattedValue, "format_spec"): "",
    (ast.Raise, "cause"): "cause.item",
    (ast.UnaryOp, "operand"): "expression",
    (ast.YieldFrom, "value"): "value.item",
    (ast.arg, "annotation"): "annotation.annotation",
    (ast.comprehension, "ifs"): "ifs.#.test",
    (ast.withitem, "context_expr"): "item",
    (ast.withitem, "optional_vars"): "asname.name",
    (ast.ClassDef, "decorator_list"): "decorators.#.decorator",
    (ast.Lambda, "args"): "params",
    **{
        (kind, field): route
        for kind in (ast.FunctionDef, ast.AsyncFunctionDef)
        for field, route in (
            ("args", "params"),
            ("decorator_list", "decorators.#.decorator"),
            ("returns", "returns.annotation"),
        )
    },
}
"""`#` is the child's place in its list. An empty route stays at the parent's node."""


def counterpart(child: ast.AST, parent: ast.AST, holder: Any) -> Any:
    """`holder` stands for `parent`. None if LibCST has nothing for the child."""
    field, index = _place_of(child, parent)
    if isinstance(child, ast.stmt):
        return statements_in(block_around(child, parent, holder))[index]
    if isinstance(parent, (ast.Call, ast.ClassDef)) and field in ("args", "bases", "keywords"):
        return _argument(child, holder, index)
    if isinstance(parent, ast.BoolOp):
        for _ in parent.values[index + 1 :]:
            holder = holder.left
        return holder.right if index else holder
    if field == "generators":
        return _follow(holder, ".".join(["for_in", *["inner_for_in"] * index]), index)
    if field == "slice":
        is_bare_tuple = len(holder.slice) > 1 or isinstance(holder.slice[0].comma, cst.Comma)
        is_lone_star = getattr(holder.slice[0].slice, "star", None)
        return holder if is_bare_tuple or is_lone_star else _index(holder.slice[0].slice)
    if field == "elts":
        return _index(holder.slice[index].slice) if type(holder) is cst.Subscript else _element(holder, child, index)
    if isinstance(parent, ast.Delete):
        is_listed = type(holder.target) is cst.Tuple and not holder.target.lpar
        return _element(holder.target, child, index) if is_listed else holder.target
    if isinstance(parent, ast.JoinedStr):
        fields = [each for each in parent.values if isinstance(each, ast.FormattedValue)]
        return dict(zip(fields, _fields_of_string(holder), strict=False)).get(child)  # type: ignore[call-overload]
    if isinstance(parent, ast.arguments):
        return _parameter(holder, field, index - len(parent.defaults) if field == "defaults" else index)
    usual = f"{field}.#" if isinstance(getattr(parent, field), list) else field
    return _follow(holder, _ROUTES.get((type(parent), field), usual), index)


def block_around(statement: ast.stmt, parent: Any, holder: Any) -> Any:
    """The lines of the block that holds a statement, or its simple statements if they follow the header."""
    field, _ = _place_of(statement, parent)
    block = getattr(holder, field)
    if type(block) is cst.If:  # an `elif`
        return [block]
    return block.body if field == "body" else block.body.body


def statements_in(lines: Any) -> list[cst.CSTNode]:
    """One for each statement of `ast`, which knows nothing of lines."""
    return [each for line in lines for each in (line.body if type(line) is cst.SimpleStatementLine else [line])]


def _place_of(child: ast.AST, parent: ast.AST) -> tuple[str, int]:
    for field, value in ast.iter_fields(parent):
        if value is child:
            return field, 0
        if type(value) is list and child in value:
            return field, value.index(child)
    raise ValueError("not a child")


def _follow(node: Any, route: str, index: int) -> Any:
    for step in filter(None, route.split(".")):
        node = node[index] if step == "#" and node else getattr(node, step, None)
    return node


def _argument(child: ast.AST, holder: cst.Call | cst.ClassDef, index: int) -> cst.CSTNode:
    written = holder.args if isinstance(holder, cst.Call) else [*holder.bases, *holder.keywords]
    is_keyword = isinstance(child, ast.keyword)
    argument = [each for each in written if bool(each.keyword or each.star == "**") == is_keyword][index]
    return argument if is_keyword or argument.star else argument.value


def _index(node: Any) -> Any:
    return node.value if type(node) is cst.Index and not node.star else node


def _element(holder: Any, child: ast.AST, index: int) -> Any:
    return holder.elements[index] if isinstance(child, ast.Starred) else holder.elements[index].value


def _fields_of_string(node: cst.CSTNode) -> Iterator[cst.FormattedStringExpression]:
    while isinstance(node, cst.ConcatenatedString):
        yield from _fields_of_string(node.left)
        node = node.right
    parts = node.format_spec if isinstance(node, cst.FormattedStringExpression) else getattr(node, "parts", None)
    yield from (part for part in parts or () if isinstance(part, cst.FormattedStringExpression))


def _parameter(signature: cst.Parameters, field: str, index: int) -> object:
    """The index of a positional default counts from the end."""
    if field == "defaults":
        return [*signature.posonly_params, *signature.params][index].default
    routes = {
        "posonlyargs": "posonly_params.#",
        "args": "params.#",
        "vararg": "star_arg",
        "kwonlyargs": "kwonly_params.#",
        "kw_defaults": "kwonly_params.#.default",
        "kwarg": "star_kwarg",
    }
    return _follow(signature, routes[field], index)
