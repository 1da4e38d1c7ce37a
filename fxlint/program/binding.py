"""Gives the arguments of a call to the parameters of a function, whether they are expressions or values."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from fxlint.source import syntax

T = TypeVar("T")


class Parameter(NamedTuple):
    node: ast.arg
    default: ast.expr | None


@dataclass(slots=True)
class BoundArguments(Generic[T]):
    """Nothing is refused: what Python would reject is left in `missing`, `extra` or `extra_keywords`."""

    given: dict[str, T]
    """By the names of the parameters, in their order."""
    missing: list[Parameter]
    """The others, but for `*args` and `**kwargs`."""
    extra: Sequence[T]
    """What `*args` would take."""
    extra_keywords: dict[str, T]
    """What `**kwargs` would take."""


def bind(
    signature: ast.arguments, positional: Sequence[T], keywords: Mapping[str, T], skipped: int = 0
) -> BoundArguments[T]:
    """`skipped` counts the first parameters that the call does not supply, such as `self`."""
    parameters, names, positions = _layout(signature)
    skipped = min(skipped, positions)
    given = dict(zip(names[skipped:positions], positional, strict=False))
    taken, missing, extra_keywords = len(given), [], dict(keywords)
    for position in range(skipped + taken, len(names)):
        name = names[position]
        if name in extra_keywords and position >= len(signature.posonlyargs):
            given[name] = extra_keywords.pop(name)
        else:
            missing.append(parameters[position])
    return BoundArguments(given, missing, positional[taken:], extra_keywords)


def bind_call(signature: ast.arguments, call: ast.Call, skipped: int = 0) -> BoundArguments[ast.expr]:
    """From a `*` on, positions are not known, so those arguments are `extra`. So is what `**` unpacks."""
    known = next((position for position, each in enumerate(call.args) if type(each) is ast.Starred), len(call.args))
    bound = bind(signature, call.args[:known], {each.arg: each.value for each in call.keywords if each.arg}, skipped)
    bound.extra = [*bound.extra, *call.args[known:], *(each.value for each in call.keywords if not each.arg)]
    return bound


def parameters_by_name(signature: ast.arguments) -> dict[str, Parameter]:
    """In order, without `*args` and `**kwargs`."""
    parameters, names, _ = _layout(signature)
    return dict(zip(names, parameters, strict=True))


@syntax.remembered
def _layout(signature: ast.AST) -> tuple[list[Parameter], list[str], int]:
    """The parameters, their names, and how many of them can be given by position."""
    assert isinstance(signature, ast.arguments)
    positional = signature.posonlyargs + signature.args
    without_default: list[ast.expr | None] = [None] * (len(positional) - len(signature.defaults))
    defaults = [*without_default, *signature.defaults, *signature.kw_defaults]
    parameters = list(map(Parameter, positional + signature.kwonlyargs, defaults))
    return parameters, [each.node.arg for each in parameters], len(positional)
