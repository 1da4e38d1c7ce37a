"""Parses text within the limits, whichever version of Python it is written for."""

import ast
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from fxlint.findings import Position
from fxlint.source.errors import LimitError, ParseError, SourceError
from fxlint.source.limits import check_density, check_nesting, on_deep_stack, too_deep


class Parsed(NamedTuple):
    tree: ast.Module
    inexact_rows: Sequence[int] = ()
    """Where the tree only stands in for syntax that the running Python lacks."""


def parse(text: str) -> Parsed:
    """Raises SourceError."""
    check_density(text)
    return on_deep_stack(lambda: _parse_quietly(text))


def compile_error(tree: ast.Module) -> str | None:
    """What the compiler objects to beyond syntax, such as a repeated parameter. Nothing is run."""

    def attempt() -> str | None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                compile(tree, "<fixed>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            except (SyntaxError, RecursionError) as error:
                return error.msg if isinstance(error, SyntaxError) else "it is nested too deeply"
        return None

    return on_deep_stack(attempt)


def _parse_quietly(text: str) -> Parsed:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as for an invalid escape in the user's string.
        try:
            parsed = _parse_any_version(text)
        except (RecursionError, MemoryError):  # The parser reports its own stack's end as a MemoryError.
            raise too_deep() from None
        except SyntaxError as error:
            raise _refusal(error, text) from None
        except ValueError as error:
            raise ParseError(f"SyntaxError: {error}") from None
    check_nesting(parsed.tree, text.split("\n"))
    return parsed


def _parse_any_version(text: str) -> Parsed:
    try:
        return Parsed(ast.parse(text))
    except SyntaxError:
        from fxlint.source.libcst_process import ParserDied, is_valid
        from fxlint.source.newer_syntax import lower

        older, inexact_rows = lower(text)
        if older == text:
            raise
        tree = ast.parse(older)
        try:
            if not is_valid(text):
                raise
        except ParserDied:
            raise LimitError("Not checked: the parser for newer syntax ran out of stack, time or memory") from None
        return Parsed(tree, inexact_rows)


def _refusal(error: SyntaxError, text: str) -> SourceError:
    lines = text.split("\n")
    row = min(max(error.lineno or 1, 1), len(lines))
    if error.msg.startswith(("too many nested", "too many levels")):
        return too_deep(row)
    column = min(max(error.offset or 1, 1), len(lines[row - 1]) + 1)
    return ParseError(f"SyntaxError: {error.msg}", Position(row, column))
