"""Finds the files of a project that mention a word, without parsing them."""

import re
from collections.abc import Mapping
from pathlib import Path

from fxlint.source.discovery import project_files


class WordSearch:
    def __init__(self, overlay: Mapping[Path, bytes]) -> None:
        self._overlay = overlay
        self._contents: dict[Path, dict[Path, bytes]] = {}

    def files_with(self, root: Path, word: str) -> frozenset[Path]:
        if root not in self._contents:
            self._contents[root] = {path: self._read(path) for path in project_files(root)}
        needle = word.encode()
        whole_word = re.compile(rb"(?<!\w)" + re.escape(needle) + rb"(?!\w)")
        return frozenset(p for p, data in self._contents[root].items() if needle in data and whole_word.search(data))

    def _read(self, path: Path) -> bytes:
        try:
            return self._overlay[path] if path in self._overlay else path.read_bytes()
        except OSError:
            return b""
