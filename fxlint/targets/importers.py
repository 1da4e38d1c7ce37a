"""Which files of a repository may import which of its modules, without parsing any.

A *module* is a path without a suffix: a file, or a folder with or without an `__init__.py`. Where an import could lead
to several, as in a monorepo, it counts for all of them.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.index.imports import ImportGraph, graph_of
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


@fact
def importers(files: Files, top: Path, source_roots: tuple[Path, ...]) -> Importers:
    graph = graph_of(files, top, source_roots)
    found: Importers = {}
    for path in (*files.project_files(top), *files.notebooks(top)):
        for taking in sorted({each for statement in possible_imports(files, path) for each in takings(*statement)}):
            for module in _modules_meant(graph, path.parent, taking):
                found.setdefault((module, taking.name), []).append((str(path), taking))
    return found


def _modules_meant(graph: ImportGraph, folder: Path, taking: Taking) -> list[str]:
    found = graph.modules_meant(str(folder), taking.level, taking.dotted)
    if found or not (0 < taking.level < len(folder.parts) and taking.dotted):
        return found
    # Dots may also lead to a part of a namespace package that lies under another root.
    return graph.modules_meant(str(folder), 0, f"{folder.parts[-taking.level]}.{taking.dotted}")
