"""What a global name can stand for. These are also values to the tracer."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fxlint.program.classes import Class
    from fxlint.source.project import Location
    from fxlint.source.scope import Scope


class Value:
    __slots__ = ()


class Function(Value):
    """`closure` is the tracer's frame for the call in which a nested function was defined."""

    __slots__ = ("closure", "node", "owner", "scope")

    def __init__(
        self, node: ast.FunctionDef | ast.Lambda, scope: Scope, owner: Class | None = None, closure: Any = None
    ) -> None:
        self.node = node
        self.scope = scope
        self.owner = owner
        self.closure = closure

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, ast.FunctionDef) else "<lambda>"


class Library(Value):
    """Something that is known by its dotted name alone, such as `torch.cat` or `builtins.len`."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


class Namespace(Value):
    """An imported module or package whose source can be read."""

    __slots__ = ("importer", "location", "name")

    def __init__(self, name: str, location: Location, importer: Scope) -> None:
        self.name = name
        self.location = location
        self.importer = importer


def home_of(value: Value | None) -> Scope | None:
    """The module that has to be open for as long as a definition is used."""
    return value.importer if isinstance(value, Namespace) else getattr(value, "scope", None)
