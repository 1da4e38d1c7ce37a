"""One watched run of the user's trainer: when it is over, and what its processes have seen."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from fxlint.phrases import counted
from fxlint.verify.journal import (
    COUNTS,
    STOPPED,
    STOPPING,
    Began,
    Fate,
    LookedUp,
    Raised,
    Ran,
    Reached,
    Returned,
    Traced,
    Unwatched,
    Watch,
    read_counts,
)
from fxlint.verify.protocol import Check, Lines, add_lines
from fxlint.verify.user_command import CommandRun, UserCommand
from fxlint.verify.workers import Overlay

_SETTLING_SECONDS = 0.5
_STRAGGLER_SECONDS = 20
"""A rank that waits for one which was stopped will never stop by itself."""


class _Progress:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._written: tuple[object, float] | None = None
        self.was_stopped = False

    def is_over(self, folder: Path) -> bool:
        from fxlint.verify.strays import is_running

        files = list(folder.iterdir())
        begun, stopping, stopped = (
            {path.stem for path in files if path.suffix == suffix} for suffix in (COUNTS, STOPPING, STOPPED)
        )
        work = len(files), sum(sum(read_counts(str(folder / pid))) for pid in begun)
        if self._written is None or work != self._written[0]:
            self._written = work, time.monotonic()
        idle, self.was_stopped = time.monotonic() - self._written[1], bool(stopped)
        running = {pid for pid in begun - stopped if is_running(int(pid))}
        if not stopped or running & stopping:  # Large tables take a while to read.
            return idle > self._timeout
        return idle > (_STRAGGLER_SECONDS if running else _SETTLING_SECONDS)


class TrainerRun:
    def __init__(self, command: UserCommand, overlay: Overlay, watch: Watch, timeout: float) -> None:
        """Raises UsageError."""
        progress = _Progress(timeout)
        self._run: CommandRun = command.run(overlay, progress.is_over, watch)
        self._timeout = timeout
        self.was_stopped = progress.was_stopped and self._run.exit_code is None
        self.has_hung = not self.was_stopped and self._run.exit_code is None
        self.has_failed = self.has_hung or bool(self._run.exit_code)
        self.models = {each.model: each for each in self._run.entries(Reached)}
        self.has_results = bool(list(self._run.entries(Returned)))
        self._counts = max(map(read_counts, self.processes), default=(0, 0))
        self.unwatched = list(dict.fromkeys(each.reason for each in self._run.entries(Unwatched)))

    def close(self) -> None:
        """Deletes what it computed. What its processes have seen stays."""
        for folder in {os.path.dirname(stem) for stem in self._run.journals}:
            shutil.rmtree(folder, ignore_errors=True)

    @cached_property
    def processes(self) -> list[str]:
        """Those that have run a model, in an order that is the same in every run."""
        began = ((each, stem) for stem, journal in self._run.journals.items() for each in journal)
        return [stem for _, stem in sorted(each for each in began if isinstance(each[0], Began))]

    @property
    def classes(self) -> list[tuple[str, str]]:
        return list(dict.fromkeys(cls for each in self._run.entries(Reached) for cls in each.classes))

    @property
    def executed(self) -> Lines:
        lines: Lines = {}
        for entry in self._run.entries(Ran):
            add_lines(lines, entry.lines)
        return lines

    @property
    def extent(self) -> str:
        """As in "200 steps and 240 calls of `Ranker`, on 2 ranks"."""
        steps, calls = self._counts
        ranks = len({each.rank for each in self._run.entries(Began)})
        names = sorted(self.models, key=lambda name: not self.models[name].has_weights)
        models = ", ".join(f"`{name}`" for name in names[:3]) + ", ..." * (len(names) > 3)
        text = f"{counted(steps, 'step')} and {counted(calls, 'call')}" + (f" of {models}" if models else "")
        return f"{text}, on {ranks} ranks" if ranks > 1 else text

    @cached_property
    def ending(self) -> Check:
        run, done = self._run, self.extent if self.processes else "no call of a model"
        if self.was_stopped:
            return Check("command", "passed", f"it was stopped after {done}")
        if self.has_hung:
            detail = f"it was ended after {done}, since it called none for {self._timeout:g} s. See `--timeout`"
            return Check("command", "failed", detail, "worker", place=run.waits_at)
        if not run.exit_code:
            return Check("command", "passed", f"it exited 0 after {done}")
        cause = self._cause
        words, place = (cause.detail, cause.place) if cause else (run.last_words, None)
        detail = f"it exited {run.exit_code} after {done}" + (f": {words}" if words else "")
        return Check("command", "failed", detail, "error", place=place)

    @property
    def _cause(self) -> Check | None:
        """The first error in the user's code: other ranks and the launcher fail in its wake."""
        errors = sorted(self._run.entries(Raised), key=lambda each: (each.check.place is None, each.time))
        return errors[0].check if errors else None

    def ends_like(self, other: "TrainerRun") -> bool:
        """An error is the same if it comes from the same function, and its message differs only in numbers."""

        def kind(run: TrainerRun) -> tuple[object, ...]:
            cause = run._cause if run.has_failed else None
            error = cause and (re.sub(r"\d+", "0", cause.detail), cause.place and cause.place.function)
            return run._run.exit_code, run.was_stopped, error

        return kind(self) == kind(other)

    @cached_property
    def traces(self) -> dict[str, Check]:
        """For each model that was traced, a stop if there was one."""
        entries = sorted(self._run.entries(Traced), key=lambda each: each.check.status == "failed")
        return {each.model: each.check for each in entries}

    @cached_property
    def lookups(self) -> dict[str, LookedUp]:
        """The worst fate of each on any rank. A name starts with its model's where several have lookups."""
        entries = sorted(self._lookups_of_each_process(), key=lambda each: each.fate)
        has_several = len({each.model for each in entries}) > 1
        named = {f"{each.model}.{each.name}" if has_several or not each.name else each.name: each for each in entries}
        return {name.rstrip("."): named[name] for name in sorted(named)}

    def _lookups_of_each_process(self) -> Iterator[LookedUp]:
        """From the last rank to the first, so that of equal fates the first rank's is kept."""
        for stem in [*(stem for stem in self._run.journals if stem not in self.processes), *self.processes[::-1]]:
            entries = [each for each in self._run.journals[stem] if isinstance(each, LookedUp)]
            latest = {each.number: each for each in entries}
            for entry in entries:
                last = latest[entry.number]
                yield entry._replace(model=last.model, name=last.name, files=last.files)

    @property
    def is_wrongly_traced(self) -> bool:
        """Whether a tracer is known to have kept it from computing what its code says."""
        has_stop = any(check.status == "failed" for check in self.traces.values())
        return has_stop or any(each.fate is Fate.WRONG_IDS for each in self.lookups.values())
