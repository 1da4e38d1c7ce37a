"""Starts torch once, and forks a clean process from it for each job."""

import contextlib
import hashlib
import math
import os
import re
import signal
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path
from types import TracebackType
from typing import Any

from fxlint.errors import UsageError
from fxlint.verify.modules import import_location
from fxlint.verify.options import VerifyOptions
from fxlint.verify.process import KILLED, Process, WorkerError, WorkerLost
from fxlint.verify.protocol import Check, Job, Outcome, Place, Project

Overlay = Mapping[str, bytes]
"""A version of the code: the content of each file, by real path, in which it differs from the working tree."""

_STARTUP_SECONDS = 600
_STACK_SECONDS = 0.3
_STRAGGLER_SECONDS = 5


class Workers:
    """The forks form a tree: torch, then one process for each version of each package, then jobs."""

    def __init__(self, python: Path, project: Project, options: VerifyOptions, with_torchrec: bool) -> None:
        if not hasattr(os, "fork"):
            raise UsageError("Verification needs a system with `fork`, such as Linux or macOS.")
        self.project = project
        self.options = options
        self._python = python
        self._with_torchrec = with_torchrec
        self._folder = tempfile.TemporaryDirectory(prefix="fxlint-verify-", ignore_cleanup_errors=True)
        self.scratch = Path(self._folder.name)
        self._versions: dict[tuple[str, str], Process] = {}
        self._running: set[Process] = set()
        self._lock = threading.Lock()
        self._torch: Process | None = None
        self._interrupted = False
        self._restore = contextlib.ExitStack()
        self.device = "cpu"
        self.device_name = "CPU"

    def __enter__(self) -> "Workers":
        # A cancelled CI job gets SIGTERM. Workers lead their own groups, so they would outlive it.
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            self._restore.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        try:
            self._start()
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._stop()

    def _start(self) -> None:
        # If an import has touched CUDA, forks cannot use it. Then that import is left to each job.
        for preload in ("torchrec", "torch", "") if self._with_torchrec else ("torch", ""):
            try:
                self._torch = Process.start(self._python, self.scratch)
                if preload:
                    self._torch.call(
                        "startup:import_torch", self.project, preload == "torchrec", timeout=_STARTUP_SECONDS
                    )
                self.device = self._choose_device(self._probe(self._torch, "startup:count_gpus"))
            except (OSError, WorkerError, WorkerLost) as error:
                raise UsageError(
                    f"{self._python} cannot run torch: {error}. "
                    "Install fxlint's `verify` extra, or name the project's interpreter with `--python`."
                ) from None
            try:
                self.device_name = self._probe(self._torch, "startup:open_device", self.device)
                return
            except (WorkerError, WorkerLost) as error:
                self._torch.close()
                if not preload:
                    raise UsageError(f"{self.device} cannot be used: {error}.") from None

    def _probe(self, parent: Process, operation: str, *arguments: object) -> Any:
        with contextlib.closing(parent.fork()) as process:
            return process.call(operation, *arguments, timeout=_STARTUP_SECONDS)

    def _choose_device(self, gpus: int) -> str:
        wanted, ranks = self.options.conditions.device, self.options.conditions.world_size
        if wanted == "cpu" or (wanted == "auto" and not gpus):
            return "cpu"
        if not gpus:
            raise UsageError(f"`--device {wanted}` needs a GPU, and the torch of {self._python} finds none.")
        first = int(wanted.partition(":")[2] or 0)
        if first + ranks > gpus:
            needs = (
                f"{ranks} ranks from cuda:{first} need {first + ranks} GPUs"
                if ranks > 1
                else f"cuda:{first} is missing"
            )
            raise UsageError(f"{needs}: torch finds {gpus}. Use `--device cpu` to run on the CPU.")
        return f"cuda:{first}"

    def interrupt(self) -> None:
        """Make the jobs that other threads wait for, and any that they start, end at once."""
        self._interrupted = True
        for process in list(self._running):
            process.kill()

    def release_versions(self, keep: Overlay) -> None:
        """Call while no job runs."""
        for key in [key for key in self._versions if key[0] != _digest(keep)]:
            self._versions.pop(key).close()

    def _stop(self) -> None:
        self.interrupt()
        for process in (*self._versions.values(), self._torch):
            if process:
                process.close()
        self._folder.cleanup()
        self._restore.close()

    def run(self, name: str, job: Job, overlay: Overlay) -> Outcome | None:
        """The outcome of a job, or of all its ranks together. None for a class that is not a model."""
        outcome = self._attempt(name, job, overlay)
        was_killed = (
            outcome and outcome.failure and outcome.failure.fault == "worker" and KILLED in outcome.failure.detail
        )
        # Another process may have used up the memory, and a fix should not be blamed for that.
        return self._attempt(name, job, overlay) if was_killed and not self._interrupted else outcome

    def _attempt(self, name: str, job: Job, overlay: Overlay) -> Outcome | None:
        ranks = job.conditions.world_size if name == "pipeline" else 1
        rendezvous = os.path.join(tempfile.mkdtemp(dir=job.folder), "store") if name == "pipeline" else ""
        with contextlib.ExitStack() as stack:
            try:
                parent = self._version(overlay, self._package_of(job))
                processes = [self._track(stack, parent.fork()) for _ in range(ranks)]
            except WorkerError as error:
                return Outcome([Check(name, "failed", f"no worker could be started: {error}", "worker")])
            except WorkerLost as error:
                return Outcome([Check("crash", "failed", f"the process that starts workers {error}", "worker")])
            for rank, process in enumerate(processes):
                process.send("jobs:perform", name, replace(job, rank=rank, rendezvous=rendezvous))
            return self._collect(name, processes)

    def _track(self, stack: contextlib.ExitStack, process: Process) -> Process:
        self._running.add(process)
        stack.callback(self._running.discard, process)
        stack.callback(process.close)
        if self._interrupted:
            process.kill()
        return process

    def _collect(self, name: str, processes: Sequence[Process]) -> Outcome | None:
        deadline = time.monotonic() + self.options.timeout
        waiting = list(processes)
        outcomes: dict[int, Outcome] = {}
        while waiting:
            ready = wait([process.connection for process in waiting], max(0, deadline - time.monotonic()))
            if not ready and any(outcome.failure for outcome in outcomes.values()):
                break
            if not ready:
                for process in waiting:
                    process.request_stack()
                time.sleep(_STACK_SECONDS)
                return self._lost(name, "timeout", f"was ended after {self.options.timeout:g} s", waiting)
            process = next(process for process in waiting if process.connection in ready)
            waiting.remove(process)
            try:
                outcome = process.receive()
            except (WorkerError, WorkerLost) as error:
                return self._lost(name, "crash", str(error), [process])
            if outcome is None:
                return None
            outcomes[processes.index(process)] = outcome
            if outcome.failure:  # the other ranks may be waiting for this one
                deadline = min(deadline, time.monotonic() + _STRAGGLER_SECONDS)
        return _merge_ranks([outcomes[rank] for rank in sorted(outcomes)])

    def _lost(self, job: str, check: str, what: str, processes: Sequence[Process]) -> Outcome:
        stacks = "".join(process.log_tail().rpartition("(most recent call first)")[2] for process in processes)
        frames = re.findall(r'File "(.+)", line (\d+) in (\S+)', stacks)
        places = (
            Place(os.path.realpath(file), int(row), function, "") for file, row, function in frames if file[0] == "/"
        )
        place = next((place for place in places if self.project.owns(place.file)), None)
        return Outcome([Check(check, "failed", f"the worker for `{job}` {what}", "worker", place=place)])

    def _package_of(self, job: Job) -> str:
        file = job.target.file
        name = import_location(file, self.project.root)[1] if os.path.isfile(file) else ""
        return name.partition(".")[0] if "." in name else ""

    def _version(self, overlay: Overlay, package: str) -> Process:
        """A process with the overlay in place, which has imported `package` if it can be forked after that."""
        key = (_digest(overlay), package)
        with self._lock:
            if self._torch and self._torch.is_lost() and not self._interrupted:
                self._start()
            if key not in self._versions or self._versions[key].is_lost():
                substitutes = self._write(overlay)
                try:
                    self._versions[key] = self._enter(substitutes, [package] if package else [])
                except (WorkerError, WorkerLost):
                    self._versions[key] = self._enter(substitutes, [])
            return self._versions[key]

    def _enter(self, substitutes: Mapping[str, str], packages: Sequence[str]) -> Process:
        assert self._torch
        process = self._torch.fork()
        self._running.add(process)
        try:
            timeout = self.options.timeout if packages else _STARTUP_SECONDS
            process.call("startup:enter_project", self.project, substitutes, packages, timeout=timeout)
            if packages and self.device != "cpu":
                self._probe(process, "startup:open_device", self.device)
        except BaseException:
            process.close()
            raise
        finally:
            self._running.discard(process)
        return process

    def _write(self, overlay: Overlay) -> dict[str, str]:
        substitutes = {}
        for file, content in overlay.items():
            copy = self.scratch / hashlib.sha256(content).hexdigest()
            if not copy.exists():
                copy.write_bytes(content)
            substitutes[file] = str(copy)
        return substitutes


def _digest(overlay: Overlay) -> str:
    return repr(sorted((file, len(content), hash(content)) for file, content in overlay.items()))


def _merge_ranks(outcomes: Sequence[Outcome]) -> Outcome:
    """The outcome of the rank that failed earliest, with the largest differences of any."""
    merged = min(outcomes, key=lambda outcome: outcome.checks.index(outcome.failure) if outcome.failure else math.inf)
    for index, check in enumerate(merged.checks):
        peers = [peer for outcome in outcomes for peer in outcome.checks if peer.name == check.name]
        if check.max_abs is not None:
            max_abs, max_rel = max(peer.max_abs or 0 for peer in peers), max(peer.max_rel or 0 for peer in peers)
            merged.checks[index] = replace(check, max_abs=max_abs, max_rel=max_rel)
    return merged
