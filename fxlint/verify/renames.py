"""Finds the older file that a new one continues, so that a model which has moved is still compared."""

import ast
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from fxlint.verify.imports import parse_or_empty

_ALIKE = 0.5
"""The share of their lines that two files have in common to be one, as for git."""


def predecessors(added: Collection[str], older: Mapping[str, bytes]) -> dict[str, str]:
    """For each added file that has one: the file that has lost its classes to it, or else a deleted one like it."""
    if not added:
        return {}
    sources = {file: content for file, content in older.items() if file.endswith(".py")}
    now = {file: Path(file).read_bytes() for file in (*sources, *added) if os.path.isfile(file)}
    lost = {file: _classes(content) - _classes(now.get(file, b"")) for file, content in sources.items()}
    classes = {file: _classes(now[file]) for file in added if file in now}
    added_lines = {file: _lines(now[file]) for file in classes}
    deleted_lines = {file: set() if file in now else _lines(content) for file, content in sources.items()}
    scores = [
        (shared, likeness, file, old)
        for file in classes
        for old in sources
        for shared, likeness in [(len(classes[file] & lost[old]), _likeness(deleted_lines[old], added_lines[file]))]
        if shared or likeness >= _ALIKE
    ]
    found: dict[str, str] = {}
    for shared, _, file, old in sorted(scores, reverse=True):
        if shared or old not in found.values():
            found.setdefault(file, old)
    return found


def _classes(source: bytes) -> set[str]:
    return {node.name for node in parse_or_empty(source).body if isinstance(node, ast.ClassDef)}


def _lines(source: bytes) -> set[bytes]:
    return {line.strip() for line in source.splitlines() if line.strip()}


def _likeness(old: set[bytes], new: set[bytes]) -> float:
    return len(old & new) / max(len(old), len(new), 1)
