"""Whether one file imports another, directly or not.

The graph of what each file may import is read from text, so a docstring can add an edge. Here it only proposes a chain
of imports, and the index confirms each link. That parses a few files, and not all that the first one reaches.
"""

import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from fxlint.index.units import index_of
from fxlint.index.uses import Import
from fxlint.source.files import Files
from fxlint.source.imports import ImportGraph
from fxlint.store import answer


@answer
def is_or_imports(files: Files, graph: ImportGraph, importer: str, imported: str) -> bool:
    if not graph.importing([importer], [imported]):
        return False
    refuted: set[tuple[str, str]] = set()
    while chain := _shortest_chain(graph, importer, imported, refuted):
        false = {(start, end) for start, end in pairwise(chain) if end not in _imported_by(files, graph, start)}
        if not false:
            return True
        refuted |= false
    return False


def _modules_run_by(imported: Import, file: str) -> Iterator[str]:
    """Dotted names for an absolute import, and paths without a suffix for a relative one."""
    parts = [part for part in imported.parts if part != "*"]
    if imported.level:
        package = os.path.normpath(os.path.join(file, *[os.pardir] * imported.level))
        yield from (os.path.join(package, *parts[:end]) for end in range(len(parts) + 1))
    else:
        yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


@answer
def _imported_by(files: Files, graph: ImportGraph, file: str) -> set[str]:
    names = {name for each in index_of(files, Path(file)).imports for name in _modules_run_by(each, file)}
    return {found for name in names for found in graph._files_for(name)}


def _shortest_chain(graph: ImportGraph, start: str, end: str, refuted: set[tuple[str, str]]) -> list[str] | None:
    chains = {start: [start]}
    pending = [start]
    for file in pending:
        if file == end:
            return chains[file]
        for imported in sorted(graph.imported_by(file)):
            if imported not in chains and (file, imported) not in refuted:
                chains[imported] = [*chains[file], imported]
                pending.append(imported)
    return None
