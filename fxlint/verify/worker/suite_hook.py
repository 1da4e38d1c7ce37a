"""Runs inside the user's test command: shows it a version of the code, and notes what passed and what that ran.

It is also a pytest plugin.
"""

import atexit
import json
import os
import sys
import unittest
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fxlint.verify.protocol import Lines
from fxlint.verify.worker import coverage, overlay


class _Journal:
    """One line of JSON for each test, in a file for each process. The empty name stands for all outside the tests."""

    def __init__(self, folder: str, substitutes: Mapping[str, str], watched: Sequence[str]) -> None:
        self.substitutes = substitutes
        self._folder = folder
        self._watched = frozenset(watched)
        self._lines: Lines = {}

    def watch(self) -> None:
        if self._watched:
            coverage.watch(self._watched.__contains__, self._lines)

    def note(self, test: str = "", passed: bool = True) -> None:
        lines = {file: sorted(self._lines.pop(file)) for file in list(self._lines)}
        descriptor = os.open(os.path.join(self._folder, str(os.getpid())), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.write(descriptor, json.dumps([test, passed, lines]).encode() + b"\n")
        os.close(descriptor)


_journal: _Journal


def install(folder: str, substitutes: Mapping[str, str], watched: Sequence[str]) -> None:
    global _journal
    _journal = _Journal(folder, substitutes, watched)
    overlay.install(substitutes)
    _journal.note()
    _journal.watch()
    atexit.register(_journal.note)
    for name in ("addSuccess", "addFailure", "addError", "addSubTest"):
        setattr(unittest.TestResult, name, _noting(getattr(unittest.TestResult, name), name))


def _noting(method: Callable[..., None], name: str) -> Callable[..., None]:
    def note(result: unittest.TestResult, test: unittest.TestCase, *details: object) -> None:
        if name != "addSubTest" or details[-1] is not None:
            _journal.note(test.id(), name == "addSuccess")
        method(result, test, *details)

    return note


def pytest_addoption(parser: Any) -> None:
    """pytest keeps bytecode of its own for the files whose assertions it rewrites. This hook is the first to run."""
    rewriter: Any = sys.modules.get("_pytest.assertion.rewrite")
    read = rewriter._read_pyc

    def read_unless_substituted(source: Any, *others: Any) -> Any:
        return None if os.path.realpath(source) in _journal.substitutes else read(source, *others)

    rewriter._read_pyc = read_unless_substituted


def pytest_runtest_call(item: Any) -> None:
    _journal.watch()  # A coverage tool may have taken the trace function.


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed or (report.passed and report.when == "call"):
        _journal.note(report.nodeid, report.passed)
