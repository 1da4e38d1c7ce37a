"""Which of a repository's files import which.

A *module* is a path without a suffix: a file, or a folder with or without an `__init__.py`. The graph is made without
parsing, and errs towards too many edges: prose that looks like an import counts, and where an import could lead to
several modules, as in a monorepo, it counts for all. So what decides a finding asks `is_or_imports`, for which the
graph proposes a chain of imports and the index confirms each link.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path

from fxlint.index.units import index_of
from fxlint.knowledge.libraries import NEVER_READ
from fxlint.source.files import Files
from fxlint.source.imports import possible_imports
from fxlint.source.project import Project
from fxlint.source.scope import Scope
from fxlint.store import answer


class ImportGraph:
    """Of the project at `top`, unless `paths` lists the files."""

    def __init__(
        self, files: Files, top: Path, source_roots: Iterable[Path] = (), paths: Iterable[str] | None = None
    ) -> None:
        self.store = files.store
        self.origin = files.store.current
        self.files = sorted(set(map(str, files.project_files(top) if paths is None else paths)))
        self._files = files
        self._top = str(top)
        self._source_roots = list(map(str, source_roots))
        self._file_of = {module_of(file): file for file in self.files}
        self._packages = {module for module, file in self._file_of.items() if os.path.basename(file) == "__init__.py"}
        folders = {os.path.dirname(file) for file in self.files}
        self._modules = {*self._file_of, *folders, *(str(each) for folder in folders for each in Path(folder).parents)}
        self._by_last_name: dict[str, list[str]] = {}
        for module in sorted(self._modules):
            self._by_last_name.setdefault(os.path.basename(module), []).append(module)

    def modules_meant(self, folder: str, level: int, dotted: str) -> list[str]:
        """The modules that an import in a folder's files may lead to. `level` counts its leading dots."""
        parts = dotted.split(".")
        if level:
            module = os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1), *parts))
            return [module] if module in self._modules else []
        if parts[-1] not in self._by_last_name:
            return []
        ending, searched = os.path.join(os.sep, *parts), self._search_path(folder)
        for base in searched:
            if base + ending in self._file_of and os.path.join(base, parts[0]) in self._file_of:
                return [base + ending]
        # A script inside a package finds the modules beside it too.
        found = [module for module, base in self._ending_in(parts) if base in (*searched, folder) or self._is_top(base)]
        if found or len(parts) == 1 or parts[0] in NEVER_READ:
            return found
        # A project may import its root folder under a name that the folder does not have.
        return [module for base in searched if (module := os.path.join(base, *parts[1:])) in self._modules]

    def files_named(self, dotted: str) -> set[str]:
        """The files that have a module's name from any folder. One without dots may lie inside a package."""
        parts = dotted.split(".")
        return self._files_of(
            module for module, base in self._ending_in(parts) if len(parts) == 1 or self._is_top(base)
        )

    def _files_run_by(self, file: str, imports: Iterable[tuple[int, str, str]]) -> set[str]:
        """The files that some of a file's imports may run, with the packages on the way."""
        steps: set[tuple[int, str]] = set()
        for level, module, name in imports:
            parts = [part for part in (*module.split("."), name) if part not in ("", "*")]
            steps.update((level, ".".join(parts[:end])) for end in range(0 if level else 1, len(parts) + 1))
        folder = os.path.dirname(file)
        return self._files_of(module for level, dotted in steps for module in self.modules_meant(folder, level, dotted))

    @answer
    def imported_by(self, file: str) -> set[str]:
        return self._files_run_by(file, possible_imports(self._files, Path(file)))

    def reachable_from(self, files: Iterable[str]) -> set[str]:
        """These files, and those that they import, directly or not."""
        return _closure(files, self.imported_by)

    def importers_of(self, files: Iterable[str]) -> set[str]:
        """These files, and those that import them, directly or not."""
        importers: dict[str, set[str]] = defaultdict(set)
        for file in self.files:
            for imported in self.imported_by(file):
                importers[imported].add(file)
        return _closure(files, importers.__getitem__)

    @answer
    def is_or_imports(self, importer: str, imported: str) -> bool:
        """Directly or not, and by its code alone."""
        if imported not in self._may_reach(importer):
            return False
        refuted: set[tuple[str, str]] = set()
        while chain := self._shortest_chain(importer, imported, refuted):
            false = {(start, end) for start, end in pairwise(chain) if end not in self._really_imported_by(start)}
            if not false:
                return True
            refuted |= false
        return False

    @answer
    def _may_reach(self, file: str) -> set[str]:
        return self.reachable_from([file])

    @answer
    def _really_imported_by(self, file: str) -> set[str]:
        imports = index_of(self._files, Path(file)).imports
        return self._files_run_by(file, [(each.level, each.module, each.name) for each in imports])

    def _shortest_chain(self, start: str, end: str, refuted: set[tuple[str, str]]) -> list[str] | None:
        chains, pending = {start: [start]}, [start]
        for file in pending:
            if file == end:
                return chains[file]
            for imported in sorted(self.imported_by(file)):
                if imported not in chains and (file, imported) not in refuted:
                    chains[imported] = [*chains[file], imported]
                    pending.append(imported)
        return None

    def _files_of(self, modules: Iterable[str]) -> set[str]:
        return {self._file_of[module] for module in modules if module in self._file_of}

    def _ending_in(self, parts: list[str]) -> list[tuple[str, str]]:
        """Each module whose path ends in some names, with the folder that holds the first of them."""
        ending = os.path.join(os.sep, *parts)
        named = self._by_last_name.get(parts[-1], ())
        return [(module, module.removesuffix(ending)) for module in named if module.endswith(ending)]

    def _is_top(self, folder: str) -> bool:
        """Whether a folder could be on the search path, as a package is not."""
        return folder not in self._packages

    def _search_path(self, folder: str) -> list[str]:
        """The folders that come before the environment's, in the order in which `Project` tries them."""
        while folder in self._packages:
            folder = os.path.dirname(folder)
        found = [folder, *self._source_roots]
        while len(folder) > len(self._top):
            folder = os.path.dirname(folder)
            found.append(folder)
        return found


def module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix(f"{os.sep}__init__")


def graph_around(project: Project, scope: Scope) -> ImportGraph:
    """That of the repository which holds a module."""
    return graph_of(project.files, project.repository(scope.file.path.parent), project.options.source_roots)


@answer
def graph_of(files: Files, top: Path, source_roots: tuple[Path, ...]) -> ImportGraph:
    return ImportGraph(files, top, source_roots)


def _closure(start: Iterable[str], neighbours: Callable[[str], set[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        new = neighbours(pending.pop()) - found
        found |= new
        pending += new
    return found
