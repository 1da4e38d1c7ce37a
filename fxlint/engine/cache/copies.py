"""Copies of source files, to tell later whether an edit changed their code. Only a file that changed is parsed."""

import ast
from pathlib import Path

from fxlint.engine.cache.facts import Fact, digest
from fxlint.engine.cache.storage import Storage
from fxlint.source.discovery import TOOL_FOLDERS
from fxlint.source.document import load_document, read_bytes
from fxlint.source.errors import SourceError
from fxlint.source.limits import on_deep_stack
from fxlint.source.parsing import parse


class Copies:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._kept: dict[Fact, bool] = {}

    def keep(self, fact: Fact) -> bool:
        """Whether the content that a fact saw is now stored. Installed files are seldom edited, and are left out."""
        if fact not in self._kept:
            path = Path(fact.path)
            self._kept[fact] = path.suffix == ".py" and TOOL_FOLDERS.isdisjoint(path.parts) and self._copy(fact)
        return self._kept[fact]

    def has_same_code(self, path: str, seen: str) -> bool:
        """Whether a file differs only in comments, docstrings and layout from its copy with the digest `seen`."""
        copy = self._storage.read(("copy", seen), ())
        try:
            return copy is not None and _code(Path(path), copy.encode("latin-1")) == _code(Path(path), None)
        except SourceError:
            return False

    def _copy(self, fact: Fact) -> bool:
        try:
            data = read_bytes(Path(fact.path))
        except SourceError:
            return False
        self._storage.write(("copy", digest(data)), (), data.decode("latin-1"))
        return True


def _code(path: Path, data: bytes | None) -> str:
    tree = parse(load_document(path, data).python()).tree
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)) and ast.get_docstring(node, False) is not None:
            del node.body[0]
    return on_deep_stack(lambda: ast.dump(tree))
