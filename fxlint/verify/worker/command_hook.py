"""Runs inside the user's command: shows it a version of the code, and notes its tests or starts the watcher.

It is also a pytest plugin, which is imported before pytest can rewrite it: PYTEST_DONT_REWRITE.
"""

import os
import sys
import unittest
from collections.abc import Callable, Collection, Mapping
from types import FrameType
from typing import Any

from fxlint.verify.journal import Journal, Ran, TestEnded, Watch
from fxlint.verify.protocol import Project
from fxlint.verify.worker import coverage, installed_copies, overlay, trainer_hook


class _Tests:
    def __init__(self, journal: Journal, changed: Collection[str]) -> None:
        self._journal = journal
        self._changed = frozenset(changed)
        self._noted: set[tuple[str, int]] = set()
        os.register_at_fork(after_in_child=self._noted.clear)

    def watch_lines(self) -> None:
        if self._changed:
            coverage.watch(self._changed.__contains__, self._note_line)

    def note_end(self, test: str, has_passed: bool) -> None:
        self._journal.note(TestEnded(test, has_passed))
        self._noted.clear()

    def _note_line(self, file: str, frame: FrameType) -> None:
        if (file, frame.f_lineno) not in self._noted:
            self._noted.add((file, frame.f_lineno))
            self._journal.note(Ran({file: {frame.f_lineno}}))


_tests: _Tests
_substitutes: Mapping[str, str]


def install(
    folder: str,
    project: tuple[Any, ...],
    substitutes: Mapping[str, str],
    changed: Collection[str],
    homes: installed_copies.Homes,
    watch: tuple[Any, ...] | None,
) -> None:
    global _tests, _substitutes
    journal = Journal(folder)
    _tests, _substitutes = _Tests(journal, () if watch else changed), substitutes
    overlay.install(substitutes)
    overlay.replace_script(substitutes)
    installed_copies.install(homes, substitutes, Project(*project), journal)
    journal.note(Ran({}))
    if watch:
        trainer_hook.install(journal, Project(*project), changed, Watch(*watch))
        return
    _tests.watch_lines()
    for name in ("addSuccess", "addFailure", "addError", "addSubTest"):
        setattr(unittest.TestResult, name, _noting(getattr(unittest.TestResult, name), name))


def _noting(method: Callable[..., None], name: str) -> Callable[..., None]:
    def note(result: unittest.TestResult, test: unittest.TestCase, *details: object) -> None:
        if name != "addSubTest" or details[-1] is not None:
            _tests.note_end(test.id(), name == "addSuccess")
        method(result, test, *details)

    return note


def pytest_addoption(parser: Any) -> None:
    """pytest keeps bytecode of its own for the files whose assertions it rewrites. This hook is the first to run."""
    # fxlint moves the cache, and a strict pytest without that plugin would not know the key.
    parser.addini("cache_dir", "The folder of the cache", default=".pytest_cache")
    rewriter: Any = sys.modules.get("_pytest.assertion.rewrite")
    read = rewriter._read_pyc

    def read_unless_substituted(source: Any, *others: Any) -> Any:
        return None if os.path.realpath(source) in _substitutes else read(source, *others)

    rewriter._read_pyc = read_unless_substituted


def pytest_runtest_call(item: Any) -> None:
    _tests.watch_lines()  # A coverage tool may have taken the trace function.


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed or (report.passed and report.when == "call"):
        _tests.note_end(report.nodeid, report.passed)
