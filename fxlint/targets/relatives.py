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

from fxlint.index.units import index_of
from fxlint.index.uses import last_part
from fxlint.knowledge.libraries import NEVER_READ
from fxlint.options import Definition
from fxlint.source.files import Files
from fxlint.store import fact

_OF_A_LIBRARY = "<library>"
"""Stands for each class of torch and its like. None is ever replaced by an heir."""


class _Relations(NamedTuple):
    """Pairs of names, each of which says something of its first."""

    bases: frozenset[tuple[str, str]]
    aliases: frozenset[tuple[str, str]]
    """`B = A`, `B = Optional[A]` and `import A as B`."""
    annotations: frozenset[tuple[str, str]]
    """Those anywhere in a top-level definition."""
    parameters: frozenset[tuple[str, str]]
    """The annotations of a class's constructor."""
    classes: frozenset[tuple[str, str]]
    """A top-level definition with each class that it is or holds."""


class _Kin(NamedTuple):
    """What all files say of one name."""

    homes: frozenset[Path]
    bases: frozenset[str]
    originals: frozenset[str]
    heirs: frozenset[str]
    parameters: frozenset[str]
    annotators: frozenset[Definition]


class Relatives:
    """The relatives of the classes among some definitions."""

    def __init__(self, files: Files, top: Path, definitions: Iterable[Definition]) -> None:
        self._files = files
        self._top = top
        self._bases, self._parameters = set[str](), set[str]()
        for path, name in definitions:
            relations = _relations(files, path)
            for cls in _said_of(name, relations.classes):
                self._bases |= _said_of(cls, relations.bases)
                self._parameters |= _said_of(cls, relations.parameters)
        self._bases = self._ancestry(self._bases) - {_OF_A_LIBRARY}

    def annotators(self) -> frozenset[Definition]:
        """The definitions in which one of the classes may stand in for its base."""
        return frozenset(each for base in self._bases for each in self._kin(base).annotators)

    def files_of_modules(self, definitions: Iterable[Definition]) -> set[Path]:
        """The files of those of some definitions that may be a module class, or hold one."""
        found = set()
        for path, name in definitions:
            relations = _relations(self._files, path)
            for cls in _said_of(name, relations.classes):
                if any(map(self._may_be_module, sorted(_said_of(cls, relations.bases)))):
                    found.add(path)
        return found

    def files_of_wrapped(self) -> set[Path]:
        """The files of the module classes that the constructor of one of the classes may be given."""
        given = self._parameters.union(*(self._kin(base).parameters for base in self._bases))
        heirs = self._closure(self._closure(given, lambda kin: kin.originals), lambda kin: kin.heirs)
        return {path for name in heirs if self._may_be_module(name) for path in self._kin(name).homes}

    def _may_be_module(self, name: str) -> bool:
        """Whether some base lies outside the project."""
        return any(not self._kin(each).homes for each in self._ancestry({name}))

    def _ancestry(self, names: set[str]) -> set[str]:
        return self._closure(names, lambda kin: kin.bases | kin.originals)

    def _closure(self, names: set[str], step: Callable[[_Kin], frozenset[str]]) -> set[str]:
        found, pending = set(names), list(names)
        for name in pending:
            new = step(self._kin(name)) - found
            found |= new
            pending += new
        return found

    def _kin(self, name: str) -> _Kin:
        return _kin(self._files, self._top, name)


@fact
def _kin(files: Files, top: Path, name: str) -> _Kin:
    homes, annotators = set[Path](), set[Definition]()
    bases, originals, heirs, parameters = set[str](), set[str](), set[str](), set[str]()
    for path in sorted(files.files_with(top, name)):
        relations = _relations(files, path)
        if _saying(name, relations.classes) or _said_of(name, relations.aliases):
            homes.add(path)
        bases |= _said_of(name, relations.bases)
        originals |= _said_of(name, relations.aliases)
        parameters |= _said_of(name, relations.parameters)
        heirs |= _saying(name, relations.bases | relations.aliases)
        annotators.update((path, each) for each in _saying(name, relations.annotations | relations.aliases))
    names = map(frozenset, (bases, originals, heirs, parameters))
    return _Kin._make((frozenset(homes), *names, frozenset(annotators)))


@fact
def _relations(files: Files, path: Path) -> _Relations:
    index = index_of(files, path)
    packages = {each.bound: each.module.partition(".")[0] for each in sorted(index.imports) if not each.level}

    def last_names(names: Iterable[str], *, of_libraries: bool = False) -> set[str]:
        found = set()
        for name in names:
            package = packages.get(name.partition(".")[0])
            if package not in NEVER_READ and not hasattr(builtins, name):
                found.add(last_part(name))
            elif of_libraries and package and package not in sys.stdlib_module_names:
                found.add(_OF_A_LIBRARY)
        return found

    bases, aliases, annotations, parameters, classes = (set[tuple[str, str]]() for _ in _Relations._fields)
    for unit in index.units:
        name, annotated = unit.top_level_name, last_names(unit.uses.annotations)
        annotations.update((name, each) for each in annotated)
        if unit.function == "__init__":
            parameters.update((unit.cls, each) for each in annotated)
        if unit.cls:
            classes.add((name, name))
        for cls, base in unit.uses.derives:
            classes.add((name, cls))
            bases.update((cls, each) for each in last_names([base], of_libraries=True))
    for name, uses in index.variables.items():
        if not uses.calls:
            aliases.update((name, each) for each in last_names(uses.reads, of_libraries=True))
    for each in index.imports:
        if each.name and each.alias and packages.get(each.alias) not in NEVER_READ:
            aliases.add((each.alias, each.name))
    return _Relations._make(map(frozenset, (bases, aliases, annotations, parameters, classes)))


def _said_of(name: str, pairs: frozenset[tuple[str, str]]) -> set[str]:
    return {second for first, second in pairs if first == name}


def _saying(name: str, pairs: frozenset[tuple[str, str]]) -> set[str]:
    return {first for first, second in pairs if second == name}
