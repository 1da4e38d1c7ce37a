"""The classes that are traced together because an annotation of one names a base of the other.

    class Encoder(nn.Module): ...
    class Sparse(Encoder): ...                      # an *heir* of Encoder
    class Training(nn.Module):
        def __init__(self, encoder: Encoder): ...   # an *annotator* of Encoder

`Training` is tried with a `Sparse` for its encoder, in the checks of both files, though neither names the other.
Classes are told apart by their last names alone, since one file too many costs only time.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from fxlint.index.imports import graph_of
from fxlint.index.units import index_of
from fxlint.index.uses import last_part
from fxlint.knowledge.libraries import NEVER_READ
from fxlint.options import Definition
from fxlint.source.files import Files
from fxlint.store import fact
from fxlint.targets.importers import EVERY_NAME

_Pair = tuple[str, str]
_OF_A_LIBRARY = "<library>"
"""Among the bases of each class that derives from a library's. No other class can be a module."""


class _Relations(NamedTuple):
    """What one file says. Each pair of names says something of its first."""

    bases: frozenset[_Pair]
    aliases: frozenset[_Pair]
    """`B = A`, `B = Optional[A]` and `import A as B`."""
    annotations: frozenset[_Pair]
    """Those anywhere in a top-level definition."""
    parameters: frozenset[_Pair]
    """The annotations of a class's constructor."""
    classes: frozenset[_Pair]
    """A top-level definition with each class that it is or holds."""
    defined: frozenset[str]


class _Kin(NamedTuple):
    """What all files say of one name."""

    homes: frozenset[Path]
    bases: frozenset[str]
    originals: frozenset[str]
    aliases: frozenset[str]
    heirs: frozenset[str]
    """Its subclasses and its aliases."""
    parameters: frozenset[str]
    annotators: frozenset[Definition]


def homes(files: Files, top: Path, name: str, *, with_heirs: bool) -> set[Path]:
    """The files that may define a name or what it is an alias of, and if asked for, its subclasses at any depth."""
    names = _closure(files, top, {name}, lambda kin: kin.originals)
    if with_heirs:
        names = descendants(files, top, names)
    return {path for each in names for path in _kin(files, top, each).homes}


def descendants(files: Files, top: Path, names: set[str]) -> set[str]:
    """Some names of classes, with those of their aliases and subclasses at any depth."""
    return _closure(files, top, names, lambda kin: kin.heirs)


class Relatives:
    """The relatives of the classes among some definitions."""

    def __init__(self, files: Files, top: Path, definitions: Iterable[Definition]) -> None:
        self._files = files
        self._top = top
        bases, self._parameters = set[str](), set[str]()
        for path, name in definitions:
            relations = _relations(files, top, path)
            for cls in _said_of(name, relations.classes):
                bases |= _said_of(cls, relations.bases)
                self._parameters |= _said_of(cls, relations.parameters)
        self._bases = self._ancestry(bases) - {_OF_A_LIBRARY}

    def annotators(self) -> frozenset[Definition]:
        """The definitions in which one of the classes may stand in for its base."""
        names = _closure(self._files, self._top, self._bases, lambda kin: kin.aliases)
        return frozenset(each for name in names for each in _kin(self._files, self._top, name).annotators)

    def files_of_modules(self, definitions: Iterable[Definition]) -> set[Path]:
        """The files of those of some definitions that may be a module class, or hold one."""
        found = set()
        for path, name in definitions:
            relations = _relations(self._files, self._top, path)
            for cls in _said_of(name, relations.classes):
                if _OF_A_LIBRARY in self._ancestry(_said_of(cls, relations.bases)):
                    found.add(path)
        return found

    def files_of_wrapped(self) -> set[Path]:
        """The files of the module classes that the constructor of one of the classes may be given."""
        files, top = self._files, self._top
        given = self._parameters.union(*(_kin(files, top, base).parameters for base in self._bases))
        heirs = descendants(files, top, _closure(files, top, given, lambda kin: kin.originals))
        modules = (name for name in heirs if _OF_A_LIBRARY in self._ancestry({name}))
        return {path for name in modules for path in _kin(files, top, name).homes}

    def _ancestry(self, names: set[str]) -> set[str]:
        return _closure(self._files, self._top, names, lambda kin: kin.bases | kin.originals)


def _closure(files: Files, top: Path, names: set[str], step: Callable[[_Kin], frozenset[str]]) -> set[str]:
    found, pending = set(names), list(names)
    for name in pending:
        new = step(_kin(files, top, name)) - found
        found |= new
        pending += new
    return found


@fact
def _kin(files: Files, top: Path, name: str) -> _Kin:
    paths, annotators = set[Path](), set[Definition]()
    bases, originals, aliases, heirs, parameters = set[str](), set[str](), set[str](), set[str](), set[str]()
    for path in sorted(files.files_with(top, name)):
        relations = _relations(files, top, path)
        if name in relations.defined:
            paths.add(path)
        bases |= _said_of(name, relations.bases)
        originals |= _said_of(name, relations.aliases)
        parameters |= _said_of(name, relations.parameters)
        aliases |= _saying(name, relations.aliases)
        heirs |= _saying(name, relations.bases | relations.aliases)
        annotators.update((path, each) for each in _saying(name, relations.annotations))
    names = map(frozenset, (bases, originals, aliases, heirs, parameters))
    return _Kin._make((frozenset(paths), *names, frozenset(annotators)))


@fact
def _relations(files: Files, top: Path, path: Path) -> _Relations:
    index, origins = index_of(files, path), _Origins(files, top, path)
    bases, aliases, annotations, parameters, classes = (
        set[_Pair](),
        set[_Pair](),
        set[_Pair](),
        set[_Pair](),
        set[_Pair](),
    )
    for unit in index.units:
        name, annotated = unit.top_level_name, origins.last_names(unit.uses.annotations) - {_OF_A_LIBRARY}
        annotations.update((name, each) for each in annotated)
        if unit.function == "__init__":
            parameters.update((unit.cls, each) for each in annotated)
        for cls, base in unit.uses.derives:
            classes.add((name, cls))
            bases.update((cls, each) for each in origins.last_names([base]))
    for name, uses in index.variables.items():
        if not uses.calls:
            aliases.update((name, each) for each in origins.last_names(uses.reads))
    for statement in index.imports:
        if statement.name and statement.alias and origins.last_names([statement.alias]) - {_OF_A_LIBRARY}:
            aliases.add((statement.alias, statement.name))
    defined = {*index.variables, *(unit.top_level_name for unit in index.units), *(cls for _, cls in classes)}
    pairs = map(frozenset, (bases, aliases, annotations, parameters, classes))
    return _Relations._make((*pairs, frozenset(defined)))


class _Origins:
    """Where a file's imported names come from."""

    def __init__(self, files: Files, top: Path, path: Path) -> None:
        graph = graph_of(files, top, ())
        self._never_read, self._of_libraries = set[str](), set[str]()
        for each in index_of(files, path).imports:
            package = each.module.partition(".")[0]
            if each.level:
                continue
            if package in NEVER_READ:
                self._never_read.add(each.bound)
            is_own = package not in NEVER_READ and graph.modules_meant(str(path.parent), 0, package)
            if not is_own and package not in sys.stdlib_module_names:
                self._of_libraries.add(each.bound)

    def last_names(self, names: Iterable[str]) -> set[str]:
        """Those of torch and its like are left out: no heir stands in for them, and they are in nearly every file."""
        found = set()
        for name in names:
            first = name.partition(".")[0]
            if first not in self._never_read and not hasattr(builtins, name):
                found.add(last_part(name))
            if first in self._of_libraries or EVERY_NAME in self._of_libraries:
                found.add(_OF_A_LIBRARY)
        return found


def _said_of(name: str, pairs: frozenset[_Pair]) -> set[str]:
    return {second for first, second in pairs if first == name}


def _saying(name: str, pairs: frozenset[_Pair]) -> set[str]:
    return {first for first, second in pairs if second == name}
