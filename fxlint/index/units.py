"""The index of one file: its units, each with what it uses."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.index.uses import Import, Uses, attributes_in, dotted_name, inner_units, merged, own_uses, uses_of
from fxlint.source import syntax
from fxlint.source.errors import SourceError
from fxlint.source.files import Files
from fxlint.source.scope import bindings_of
from fxlint.store import fact

_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)


class Unit(NamedTuple):
    """A top-level function, a method, the rest of a top-level class, or with both names empty the rest of a module."""

    cls: str
    function: str
    receiver: str
    """The first parameter of a method that is not static."""
    uses: Uses

    @property
    def top_level_name(self) -> str:
        return self.cls or self.function

    def foreign_attributes(self, names: Iterable[str]) -> set[str]:
        """What some of its dotted names take from anything but a method's own object: `b` and `c` for `self.a.b.c`."""
        return attributes_in(names, (self.receiver, "super()") if self.receiver else ())


Test = Callable[[Unit], object]


class Index(NamedTuple):
    """The module's own unit comes first, and a class before its methods. A file that does not parse has none."""

    units: tuple[Unit, ...]
    variables: dict[str, Uses]
    """What the statements that assign each global use. The module's own unit has all of that too."""

    @property
    def imports(self) -> frozenset[Import]:
        """Those inside functions too."""
        return frozenset(each for unit in self.units for each in unit.uses.imports)

    def imports_package(self, package: str) -> bool:
        return any(unit.uses.imports_package(package) for unit in self.units)

    def defines(self, name: str) -> bool:
        """Whether it has a top-level function or class of a name."""
        return any(unit.top_level_name == name for unit in self.units)

    def passes(self, test: Test) -> bool:
        return any(map(test, self.units))

    def definitions(self) -> dict[str, Uses]:
        """What each top-level function and whole class uses. The rest of the module is under the empty name."""
        parts: dict[str, list[Uses]] = {}
        for unit in self.units:
            parts.setdefault(unit.top_level_name, []).append(unit.uses)
        return {name: merged(uses) for name, uses in parts.items()}


@fact
def index_of(files: Files, path: Path) -> Index:
    try:
        return index_of_tree(files.glimpse(path))
    except SourceError:
        return Index((), {})


def index_of_tree(tree: ast.Module) -> Index:
    variables = {}
    for name, bindings in bindings_of(tree.body).items():
        statements = [each.statement for each in bindings if isinstance(each.statement, _ASSIGNMENTS)]
        if statements:
            variables[name] = merged([uses_of(each) for each in statements])
    return Index(tuple(unit for unit, _ in _units_with_nodes(tree)), variables)


def nodes_where(tree: ast.Module, test: Test) -> list[ast.AST]:
    """Every node of the units that pass a test."""
    found: list[ast.AST] = []
    for unit, top in _units_with_nodes(tree):
        if test(unit):
            found += (top, *_below_head(top)) if inner_units(top) else syntax.walk(top)
    return found


def _units_with_nodes(tree: ast.AST) -> Iterator[tuple[Unit, ast.AST]]:
    yield Unit("", "", "", own_uses(tree)), tree
    for node in inner_units(tree):
        if not isinstance(node, ast.ClassDef):
            yield Unit("", node.name, "", own_uses(node)), node
            continue
        yield Unit(node.name, "", "", own_uses(node)), node
        for method in inner_units(node):
            yield Unit(node.name, method.name, _receiver(method), own_uses(method)), method


def _receiver(method: ast.AST) -> str:
    if not isinstance(method, ast.FunctionDef) or "staticmethod" in map(dotted_name, method.decorator_list):
        return ""
    parameters = method.args.posonlyargs + method.args.args
    return parameters[0].arg if parameters else ""


@syntax.remembered
def _below_head(top: ast.AST) -> list[ast.AST]:
    """The nodes of a module or class, but for those of its inner units."""
    left_out, found = set(inner_units(top)), [top]
    for node in found:
        found += [each for each in syntax.children(node) if each not in left_out]
    return found[1:]
