"""Presents a Jupyter notebook's code cells as one Python text, and writes edits back into them."""

import ast
import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fxlint.findings import Position
from fxlint.source.document import Document, Replacement, plain_line_ends, splice
from fxlint.source.errors import EditError, UnreadableError
from fxlint.source.tokens import tokens

_PYTHON_CELL_MAGIC = re.compile(r"\s*%%(time|timeit|capture|prun|debug|python3?|pypy)\b")
_MAGIC = re.compile(r"[%!?/,;]|[\w.*\[\]-]+\?\??\s*$")
_PROMPT = re.compile(r"(\s*>>>|In \[\d+\]:|\s*\.{3,}:?)( |$)")
_AUTOMAGIC = re.compile(r"(alias|cat|cd|conda|cp|env|load|load_ext|ls|matplotlib|mkdir|mv|pip|rm|run|time|timeit)\s")
_SEPARATORS = re.compile(r"[\s,:]*")


class _Cell(NamedTuple):
    number: int
    first_row: int
    saved: str
    text: str
    margins: tuple[str, ...]
    """What IPython takes off the start of each line, and `text` lacks."""


class Notebook(Document):
    """`text` is the code cells in order, each followed by a line feed."""

    def __init__(self, data: bytes) -> None:
        try:
            self._json = data.decode()
            sources = list(_python_sources(json.loads(self._json.removeprefix("\ufeff") or '{"cells": []}')))
        except (ValueError, RecursionError) as error:
            raise UnreadableError(f"Not checked: the notebook is not valid JSON: {error}") from None
        except (KeyError, TypeError, AttributeError):
            raise UnreadableError("Not checked: the file is not a notebook of format 4") from None
        self._cells = []
        row = 1
        for number, saved in sources:
            lines = plain_line_ends(saved).split("\n")
            margins = _margins(lines)
            text = "\n".join(line[len(margin) :] for line, margin in zip(lines, margins, strict=True))
            self._cells.append(_Cell(number, row, saved, text, margins))
            row += len(lines)
        super().__init__(data, "".join(cell.text + "\n" for cell in self._cells))

    def python(self) -> str:
        return "".join(_without_magics(cell.text) + "\n" for cell in self._cells)

    def locate(self, position: Position) -> tuple[int | None, Position]:
        if not self._cells:
            return None, position
        cell = self._cell_at(position)
        return cell.number, _as_saved(cell, position)

    def edited(self, replacements: Sequence[Replacement]) -> bytes:
        by_cell: dict[_Cell, list[Replacement]] = defaultdict(list)
        for start, end, content in replacements:
            cell = self._cell_at(start)
            by_cell[cell].append(Replacement(_as_saved(cell, start), _as_saved(cell, end), content))
        places = _source_places(self._json)
        result = self._json
        for cell in sorted(by_cell, reverse=True):
            first, last = places[cell.number]
            result = result[:first] + self._encode(_edited_cell(cell, by_cell[cell]), first, last) + result[last:]
        return result.encode()

    def _cell_at(self, position: Position) -> _Cell:
        return self._cells[bisect_right(self._cells, position.row, key=lambda cell: cell.first_row) - 1]

    def _encode(self, source: str, first: int, last: int) -> str:
        """`source` as JSON, laid out and escaped like the value that it replaces."""
        old = self._json[first:last]
        escapes = self._json.isascii()
        if not old.startswith("["):
            return json.dumps(source, ensure_ascii=escapes)
        items = list(_members(old, 0))
        spelled = {json.loads(old[start:end]): old[start:end] for _, start, end in items}
        opening, closing = (old[: items[0][1]], old[items[-1][2] :]) if items else ("[", "]")
        separator = old[items[0][2] : items[1][1]] if len(items) > 1 else "," + (opening[1:] or " ")
        lines = re.findall(r"[^\n]*\n|[^\n]+", source)
        return opening + separator.join(spelled.get(s) or json.dumps(s, ensure_ascii=escapes) for s in lines) + closing


def _python_sources(notebook: Any) -> Iterator[tuple[int, str]]:
    metadata = notebook.get("metadata", {})
    language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
    if "python" in (language or "python").lower():
        for number, cell in enumerate(notebook["cells"], 1):
            is_python = cell.get("metadata", {}).get("vscode", {}).get("languageId", "python") == "python"
            if cell["cell_type"] == "code" and is_python:
                yield number, "".join(cell["source"])


def _margins(lines: list[str]) -> tuple[str, ...]:
    """The prompts of a pasted session, and the indentation that all lines share."""
    first = next((line for line in lines if line.strip()), "")
    is_pasted = _PROMPT.match(first) and not first.lstrip().startswith("...")
    prompts = [found[0] if is_pasted and (found := _PROMPT.match(line)) else "" for line in lines]
    rests = [line[len(prompt) :] for line, prompt in zip(lines, prompts, strict=True)]
    indents = [rest[: len(rest) - len(rest.lstrip(" \t"))] for rest in rests if rest.strip()]
    indent = min(indents, key=len, default="")
    indent *= all(each.startswith(indent) for each in indents)
    return tuple(prompt + indent * bool(rest.strip()) for prompt, rest in zip(prompts, rests, strict=True))


def _as_saved(cell: _Cell, position: Position) -> Position:
    index = position.row - cell.first_row
    return Position(index + 1, position.column + len("".join(cell.margins[index : index + 1])))


def _edited_cell(cell: _Cell, replacements: list[Replacement]) -> str:
    if any(replacement.end > Position(len(cell.margins) + 1, 1) for replacement in replacements):
        raise EditError("the edit spans more than one cell")
    if any(cell.margins) and any("\n" in replacement.content for replacement in replacements):
        raise EditError("the cell is indented or has prompts, which new lines would lack")
    # Edits may reach the line feed that follows the cell in `text`.
    line_end = "\r\n" if "\r" in cell.saved else "\n"
    return splice(cell.saved + line_end, replacements).removesuffix("\n").removesuffix("\r")


def _members(text: str, start: int) -> Iterator[tuple[object, int, int]]:
    """The key and the extent of each member of the JSON object or array at `start`."""
    decode = json.JSONDecoder().raw_decode

    def skip(at: int) -> int:
        separators = _SEPARATORS.match(text, at)
        return separators.end() if separators else at

    at, key = skip(start + 1), None
    while text[at] not in "]}":
        if text[start] == "{":
            key, at = decode(text, at)
            at = skip(at)
        end = decode(text, at)[1]
        yield key, at, end
        at = skip(end)


def _source_places(text: str) -> dict[int, tuple[int, int]]:
    cells = [start for key, start, _ in _members(text, text.index("{")) if key == "cells"][-1]
    return {
        number: (start, end)
        for number, (_, cell, _) in enumerate(_members(text, cells), 1)
        for key, start, end in _members(text, cell)
        if key == "source"
    }


def _without_magics(cell: str) -> str:
    """Stand an unknown name in for each of IPython's own statements, and blank cells that are not Python."""
    if cell.lstrip().startswith("%%") and not _PYTHON_CELL_MAGIC.match(cell):
        return "\n" * cell.count("\n")
    pieces, at = [], 0
    while at < len(cell):
        end = _escaped_line_end(cell, at)
        line = cell[at:end]
        code = line.lstrip(" \t\f")
        is_magic = _MAGIC.match(code) or (_AUTOMAGIC.match(code) and _is_command(code))
        if (assigned := 0 if is_magic else _assigned_magic(code)) or is_magic:
            kept = len(line) - len(code) + assigned
            pieces.append(line[:kept] + "_" + "\n" * line.count("\n"))
        else:
            end = next((token.end for token in tokens(cell, at) if token.kind == "newline"), len(cell))
            pieces.append(cell[at:end])
        at = end
    return "".join(pieces)


def _assigned_magic(line: str) -> int:
    """Where the magic starts in a line such as `sizes["all"] = !ls`, or 0."""
    signs = (token for token in tokens(line) if token.text == "=" and not token.depth)
    rest = line[sign.end :].lstrip(" \t") if ("%" in line or "!" in line) and (sign := next(signs, None)) else ""
    return len(line) - len(rest) if rest.startswith(("%", "!")) else 0


def _escaped_line_end(cell: str, at: int) -> int:
    end = re.compile(r"(?<!\\)\n").search(cell, at)
    return end.end() if end else len(cell)


def _is_command(line: str) -> bool:
    """IPython lets some magics go without their `%`, as in `pip install torch`."""
    if re.match(r"\w+\s+([=(\[,:]|[-+*/|]=)", line):
        return False
    try:
        ast.parse(line)
    except (SyntaxError, ValueError):
        return True
    return False
