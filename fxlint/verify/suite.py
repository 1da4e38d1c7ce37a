"""Runs the user's own tests on a version of the code, and blames a change only for what passed without it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from fxlint.phrases import counted, first_few
from fxlint.verify.journal import Ran, TestEnded
from fxlint.verify.model_run import Version
from fxlint.verify.protocol import Check, Lines, Recipe, add_lines
from fxlint.verify.results import OWN_DEVICES, ModelReport
from fxlint.verify.user_command import CommandRun, UserCommand, after_seconds
from fxlint.verify.workers import Overlay, Workers


@dataclass
class _Result:
    exit_code: int | None
    """None where the time ran out."""
    last_words: str
    passed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    executed: Lines = field(default_factory=dict)
    """By the tests that passed, or by the whole command if it names no tests."""

    @property
    def ending(self) -> str:
        return "ran past `test-timeout`" if self.exit_code is None else f"exited {self.exit_code}: {self.last_words}"


class Suite:
    """`changed` are the files in which the versions differ."""

    def __init__(self, workers: Workers, original: Version, changed: Collection[str]) -> None:
        options = workers.options
        self._command = UserCommand(workers, options.test_command, options.test_folder, original.overlay, changed)
        self._timeout = options.test_timeout
        self._original = original.overlay
        self._unsteady: set[str] = set()

    @cached_property
    def _before(self) -> _Result:
        return self._run(self._original)

    def confirm(self, recipe: Recipe) -> ModelReport:
        run = self._before
        if run.exit_code == 0:
            return _report(recipe, Check("tests", "passed", _count(run.passed)))
        return _report(recipe, Check("tests", "failed", _failing(run.failed) or f"the command {run.ending}", "error"))

    def compare(self, recipe: Recipe, version: Version, holds_promises: bool = False) -> ModelReport:
        before = self._before
        if before.exit_code != 0 and not before.passed:
            return _report(recipe, skip_reason=f"no test passes on the original, where the command {before.ending}")
        after = self._run(version.overlay)
        if lost := before.passed - after.passed - self._unsteady:
            self._unsteady |= before.passed - self._run(self._original).passed
            lost -= self._unsteady
        if lost:
            detail = _failing(lost & after.failed) or f"{_count(lost, 'no longer ran')}, and the command {after.ending}"
            return _report(recipe, Check("tests", "failed", detail, "error"))
        if before.exit_code == 0 and after.exit_code != 0 and not (after.failed and after.failed <= self._unsteady):
            return _report(recipe, Check("tests", "failed", _failing(after.failed) or f"it {after.ending}", "error"))
        old = f"; {_count(after.failed, 'failed')} as on the original" if after.failed else ""
        report = _report(recipe, Check("tests", "passed", _count(after.passed) + old))
        report.executed = after.executed
        return report

    def _run(self, overlay: Overlay) -> _Result:
        """Raises UsageError."""
        return _read(self._command.run(overlay, after_seconds(self._timeout)))


def _read(run: CommandRun) -> _Result:
    result = _Result(run.exit_code, run.last_words)
    result.failed = {each.test for each in run.entries(TestEnded) if not each.has_passed}
    result.passed = {each.test for each in run.entries(TestEnded)} - result.failed
    for journal in run.journals.values():
        # Lines outside the tests may be those of a process that a test started, and only a clean run vouches for that.
        is_vouched_for = run.exit_code == 0
        for entry in reversed(journal):
            if isinstance(entry, TestEnded):
                is_vouched_for = entry.test in result.passed
            elif isinstance(entry, Ran) and is_vouched_for:
                add_lines(result.executed, entry.lines)
    return result


def _report(recipe: Recipe, *checks: Check, skip_reason: str = "") -> ModelReport:
    return ModelReport(recipe, OWN_DEVICES, list(checks), skip_reason)


def _count(tests: set[str], verb: str = "passed") -> str:
    return f"{counted(len(tests), 'test')} {verb}" if tests else "the command exited 0"


def _failing(tests: set[str]) -> str:
    names = first_few([f"`{each}`" for each in sorted(tests)])
    return names and f"{_count(tests, 'failed')}: {names}"
