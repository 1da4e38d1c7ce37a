"""Measures what a command costs, with all the processes that it starts. For Linux and macOS."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
REPEAT_BELOW_SECONDS = 20.0


class ToolFailedError(Exception):
    """A run that did not finish its work, whose time would mean nothing."""


class Measurement(NamedTuple):
    cpu: float
    wall: float
    peak_megabytes: float
    """Of the largest single process. Linux reports no less than the size of the process that started it."""
    runs: int
    errors: str
    """What the last run wrote to standard error."""

    @property
    def tracebacks(self) -> int:
        """Python exits with 1 on an uncaught exception, as a linter does on a finding, so the status is not enough."""
        return self.errors.count("Traceback (most recent call last)")


class Command(NamedTuple):
    arguments: Sequence[str]
    folder: Path
    good_statuses: Sequence[int] = (0, 1)
    environment: Mapping[str, str] | None = None


def measure(command: Command, repeat: int) -> Measurement:
    """The median times and the highest peak of `repeat` runs. A slow command is run once."""
    runs = [_measure_once(command)]
    if runs[0].wall < REPEAT_BELOW_SECONDS:
        runs += [_measure_once(command) for _ in range(repeat - 1)]
    return Measurement(
        cpu=median(run.cpu for run in runs),
        wall=median(run.wall for run in runs),
        peak_megabytes=max(run.peak_megabytes for run in runs),
        runs=len(runs),
        errors=runs[-1].errors,
    )


def _measure_once(command: Command) -> Measurement:
    if sys.platform == "linux":
        # Adopt the workers that a tool does not wait for, or their CPU time would be lost.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("FXLINT_")}
    environment.update(command.environment or {})
    with tempfile.TemporaryFile("w+", errors="replace") as error_file:
        start = time.perf_counter()
        process = subprocess.Popen(
            command.arguments,
            cwd=command.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=error_file,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        usages = [usage]
        with suppress(ChildProcessError):
            while True:
                usages.append(os.wait4(-1, 0)[2])
        error_file.seek(0)
        errors = error_file.read()
    if process.returncode not in command.good_statuses:
        raise ToolFailedError(f"`{' '.join(command.arguments)}` exited with {process.returncode}:\n{errors[-2000:]}")
    cpu = sum(each.ru_utime + each.ru_stime for each in usages)
    peak = max(each.ru_maxrss for each in usages) * BYTES_PER_RSS_UNIT / 1e6
    return Measurement(cpu, wall, peak, 1, errors)
