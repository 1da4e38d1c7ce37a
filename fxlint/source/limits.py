"""Limits that keep the time, memory and stack spent on one file bounded."""

import ast
import os
import sys
import threading
from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import TypeVar

from fxlint.findings import Position
from fxlint.source.errors import LimitError

MAX_CODE_BYTES = 4 * 2**20
MAX_NOTEBOOK_BYTES = 100 * 2**20
MAX_PUNCTUATION = 400_000
"""Operators, commas, opening brackets and line ends. The parser's memory grows with these, not with bytes."""
MAX_NESTING = 1000

_PUNCTUATION = b"\n,;.([{+-*/%@&|^~<>"
_LOCATED = (ast.expr, ast.stmt)
_STACK_BYTES = 255 * 2**20
"""Windows refuses 256 MiB and more."""
_RECURSION_LIMIT = 50 * MAX_NESTING
_THREAD_NAME = "fxlint-deep-stack"

T = TypeVar("T")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise LimitError(f"Not checked: the file is larger than the limit of {limit // 2**20} MiB")


def check_density(text: str) -> None:
    check_size(len(text), MAX_CODE_BYTES)
    if len(text) > MAX_PUNCTUATION:
        data = text.encode(errors="replace")
        if len(data) - len(data.translate(None, _PUNCTUATION)) > MAX_PUNCTUATION:
            raise LimitError(f"Not checked: the file has more than {MAX_PUNCTUATION:,} operators, commas and lines")


def too_deep(row: int = 1) -> LimitError:
    message = f"Not checked: the code is nested more deeply than Python allows, or than {MAX_NESTING:,} levels"
    return LimitError(message, Position(row, 1))


def check_nesting(tree: ast.Module, lines: list[str]) -> None:
    """Each level takes a character, so only nodes whose lines have more than there are levels left are entered."""
    line_starts = [0, *accumulate(map(len, map(str.strip, lines)), initial=0)]
    level: Iterable[ast.AST] = tree.body
    for levels_left in range(MAX_NESTING, -1, -1):
        large = [
            node
            for node in level
            if not isinstance(node, _LOCATED)
            or line_starts[(node.end_lineno or node.lineno) + 1] - line_starts[node.lineno] > levels_left
        ]
        if not large:
            return
        level = [child for node in large for child in ast.iter_child_nodes(node) if child._fields]
    raise too_deep(next((node.lineno for node in large if isinstance(node, _LOCATED)), 1))


def _in_one_chunk(work: Callable[[], T]) -> T:
    """CPython maps and unmaps a chunk of frames whenever a call crosses the end of one, which costs a tracer a tenth.

    A huge frame makes it take a chunk of twice that size, whose spare half holds all the frames below.
    """
    return work()


_in_one_chunk.__code__ = _in_one_chunk.__code__.replace(co_stacksize=2**17)


def on_deep_stack(work: Callable[[], T]) -> T:
    """Call `work` with room to recurse through any tree within the limits, in Python and in native parsers."""
    if threading.current_thread().name == _THREAD_NAME:
        return work()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(_in_one_chunk(work))
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=run, name=_THREAD_NAME, daemon=True)
    recursion_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(recursion_limit, _RECURSION_LIMIT))
    stack_bytes = threading.stack_size(_STACK_BYTES)
    try:
        thread.start()
    except RuntimeError:  # The system grants no such stack.
        sys.setrecursionlimit(recursion_limit)
        return work()
    finally:
        threading.stack_size(stack_bytes)
    thread.join()
    sys.setrecursionlimit(recursion_limit)
    if errors:
        raise errors[0]
    return results[0]
