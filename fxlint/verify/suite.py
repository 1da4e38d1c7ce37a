"""Runs the user's own tests on a version of the code, and blames a change only for what passed without it."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fxlint.errors import UsageError
from fxlint.phrases import counted
from fxlint.verify.protocol import Check, Lines, Recipe
from fxlint.verify.results import ModelReport
from fxlint.verify.startup_hook import hooked_environment
from fxlint.verify.workers import Overlay, Workers

_PLUGIN = "fxlint.verify.worker.suite_hook"
_NOT_FOUND = (126, 127)
_MAX_NAMED = 3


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
    """`watched` are the files whose executed lines are wanted."""

    def __init__(self, workers: Workers, original: Overlay, watched: Collection[str] = ()) -> None:
        self._workers = workers
        self._options = workers.options
        self._original = original
        self._watched = sorted(watched)
        self._unsteady: set[str] = set()

    @cached_property
    def _before(self) -> _Result:
        return self._run(self._original)

    def confirm(self, recipe: Recipe) -> ModelReport:
        run = self._before
        if run.exit_code == 0:
            return _report(recipe, Check("tests", "passed", _count(run.passed)))
        return _report(recipe, Check("tests", "failed", _failing(run.failed) or f"the command {run.ending}", "error"))

    def compare(self, recipe: Recipe, version: Overlay) -> ModelReport:
        before = self._before
        if before.exit_code != 0 and not before.passed:
            return _report(recipe, skip_reason=f"no test passes on the original, where the command {before.ending}")
        after = self._run(version)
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
        command, folder = self._options.test_command, Path(tempfile.mkdtemp(dir=self._workers.scratch))
        journals, log = folder / "journals", folder / "output"
        journals.mkdir()
        arguments = str(journals), self._workers.substitutes(overlay), self._watched
        environment = hooked_environment(folder / "startup", "suite_hook", *arguments)
        cache = shlex.quote(f"cache_dir={folder / 'cache'}")
        environment |= {
            "PATH": os.pathsep.join([str(self._workers.python.parent), *os.get_exec_path()]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTEST_ADDOPTS": f"{os.environ.get('PYTEST_ADDOPTS', '')} -p {_PLUGIN} -o {cache}",
        }
        with log.open("wb") as output:
            exit_code = self._wait_for(command, environment, output.fileno())
        result = _Result(exit_code, log.read_text(errors="replace").strip().rpartition("\n")[2].strip(" =")[:200])
        if exit_code in _NOT_FOUND:
            raise UsageError(f"The test command cannot be run: {result.last_words}.")
        if not any(journals.iterdir()):
            raise UsageError(
                f"The test command `{command}` started no Python that fxlint could show the other version to. "
                "It must keep `PYTHONPATH`, as `PYTHONPATH=$PYTHONPATH:src` does, and not pass `-I` or `-E`."
            )
        _read(journals, result)
        return result

    def _wait_for(self, command: str, environment: dict[str, str], output: int) -> int | None:
        deadline = time.monotonic() + self._options.test_timeout
        with subprocess.Popen(
            command,
            shell=True,
            cwd=self._options.test_folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process:
            try:
                while time.monotonic() < deadline and not self._workers.is_interrupted:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        return process.wait(0.2)
                return None
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)


def _read(journals: Path, result: _Result) -> None:
    texts = (line for path in journals.iterdir() for line in path.read_text().splitlines(True))
    entries = [json.loads(text) for text in texts if text.endswith("\n")]
    result.failed = {test for test, passed, _ in entries if not passed}
    result.passed = {test for test, _, _ in entries if test} - result.failed
    for test, _, lines in entries:
        # A process without tests may be one that a test started, and only a clean run vouches for that.
        if test in result.passed or (not test and result.exit_code == 0):
            for file, rows in lines.items():
                result.executed.setdefault(file, set()).update(rows)


def _report(recipe: Recipe, *checks: Check, skip_reason: str = "") -> ModelReport:
    return ModelReport(recipe, "its own devices", list(checks), skip_reason)


def _count(tests: set[str], verb: str = "passed") -> str:
    return f"{counted(len(tests), 'test')} {verb}" if tests else "the command exited 0"


def _failing(tests: set[str]) -> str:
    names = ", ".join(f"`{each}`" for each in sorted(tests)[:_MAX_NAMED])
    return names and f"{_count(tests, 'failed')}: {names}{', ...' * (len(tests) > _MAX_NAMED)}"
