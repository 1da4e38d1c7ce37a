"""Finds the older file that a new one continues, so that a model which has moved is still compared."""

import ast
import difflib
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from fxlint.verify.imports import parse_or_empty

_ALIKE = 0.5
"""The share of their lines that two files have in common to be one, as for git."""


def predecessors(added: Collection[str], older: Mapping[str, bytes]) -> dict[str, str]:
    """For each added file that has one: the file that has lost its classes to it, or else a deleted one like it."""
    sources = {file: content for file, content in older.items() if file.endswith(".py")}
    now = {file: Path(file).read_bytes() for file in (*sources, *added) if os.path.isfile(file)}
    lost = {file: _classes(content) - _classes(now.get(file, b"")) for file, content in sources.items()}
    classes = {file: _classes(now[file]) for file in added if file in now}
    scores = [
        (len(classes[file] & lost[old]), 0 if old in now else _likeness(content, now[file]), file, old)
        for file in classes
        for old, content in sources.items()
    ]
    found: dict[str, str] = {}
    for shared, likeness, file, old in sorted(scores, reverse=True):
        if shared or (likeness >= _ALIKE and old not in found.values()):
            found.setdefault(file, old)
    return found


def _classes(source: bytes) -> set[str]:
    return {node.name for node in parse_or_empty(source).body if isinstance(node, ast.ClassDef)}


def _likeness(old: bytes, new: bytes) -> float:
    lines = [[line.strip() for line in source.splitlines() if line.strip()] for source in (old, new)]
    return difflib.SequenceMatcher(None, lines[0], lines[1]).quick_ratio() if all(lines) else 0
