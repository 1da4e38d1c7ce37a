"""Finds the files of a project that mention a word, without parsing them."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import repeat
from pathlib import Path
from unicodedata import normalize
from zlib import crc32

from fxlint.source.document import is_notebook, load_document, read_bytes
from fxlint.source.errors import SourceError

_SPACES_FOR_THE_REST = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_SEARCHES_WORTH_MERGING = 400
"""About as many as take the time of merging."""
_HASHES = 2**32
_RANGE = _HASHES // 32


def searchable(path: Path, data: bytes | None = None) -> bytes:
    """A file's text in UTF-8, with names spelled as Python reads them, or nothing if it cannot be read."""
    try:
        data = read_bytes(path) if data is None else data
        is_plain = data.isascii() and not is_notebook(path)
        return data if is_plain else normalize("NFKC", load_document(path, data).text).encode(errors="replace")
    except SourceError:
        return b""


def mentions(data: bytes, word: str) -> bool:
    """Whether a text holds a whole word. This is far faster than compiling a pattern with it."""
    wanted, start = word.encode(errors="replace"), 0
    while wanted and (start := data.find(wanted, start)) >= 0:
        end = start + len(wanted)
        if not (data[max(start - 1, 0) : start] + data[end : end + 1]).translate(_SPACES_FOR_THE_REST).strip():
            return True
        start = end
    return False


def word_hashes(data: bytes) -> bytes:
    """The hashes of a text's words, in order. They can be kept without keeping the text."""
    return array("I", sorted(map(crc32, set(data.translate(_SPACES_FOR_THE_REST).split())))).tobytes()


class Words:
    """Looks through each file's hashes for the first words, and then merges them, so that many words cost little more.

    Two words may share a hash, so it errs towards too many files.
    """

    def __init__(self, paths: list[Path], hashes: list[bytes]) -> None:
        self._paths = paths
        self._hashes = [memoryview(each).cast("I") for each in hashes]
        self._searches = 0
        self._merged = array("Q")
        """In order, each hash with the number of a file that holds it in the lower half."""

    def files_with(self, word: str) -> frozenset[Path]:
        wanted = crc32(word.encode(errors="replace"))
        self._searches += 1
        if self._searches <= _SEARCHES_WORTH_MERGING:
            places = zip(self._paths, self._hashes, map(bisect_left, self._hashes, repeat(wanted)), strict=True)
            return frozenset(path for path, own, place in places if place < len(own) and own[place] == wanted)
        if not self._merged:
            self._merge()
        return frozenset(
            self._paths[entry % _HASHES] for entry in _within(self._merged, wanted * _HASHES, (wanted + 1) * _HASHES)
        )

    def _merge(self) -> None:
        """One range at a time, since a list of them all would take five times the memory of the array."""
        for low in range(0, _HASHES, _RANGE):
            pieces = (_within(own, low, low + _RANGE) for own in self._hashes)
            self._merged.extend(
                sorted(each * _HASHES + number for number, piece in enumerate(pieces) for each in piece)
            )


def _within(numbers: Sequence[int], low: int, high: int) -> Sequence[int]:
    return numbers[bisect_left(numbers, low) : bisect_left(numbers, high)]
