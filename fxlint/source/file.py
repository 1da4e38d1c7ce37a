"""One decoded and parsed source file."""

import ast
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

from fxlint.findings import Position, Span
from fxlint.source.document import load_document, text_between
from fxlint.source.errors import SourceError
from fxlint.source.parsing import Parsed, parse
from fxlint.source.search import mentions

__all__ = ["Located", "SourceError", "SourceFile", "read_source"]

Located = ast.expr | ast.stmt | ast.keyword | ast.arg | ast.alias | ast.excepthandler


class SourceFile:
    """Python text with line feeds only and no BOM, whatever form the file is saved in."""

    def __init__(self, path: Path, text: str, parsed: Parsed) -> None:
        self.path = path
        self.text = text
        self.tree, self.inexact_rows = parsed
        self.parents: dict[ast.AST, ast.AST] = {}
        self.indexed: set[ast.AST] = set()
        self.lineages: dict[ast.AST, tuple[ast.AST, ...]] = {}
        """These are filled on demand, by `syntax.parent` and `syntax.ancestors`."""

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def width(self) -> int:
        """The usual limit that nearly all of its lines keep to. A short file is no evidence of a narrow one."""
        lengths = sorted(map(len, self.lines))
        longest = lengths[-1 - len(lengths) // 100]
        usual = (79, 80, 88, 100) if sum(length > 70 for length in lengths) >= 10 else (88, 100)
        return next((limit for limit in usual if longest <= limit), 120)

    def holds_word(self, word: str) -> bool:
        """Whether a whole word is anywhere in it, even in a comment. It may only spare a walk of the tree."""
        text = self.text if self.text.isascii() else normalize("NFKC", self.text)
        return word in text and mentions(text.encode(errors="replace"), word)

    def position(self, row: int, utf8_offset: int) -> Position:
        line = self.lines[row - 1]
        return Position(row, 1 + (utf8_offset if line.isascii() else len(line.encode()[:utf8_offset].decode())))

    def span(self, node: Located) -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self.position(node.lineno, node.col_offset)
        return Span(self.path, start, self.position(node.end_lineno, node.end_col_offset))

    def between(self, start: Position, end: Position) -> str:
        return text_between(self.lines, start, end)

    def code(self, node: Located) -> str:
        span = self.span(node)
        return self.between(span.start, span.end)


def read_source(path: Path, data: bytes | None = None) -> SourceFile:
    """Parse `data`, or else what is saved at `path`. Raises SourceError."""
    document = load_document(path, data)
    return SourceFile(path, document.text, parse(document.python()))
