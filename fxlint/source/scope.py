"""A module, and what it defines at its top level."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fxlint.source.file import SourceFile
from fxlint.store import Store

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_COMPOUND = frozenset({ast.If, ast.Try, ast.With, ast.For})


class Binding(NamedTuple):
    statement: ast.stmt
    alias: ast.alias | None = None


def flattened(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a block and of the blocks nested in it, short of definitions.

    Fallbacks (`except`, `else`) come before the main branch, so that the last binding of a name is the usual one.
    """
    for statement in body:
        yield statement
        if type(statement) not in _COMPOUND:
            continue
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

    def __init__(self, file: SourceFile, name: str, root: Path, installed: bool, store: Store) -> None:
        self.store = store
        self.origin = store.current
        self.file = file
        self.name = name
        self.root = root
        self.installed = installed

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
        nodes: list[ast.AST] = [self.file.tree]
        for node in nodes:
            nodes += (each for field in _BLOCKS for each in getattr(node, field, ()))
        return frozenset(name for node in nodes if type(node) is ast.Global for name in node.names)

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
