"""Finds the files of a project that mention a word, without parsing them."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from unicodedata import normalize

from fxlint.source.document import is_notebook, load_document, read_bytes
from fxlint.source.errors import SourceError

_SPACES_FOR_THE_REST = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_SCANS_WORTH_AN_INDEX = 80
"""About as many as take the time of building one."""
_RANGE = 2**59


def searchable(path: Path, data: bytes | None = None) -> bytes:
    """A file's text in UTF-8, with names spelled as Python reads them, or nothing if it cannot be read."""
    try:
        data = read_bytes(path) if data is None else data
        is_plain = data.isascii() and not is_notebook(path)
        return data if is_plain else normalize("NFKC", load_document(path, data).text).encode(errors="replace")
    except SourceError:
        return b""


def mentions(data: bytes, word: str) -> bool:
    return next(occurrences(data, word.encode()), None) is not None


def occurrences(data: bytes, word: bytes, start: int = 0) -> Iterator[tuple[int, int]]:
    """Where a whole word starts and ends. This is far faster than compiling a pattern with it."""
    while word and (start := data.find(word, start)) >= 0:
        end = start + len(word)
        if not (data[max(start - 1, 0) : start] + data[end : end + 1]).translate(_SPACES_FOR_THE_REST).strip():
            yield start, end
        start = end


class Words:
    """Scans for the first words and then builds an index, so that many words cost little more than a few."""

    def __init__(self, contents: dict[Path, bytes]) -> None:
        self._contents = contents
        self._paths = list(contents)
        self._found: dict[str, frozenset[Path]] = {}
        self._index: Sequence[int] = ()
        """In order, each word's hash with the number of a file that holds it in the lowest bits."""
        self._numbers = (1 << len(contents).bit_length()) - 1

    def files_with(self, word: str) -> frozenset[Path]:
        if word not in self._found:
            if len(self._found) == _SCANS_WORTH_AN_INDEX:
                self.build_index()
            if self._index:
                first = hash(word.encode()) & ~self._numbers
                found = self._index[bisect_left(self._index, first) : bisect_right(self._index, first | self._numbers)]
                self._found[word] = frozenset(self._paths[entry & self._numbers] for entry in found)
            else:
                self._found[word] = frozenset(path for path, data in self._contents.items() if mentions(data, word))
        return self._found[word]

    def build_index(self) -> None:
        if self._contents:
            self._index = self._sorted_entries()

    def _sorted_entries(self) -> Sequence[int]:
        """Sorted one range at a time, since a list of them all would take five times the memory of the index."""
        files, rest = [], ~self._numbers
        for number, path in enumerate(self._paths):
            words = set(self._contents.pop(path).translate(_SPACES_FOR_THE_REST).split())
            files.append(array("q", sorted([hash(word) & rest | number for word in words])))
        index = array("q")
        for low in range(-(2**63), 2**63, _RANGE):
            pieces = (file[bisect_left(file, low) : bisect_left(file, low + _RANGE)] for file in files)
            index.extend(sorted(chain.from_iterable(pieces)))
        return index
