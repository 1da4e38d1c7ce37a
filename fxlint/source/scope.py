"""An index of what a file defines at its top level."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakSet

from fxlint.source.dependencies import Dependencies
from fxlint.source.file import SourceFile
from fxlint.store import Store

T = TypeVar("T")


class Binding(NamedTuple):
    statement: ast.stmt
    alias: ast.alias | None = None


def flattened(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a block and of the blocks nested in it, short of definitions.

    Fallbacks (`except`, `else`) come before the main branch, so that the last binding of a name is the usual one.
    """
    for statement in body:
        yield statement
        if isinstance(statement, ast.If):
            yield from flattened([*statement.orelse, *statement.body])
        elif isinstance(statement, ast.Try):
            for handler in statement.handlers:
                yield from flattened(handler.body)
            yield from flattened([*statement.body, *statement.orelse, *statement.finalbody])
        elif isinstance(statement, (ast.With, ast.For)):
            yield from flattened(statement.body)


def bindings_of(body: Sequence[ast.stmt]) -> dict[str, list[Binding]]:
    bindings: dict[str, list[Binding]] = {}
    for statement in flattened(body):
        if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            bindings.setdefault(statement.name, []).append(Binding(statement))
        elif isinstance(statement, (ast.Import, ast.ImportFrom)):
            for alias in statement.names:
                bindings.setdefault(alias.asname or alias.name.partition(".")[0], []).append(Binding(statement, alias))
        elif isinstance(statement, (ast.Assign, ast.AugAssign)) or (
            isinstance(statement, ast.AnnAssign) and statement.value
        ):
            for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                for name in target.elts if isinstance(target, (ast.Tuple, ast.List)) else [target]:
                    if isinstance(name, ast.Name):
                        bindings.setdefault(name.id, []).append(Binding(statement))
    return bindings


class Scope:
    """One Python module. An `installed` one is read, but never reported on or rewritten."""

    def __init__(self, file: SourceFile, name: str, root: Path, installed: bool, store: Any) -> None:
        self.store: Store = store
        self.origin = getattr(store, "current", None)
        self.file = file
        self.name = name
        self.root = root
        self.installed = installed
        self.dependencies = Dependencies()
        self.imported: set[Scope] = set()
        """The modules whose definitions its notes rest on, which stay open for as long as it does."""
        self.notes: dict[PerScope[Any], Any] = {}
        """See `PerScope`."""
        self.mentioned_in: WeakSet[Mention] = WeakSet()

    @cached_property
    def bindings(self) -> dict[str, list[Binding]]:
        return bindings_of(self.file.tree.body)

    @cached_property
    def imports(self) -> list[ast.Import | ast.ImportFrom]:
        return [s for s in flattened(self.file.tree.body) if isinstance(s, (ast.Import, ast.ImportFrom))]

    @cached_property
    def rebound_globals(self) -> frozenset[str]:
        """Names that some function declares `global`."""
        if not self.file.holds_word("global"):
            return frozenset()
        return frozenset(name for node in ast.walk(self.file.tree) if type(node) is ast.Global for name in node.names)

    def imported_names(self) -> Iterator[tuple[str, int]]:
        """Each dotted name that may be a module that is imported, with the number of its leading dots."""
        for statement in self.imports:
            if isinstance(statement, ast.Import):
                yield from ((alias.name, 0) for alias in statement.names)
            else:
                package = statement.module or ""
                yield package, statement.level
                # Classes and constants are not modules.
                inner = (alias.name for alias in statement.names if alias.name.islower())
                yield from ((f"{package}.{name}".lstrip("."), statement.level) for name in inner)

    def imports_package(self, package: str) -> bool:
        return any(
            module.partition(".")[0] == package
            for statement in self.imports
            for module in (
                [alias.name for alias in statement.names]
                if isinstance(statement, ast.Import)
                else [self.name if statement.level else statement.module or ""]
            )
        )


class PerScope(Generic[T]):
    """Something that is worked out once for each module. The module holds it, so that both are freed together."""

    def __init__(self, make: Callable[[Scope], T], release: Callable[[T], None] = lambda _: None) -> None:
        self._make = make
        self.release = release

    def __getitem__(self, scope: Scope) -> T:
        try:
            found: T = scope.notes[self]
        except KeyError:
            found = scope.notes[self] = self._make(scope)
        return found


class Mention:
    """An entry in one module's notes that refers to other modules, and that goes when any of those is closed.

    It counts for as long as the entry's value holds it.
    """

    __slots__ = ("__weakref__", "_key", "_release", "_table")

    def __init__(
        self, table: dict[Any, T], key: object, scopes: Iterable[Scope], release: Callable[[T], None] = lambda _: None
    ) -> None:
        self._table = table
        self._key = key
        self._release = release
        for scope in scopes:
            scope.mentioned_in.add(self)

    def remove(self) -> None:
        if self._key in self._table:
            self._release(self._table.pop(self._key))
