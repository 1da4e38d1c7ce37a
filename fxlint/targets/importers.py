"""Which files of a repository may import which of its modules, without parsing any.

A *module* is a path without a suffix: a file, or a folder with or without an `__init__.py`. Where an import could lead
to several, as in a monorepo, it counts for all of them.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.knowledge.libraries import NEVER_READ
from fxlint.source.files import Files
from fxlint.source.imports import possible_imports
from fxlint.store import fact

EVERY_NAME = "*"
THE_MODULE = ""


class Taking(NamedTuple):
    """What an import takes from a module, which it spells with `level` leading dots and `dotted`."""

    level: int
    dotted: str
    name: str
    """One of the module's globals, `EVERY_NAME` or `THE_MODULE`."""


Importers = dict[tuple[str, str], list[tuple[str, Taking]]]
"""By a module and the name that is taken from it, each file that does so."""


def takings(level: int, module: str, name: str) -> Iterator[Taking]:
    """`from a import b` takes the name `b` from `a`, or the module `a.b`. `import a.b` takes both modules."""
    if not name:
        parts = module.split(".")
        yield from (Taking(0, ".".join(parts[: end + 1]), THE_MODULE) for end in range(len(parts)))
        return
    yield Taking(level, module, name)
    if name != EVERY_NAME:
        yield Taking(level, f"{module}.{name}".lstrip("."), THE_MODULE)


def module_of(file: str) -> str:
    return file.removesuffix(".py").removesuffix(f"{os.sep}__init__")


@fact
def importers(files: Files, top: Path, source_roots: tuple[Path, ...]) -> Importers:
    paths = files.project_files(top)
    modules = _Modules(paths, top, source_roots)
    found: Importers = {}
    for path in (*paths, *files.notebooks(top)):
        file, folder = str(path), str(path.parent)
        for taking in sorted({each for statement in possible_imports(files, path) for each in takings(*statement)}):
            for module in modules.meant(folder, taking.level, taking.dotted):
                found.setdefault((module, taking.name), []).append((file, taking))
    return found


class _Modules:
    def __init__(self, paths: tuple[Path, ...], top: Path, source_roots: tuple[Path, ...]) -> None:
        self._top = str(top)
        self._source_roots = list(map(str, source_roots))
        self._with_code = {module_of(str(path)) for path in paths}
        self._packages = {str(path.parent) for path in paths if path.name == "__init__.py"}
        folders = {str(folder) for parent in {path.parent for path in paths} for folder in (parent, *parent.parents)}
        self._all = self._with_code | folders
        self._by_last_name = defaultdict(list)
        for module in sorted(self._all):
            self._by_last_name[os.path.basename(module)].append(module)

    def meant(self, folder: str, level: int, dotted: str) -> list[str]:
        """The modules that an import in a folder's files may lead to."""
        parts = dotted.split(".")
        if level:
            module = os.path.normpath(os.path.join(folder, *[os.pardir] * (level - 1), *parts))
            return [module] if module in self._all else []
        if parts[-1] not in self._by_last_name:
            return []
        ending, searched = os.path.join(os.sep, *parts), self._search_path(folder)
        for base in searched:
            if base + ending in self._with_code and os.path.join(base, parts[0]) in self._with_code:
                return [base + ending]
        found = []
        for module in self._by_last_name[parts[-1]]:
            base = module.removesuffix(ending)
            if base != module and (base in searched or base not in self._packages):
                found.append(module)
        if found or len(parts) == 1 or parts[0] in NEVER_READ:
            return found
        # A project may import its root folder under a name that the folder does not have.
        return [module for base in searched if (module := os.path.join(base, *parts[1:])) in self._all]

    def _search_path(self, folder: str) -> list[str]:
        """The folders that come before the environment's, in the order in which `Project` tries them."""
        while folder in self._packages:
            folder = os.path.dirname(folder)
        found = [folder, *self._source_roots]
        while len(folder) > len(self._top):
            folder = os.path.dirname(folder)
            found.append(folder)
        return found
