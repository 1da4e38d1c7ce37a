"""What a fix does to a syntax tree. Stating it needs no LibCST, so a run without fixes does not load it.

New code is a template. The user's code enters a template as nodes, and never as text.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from fxlint.source.file import SourceFile
from fxlint.source.scope import Scope


class Code:
    """Python in which `$0`, `$1` and so on stand for `parts`. A block is indented by a tab.

    A list stands for several arguments, elements or statements. Parentheses are added where they are needed.
    """

    def __init__(self, template: str, *parts: Part) -> None:
        self.template = template
        self.parts = parts


class Moved(NamedTuple):
    """An expression or a run of statements, with some of its expressions replaced.

    The comments above the first statement stay where they are, unless it goes `with_comments`.
    """

    file: SourceFile
    nodes: Sequence[ast.expr] | Sequence[ast.stmt]
    replaced: Mapping[ast.expr, Part] = {}
    with_comments: bool = False


class Built(NamedTuple):
    """A LibCST expression or statement that a rule made."""

    node: object


@dataclass(eq=False)
class Definition:
    """A function or class to put above `user`, unless the file has its like. As a part, it stands for its name."""

    scope: Scope
    user: ast.stmt
    names: Sequence[str]
    """Those that are free, the best first."""
    code: Code
    """It defines `_`."""
    reusable: Sequence[ast.FunctionDef | ast.ClassDef]
    name: str = field(default="", init=False)


Part: TypeAlias = "Code | Moved | Built | Definition | ast.expr | ast.keyword | str | list[Part]"
"""A bare node is one of the file that is being changed, and a string is a template without parts."""


class Replace(NamedTuple):
    file: SourceFile
    node: ast.expr
    code: Part


class Restate(NamedTuple):
    """Other statements, or none, in place of a run of them. A comment at the end of a single line stays."""

    file: SourceFile
    statements: Sequence[ast.stmt]
    code: Part


class Insert(NamedTuple):
    """Statements on lines of their own, with `gap` blank lines between them and `anchor`."""

    file: SourceFile
    anchor: ast.stmt
    code: Part
    after: bool = False
    gap: int = 0
    """With a gap, what goes before the anchor also goes before its comments."""


class Append(NamedTuple):
    """Statements at the end of a function."""

    file: SourceFile
    function: ast.FunctionDef
    code: Part


class Pass(NamedTuple):
    """Arguments in place of some of a call's, or after them all."""

    file: SourceFile
    call: ast.Call
    code: Code
    """A call of `_`."""
    replaced: Sequence[ast.expr] = ()


class Accept(NamedTuple):
    """A further parameter, which callers pass by name."""

    file: SourceFile
    function: ast.FunctionDef
    parameter: str


class Unbind(NamedTuple):
    """A method loses its first parameter."""

    file: SourceFile
    function: ast.FunctionDef


class Decorate(NamedTuple):
    file: SourceFile
    function: ast.FunctionDef
    decorator: str


Change = Replace | Restate | Insert | Append | Pass | Accept | Unbind | Decorate


def frozen(part: object) -> Hashable:
    """A key that is equal for changes, parts and lists of them that would be written alike."""
    if isinstance(part, (list, tuple)):
        return type(part), *map(frozen, part)
    if isinstance(part, Code):
        return part.template, frozen(part.parts)
    if isinstance(part, Definition):
        return part.user, tuple(part.names), frozen(part.code), tuple(part.reusable)
    return frozen(list(part.items())) if isinstance(part, dict) else part


def joined(separator: str, parts: Sequence[Part]) -> Code:
    return Code(separator.join(f"${index}" for index in range(len(parts))), *parts)


def tuple_of(parts: Sequence[Part]) -> Code:
    return Code(f"({joined(', ', parts).template}{',' if len(parts) == 1 else ''})", *parts)


def bare_tuple(parts: Sequence[Part]) -> Part:
    """`a, b`, and `a` alone."""
    return parts[0] if len(parts) == 1 else joined(", ", parts)
