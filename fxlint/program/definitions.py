"""What a global name can stand for. These are also values to the tracer."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fxlint.program.classes import Class
    from fxlint.source.project import Location
    from fxlint.source.scope import Scope
    from fxlint.store import Answer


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

    @property
    def origin(self) -> Answer | None:
        """What an answer about it rests on."""
        return self.owner.origin if self.owner else self.scope.origin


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
