"""The definitions that reach some files or definitions by name. Only a model that stands on one can run their code.

A *definition* is a file with one of its globals, or with "" for the module's own statements. One *reaches* a *seed* if
it is the seed, or mentions a definition that does. A *route* is the dotted name that leads to a definition from inside
some module. The search goes backwards, from the seeds to the files that import their routes:

    shop/ops/scaling.py     def per_row(x): ...             the seed, with the route "per_row"
    shop/ops/__init__.py    from .scaling import *          offers "per_row" too, but mentions nothing
    shop/net.py             from . import ops               has the route "ops.per_row"
                            class Net: ... ops.per_row(x)   reaches the seed
                            class Other: ... ops.clip(x)    does not

Code that takes a module as a value, as `getattr(ops, name)` does, reaches all that is in it. A registry reaches nothing
that is put into it later, since the tracer does not know what such a one holds.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.index.imports import module_of
from fxlint.index.units import index_of
from fxlint.index.uses import Import
from fxlint.options import AnalysisOptions, Definition
from fxlint.source.files import Files
from fxlint.store import fact
from fxlint.targets.importers import EVERY_NAME, THE_MODULE, Taking, importers, takings

Seeds = frozenset[Path | Definition]
"""A path stands for all of its file. So do a module's own statements, which may wrap or change any of its globals."""

_PAST_THE_NAMES = re.compile(r"[(\[].*|\.__dict__.*")


class _Names(NamedTuple):
    """The part of a file's index that the search needs."""

    definitions: frozenset[str]
    mentions: dict[str, frozenset[tuple[str, str]]]
    """By its first part, each dotted name that may start at a global, with a definition that mentions it."""
    bindings: dict[Taking, frozenset[str]]
    """The dotted names under which the file has what it imports."""


@fact
def reaching(files: Files, top: Path, seeds: Seeds, options: AnalysisOptions) -> frozenset[Definition]:
    """The definitions of a repository that reach a seed, and the imported names through which they do."""
    search = _Search(files, top, options)
    for seed in seeds:
        path, name = (seed, "") if isinstance(seed, Path) else seed
        for each in [name] if name else _globals(_names(files, path)):
            search.reach(str(path), each)
    return search.finished()


def files_defining(files: Files, reached: Iterable[Definition]) -> set[Path]:
    """The files of some definitions, without those that only import a name."""
    return {path for path, name in reached if name in _names(files, path).definitions}


class _Search:
    def __init__(self, files: Files, top: Path, options: AnalysisOptions) -> None:
        self._files = files
        self._top = str(top)
        self._importers = importers(files, top, options.source_roots)
        self._reached: set[tuple[str, str]] = set()
        self._offered: set[tuple[str, str]] = set()
        """The globals that lead to a seed, for other files to import."""
        self._pending: list[tuple[str, str]] = []
        self._names: dict[str, _Names] = {}

    def reach(self, file: str, name: str) -> None:
        """Note a definition, and those of its own file that reach it."""
        names = [name]
        for each in names:
            if (file, each) not in self._reached:
                self._reached.add((file, each))
                self._offer(file, each)
                names += self._mentioning(file, each)

    def finished(self) -> frozenset[Definition]:
        while self._pending:
            file, name = self._pending.pop()
            for module, route in self._routes(module_of(file), name):
                self._follow(module, route)
        return frozenset((Path(file), name) for file, name in self._offered)

    def _offer(self, file: str, name: str) -> None:
        if (file, name) not in self._offered:
            self._offered.add((file, name))
            if name:
                self._pending.append((file, name))

    def _routes(self, module: str, route: str) -> Iterator[tuple[str, str]]:
        """The route from a module, and from each package above it, which has its submodules as attributes."""
        while len(module) >= len(self._top):
            yield module, route
            module, last = os.path.split(module)
            route = f"{last}.{route}"
            if not last:
                return

    def _follow(self, module: str, route: str) -> None:
        first, dot, rest = route.partition(".")
        tails = {first: dot + rest, THE_MODULE: f".{route}", EVERY_NAME: route}
        for taken, tail in tails.items():
            for file, taking in self._importers.get((module, taken), ()):
                for bound in self._names_in(file).bindings.get(taking, ()):
                    self._arrive(file, bound + tail, module)

    def _arrive(self, file: str, route: str, source: str) -> None:
        """Follow a route that a file has imported."""
        for name in self._mentioning(file, route):
            self.reach(file, name)
        # Other files are offered all of a module that this one imports, which keeps the routes finite. A package's own
        # submodule needs no offer, since `_routes` has the exact way to it.
        first, dot, _ = route.partition(".")
        submodule = os.path.join(module_of(file), first)
        if not dot or (submodule != source and module_of(file) != source):
            self._offer(file, first)

    def _mentioning(self, file: str, route: str) -> list[str]:
        """The definitions of a file that go along a route, or stop at a module on the way."""
        mentions, route = self._names_in(file).mentions.get(route.partition(".")[0], ()), f"{route}."
        return [name for dotted, name in mentions if f"{dotted}.".startswith(route) or route.startswith(f"{dotted}.")]

    def _names_in(self, file: str) -> _Names:
        if file not in self._names:
            self._names[file] = _names(self._files, Path(file))
        return self._names[file]


@fact
def _names(files: Files, path: Path) -> _Names:
    index = index_of(files, path)
    bindings: dict[Taking, set[str]] = {}
    for statement in index.imports:
        for taking, bound in _bound_by(statement):
            bindings.setdefault(taking, set()).add(bound)
    used = [*((unit.top_level_name, unit.uses) for unit in index.units), *index.variables.items()]
    definitions = frozenset(name for name, _ in used)
    known = definitions.union(each.bound for each in index.imports)
    mentions: dict[str, set[tuple[str, str]]] = {}
    for name, uses in used:
        for written in uses.reads.union(uses.calls, uses.annotations, uses.bases):
            first = (dotted := _PAST_THE_NAMES.sub("", written)).partition(".")[0]
            if first and (first in known or EVERY_NAME in known):
                mentions.setdefault(first, set()).add((dotted, name))
    return _Names(
        definitions,
        {first: frozenset(found) for first, found in mentions.items()},
        {taking: frozenset(found) for taking, found in bindings.items()},
    )


def _bound_by(statement: Import) -> list[tuple[Taking, str]]:
    """What an import takes, each with the dotted name that it gives it. `import *` adds no name of its own."""
    found = list(takings(statement.level, statement.module, statement.name))
    if statement.name:
        return [(taking, statement.bound.removesuffix(EVERY_NAME)) for taking in found]
    return [(found[-1], statement.alias)] if statement.alias else [(taking, taking.dotted) for taking in found]


def _globals(names: _Names) -> frozenset[str]:
    """What a file defines, and the names that it takes from other modules, which an edit may point elsewhere."""
    imported = (bound for taking, bound in names.bindings.items() if taking.name not in (THE_MODULE, EVERY_NAME))
    return names.definitions.union(*imported)
