"""A project's import graph, with the trees of its files."""

import ast
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from fxlint.index import imports
from fxlint.source.files import Files


class ImportGraph(imports.ImportGraph):
    def __init__(self, root: Path, source_roots: tuple[Path, ...], files: Iterable[str]) -> None:
        super().__init__(Files(), root, source_roots, files)
        self.tree = cache(_parse)


def _parse(file: str) -> ast.Module:
    try:
        return parse_or_empty(Path(file).read_bytes())
    except OSError:
        return ast.Module([], [])


def parse_or_empty(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
