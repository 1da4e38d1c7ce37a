"""Starts torch once, and forks a clean process from it for each job."""

import contextlib
import hashlib
import math
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path
from types import TracebackType
from typing import Any

from fxlint.errors import UsageError
from fxlint.signals import interrupted_once, uninterrupted
from fxlint.verify.device_choice import chosen_device, visible_from
from fxlint.verify.launch import VARIABLES
from fxlint.verify.modules import import_location
from fxlint.verify.options import VerifyOptions
from fxlint.verify.process import KILLED, ON_LOOPBACK, STACK_SECONDS, Process, WorkerError, WorkerLost, innermost_place
from fxlint.verify.protocol import Check, Job, Outcome, Project

Overlay = Mapping[str, bytes]
"""A version of the code: the content of each file, by real path, in which it differs from the working tree."""

_STARTUP_SECONDS = 600
_PROBE_SECONDS = 60
"""A fork that hangs on its first use of CUDA has to leave time for the other ways to start."""
_STRAGGLER_SECONDS = 5
_ON_RANKS = ("pipeline", "time-pipeline", "schedule")


class Workers:
    """The forks form a tree: torch, then one process for each version of each package, then jobs."""

    def __init__(self, python: Path, project: Project, options: VerifyOptions, mentions: Callable[[str], bool]) -> None:
        """`mentions` tells whether the models' code has a word, so that what it needs is imported only once."""
        if not hasattr(os, "fork"):
            raise UsageError("Verification needs a system with `fork`, such as Linux or macOS.")
        self.project = project
        self.options = options
        self.python = python
        self._with_torchrec, self._with_stages = mentions("torchrec"), mentions("pipelining")
        self._gpus = self._all_gpus = 0
        self._probe_seconds = _PROBE_SECONDS
        self._folder = tempfile.TemporaryDirectory(prefix="fxlint-verify-", ignore_cleanup_errors=True)
        self.scratch = Path(self._folder.name)
        self._versions: dict[tuple[str, str, str], Process] = {}
        self._running: set[Process] = set()
        self._lock = threading.Lock()
        self._torch: Process | None = None
        self.is_interrupted = False
        self._restore = contextlib.ExitStack()
        self.device = "cpu"
        self.device_name = "CPU"
        self.gpu_problem = ""
        """Why `auto` did not take a GPU that torch lists."""
        self._environment = {
            name: value for name, value in os.environ.items() if not options.launch or name not in VARIABLES
        }
        self._environment |= {} if options.launch else ON_LOOPBACK
        self._is_chosen = False
        self._meetings: Counter[str] = Counter()

    def __enter__(self) -> "Workers":
        # Workers and the test command lead their own groups, so they would outlive a kill or a closed terminal.
        self._restore.enter_context(interrupted_once())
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
        preloads = ("torchrec", "torch", "") if self._with_torchrec else ("torch", "")
        for preload in preloads if self.options.share_imports else ("",):
            self._probe_seconds = _PROBE_SECONDS if preload else _STARTUP_SECONDS
            started = self._start_torch(preload)
            if not self._is_chosen and self._choose_device(started):
                started.close()
                started = self._start_torch(preload)
            try:
                self.device_name = self._probe(started, "startup:open_device", self.job_device)
                return
            except (WorkerError, WorkerLost) as error:
                started.close()
                problem = str(error)
        if self.device == "cpu" or self.options.conditions.device != "auto":
            advice = "" if self.device == "cpu" else " Use `--device cpu` to run on the CPU."
            raise UsageError(f"{self.device} cannot be used: {problem}.{advice}")
        self.device, self.gpu_problem = "cpu", problem
        self._start()

    def _start_torch(self, preload: str) -> Process:
        with self._needing_torch():
            self._torch = Process.start(self.python, self.scratch, self._environment)
            if preload:
                extras = preload == "torchrec", self._with_stages
                self._torch.call("startup:import_torch", self.project, *extras, timeout=_STARTUP_SECONDS)
        return self._torch

    def _choose_device(self, torch: Process) -> bool:
        """Whether workers have to start again, with other GPUs in sight."""
        with self._needing_torch():
            gpus = self._probe(torch, "startup:count_gpus")
        conditions, launch = self.options.conditions, self.options.launch
        self.device = chosen_device(conditions.device, launch.local_size if launch else conditions.world_size, gpus)
        renumbering = visible_from(self.device, gpus, self._environment)
        self._environment |= renumbering
        self._is_chosen, self._all_gpus = True, gpus
        self._gpus = gpus - int(self.device.partition(":")[2] or 0)
        return bool(renumbering)

    @contextlib.contextmanager
    def _needing_torch(self) -> Iterator[None]:
        try:
            yield
        except (OSError, WorkerError, WorkerLost) as error:
            raise UsageError(
                f"{self.python} cannot run torch: {error}. "
                "Install fxlint's `verify` extra, or name the project's interpreter with `--python`."
            ) from None

    @property
    def job_device(self) -> str:
        """`device`, as a worker names it."""
        return self.device.partition(":")[0]

    def has_gpus_for(self, ranks: int) -> bool:
        launch = self.options.launch
        return self._gpus >= (launch.local_size if launch and launch.world_size == ranks else ranks)

    @property
    def visible_gpus(self) -> dict[str, str]:
        """The variable by which a command of the user's sees only the device that was asked for."""
        wanted = self.options.conditions.device
        return {"CUDA_VISIBLE_DEVICES": ""} if wanted == "cpu" else visible_from(wanted, self._all_gpus, os.environ)

    def _probe(self, parent: Process, operation: str, *arguments: object) -> Any:
        with contextlib.closing(parent.fork()) as process:
            return process.call(operation, *arguments, timeout=self._probe_seconds)

    def call(self, operation: str, *arguments: object) -> Any:
        """Run a function of the worker package, with none of the project imported. Raises UsageError."""
        assert self._torch
        try:
            with contextlib.ExitStack() as stack:
                return self._track(stack, self._torch.fork()).call(operation, *arguments)
        except (WorkerError, WorkerLost) as error:
            raise UsageError(f"The worker for `{operation.partition(':')[2]}` failed: {error}.") from None

    def interrupt(self) -> None:
        """Make the jobs that other threads wait for, and any that they start, end at once."""
        self.is_interrupted = True
        for process in list(self._running):
            process.kill()

    def release_versions(self, keep: Overlay) -> None:
        """Call while no job runs."""
        for key in [key for key in self._versions if key[0] != _digest(keep)]:
            self._versions.pop(key).close()

    def _stop(self) -> None:
        with self._restore, uninterrupted():
            self.interrupt()
            for process in (*self._versions.values(), self._torch):
                if process:
                    process.close()
            self._folder.cleanup()

    def run(self, name: str, job: Job, overlay: Overlay) -> Outcome | None:
        """The outcome of a job, or of all its ranks together. None for a class that is not a model."""
        outcome = self._attempt(name, job, overlay)
        was_killed = (
            outcome and outcome.failure and outcome.failure.fault == "worker" and KILLED in outcome.failure.detail
        )
        # Another process may have used up the memory, and a fix should not be blamed for that.
        return (
            self._attempt(name, job, overlay)
            if was_killed and not (self.is_interrupted or self.options.launch)
            else outcome
        )

    def _attempt(self, name: str, job: Job, overlay: Overlay) -> Outcome | None:
        launch, ranks, rendezvous = self.options.launch, [0], ""
        if name in _ON_RANKS and launch and launch.world_size != job.conditions.world_size:
            launch = None  # Each machine then runs all the stages.
        if name in _ON_RANKS and launch:
            meeting = f"{os.path.basename(job.recipe.file)}:{job.recipe.name}:{job.is_original}"
            self._meetings[meeting] += 1
            ranks, rendezvous = [launch.rank], f"fxlint/{meeting}/{self._meetings[meeting]}"
        elif name in _ON_RANKS:
            ranks = list(range(job.conditions.world_size))
            rendezvous = os.path.join(tempfile.mkdtemp(dir=job.folder), "store")
        with contextlib.ExitStack() as stack:
            try:
                parent = self._version(overlay, self._package_of(job), job.conditions.device)
                processes = [self._track(stack, parent.fork()) for _ in ranks]
            except WorkerError as error:
                return Outcome([Check(name, "failed", f"no worker could be started: {error}", "worker")])
            except WorkerLost as error:
                return Outcome([Check("crash", "failed", f"the process that starts workers {error}", "worker")])
            for rank, process in zip(ranks, processes, strict=True):
                process.send("jobs:perform", name, replace(job, rank=rank, rendezvous=rendezvous, launch=launch))
            return self._collect(name, processes)

    def _track(self, stack: contextlib.ExitStack, process: Process) -> Process:
        self._running.add(process)
        stack.callback(self._running.discard, process)
        stack.callback(process.close)
        if self.is_interrupted:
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
                time.sleep(STACK_SECONDS)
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
                is_blocking = name == "schedule" and outcome.failure.fault == "error"
                deadline = min(deadline, time.monotonic() + (0 if is_blocking else _STRAGGLER_SECONDS))
        return _merge_ranks([outcomes[rank] for rank in sorted(outcomes)])

    def _lost(self, job: str, check: str, what: str, processes: Sequence[Process]) -> Outcome:
        place = innermost_place("".join(process.log_tail() for process in processes), self.project)
        return Outcome([Check(check, "failed", f"the worker for `{job}` {what}", "worker", place=place)])

    def _package_of(self, job: Job) -> str:
        file = job.recipe.file
        name = import_location(file, self.project.root)[1] if os.path.isfile(file) else ""
        return name.partition(".")[0] if "." in name and self.options.share_imports else ""

    def _version(self, overlay: Overlay, package: str, device: str) -> Process:
        """A process with the overlay in place, which has imported `package` if it can be forked after that."""
        key = (_digest(overlay), package, device)
        with self._lock:
            if self._torch and self._torch.is_lost() and not self.is_interrupted:
                self._start()
            if key not in self._versions or self._versions[key].is_lost():
                substitutes = self.substitutes(overlay)
                try:
                    self._versions[key] = self._enter(substitutes, [package] if package else [], device)
                except (WorkerError, WorkerLost):
                    self._versions[key] = self._enter(substitutes, [], device)
            return self._versions[key]

    def _enter(self, substitutes: Mapping[str, str], packages: Sequence[str], device: str) -> Process:
        assert self._torch
        process = self._torch.fork()
        self._running.add(process)
        try:
            timeout = self.options.timeout if packages else _STARTUP_SECONDS
            process.call("startup:enter_project", self.project, substitutes, packages, device, timeout=timeout)
            if packages and device != "cpu":
                self._probe(process, "startup:open_device", device)
        except BaseException:
            process.close()
            raise
        finally:
            self._running.discard(process)
        return process

    def substitutes(self, overlay: Overlay) -> dict[str, str]:
        """For each file of an overlay, one that has its content."""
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
