"""Statements about the file system that an outcome rests on, and whether they still hold."""

import os
from collections.abc import Iterable
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from fxlint.source.dependencies import Dependencies, path_from
from fxlint.source.discovery import project_file_names
from fxlint.source.document import read_bytes
from fxlint.source.errors import SourceError
from fxlint.source.search import WordSearch
from fxlint.store.stamps import is_older_than, stamp


class Fact(NamedTuple):
    """What was seen at `path`. While `stamp` is unchanged, there is no need to look again.

    kind "file": `seen` is a digest of the content.
    kind "probe": `seen` is "exists" or empty.
    kind "search": `seen` is the word and then the files that hold it, separated by NULs.
    """

    kind: str
    path: str
    seen: str
    stamp: str = ""


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


class Observer:
    """Looks at each path once. Trusts no stamp of a file that changed after `started_ns`."""

    def __init__(self, started_ns: int) -> None:
        self._started_ns = started_ns
        self._files: dict[str, Fact | None] = {}
        self._tree_stamps: dict[str, str] = {}
        self._search = WordSearch({})

    def facts_of(self, dependencies: Dependencies) -> list[Fact] | None:
        """None if a file may have changed while it was being analysed."""
        files = [self._file(str(path)) for path in dependencies.files]
        if None in files:
            return None
        probes = [Fact("probe", str(path), "exists" * exists) for path, exists in dependencies.probes.items()]
        searches = [self._search_fact(str(root), word, found) for (root, word), found in dependencies.searches.items()]
        return [*filter(None, files), *probes, *searches]

    def refreshed(self, fact: Fact) -> Fact | None:
        """The fact with today's stamp, or None if it no longer holds."""
        if fact.kind == "probe":
            return fact if os.access(fact.path, os.F_OK) == bool(fact.seen) else None
        if fact.stamp and fact.stamp == (self._tree_stamp if fact.kind == "search" else stamp)(fact.path):
            return fact
        if fact.kind == "file":
            current = self._file(fact.path)
        else:
            word = fact.seen.partition("\0")[0]
            current = self._search_fact(fact.path, word, self._search.files_with(Path(fact.path), word))
        return current if current and current.seen == fact.seen else None

    def _file(self, path: str) -> Fact | None:
        if path not in self._files:
            fact = Fact("file", path, _content_digest(path), stamp(path))
            self._files[path] = fact if not fact.stamp or is_older_than(path, self._started_ns) else None
        return self._files[path]

    def _search_fact(self, root: str, word: str, found: Iterable[Path]) -> Fact:
        return Fact("search", root, "\0".join([word, *sorted(map(str, found))]), self._tree_stamp(root))

    def _tree_stamp(self, root: str) -> str:
        if root not in self._tree_stamps:
            stamps = {path: stamp(path) for path in project_file_names(Path(root))}
            is_settled = all(is_older_than(path, self._started_ns) for path in stamps if stamps[path])
            self._tree_stamps[root] = digest(ascii(stamps).encode()) if is_settled else ""
        return self._tree_stamps[root]


def _content_digest(path: str) -> str:
    try:
        return digest(ascii(sorted(os.listdir(path))).encode() if os.path.isdir(path) else read_bytes(Path(path)))
    except (OSError, SourceError) as error:
        return str(error)


def dependencies_from(facts: Iterable[Fact]) -> Dependencies:
    dependencies = Dependencies()
    for fact in facts:
        if fact.kind == "file":
            dependencies.files.add(path_from(fact.path))
        elif fact.kind == "probe":
            dependencies.probes[path_from(fact.path)] = bool(fact.seen)
        else:
            word, *found = fact.seen.split("\0")
            dependencies.searches[path_from(fact.path), word] = frozenset(map(path_from, found))
    return dependencies
