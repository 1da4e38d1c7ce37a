"""A process that answers questions about files, and keeps its store from one pass of `--fix` to the next."""

from __future__ import annotations

import os
import signal
import sys
import time
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread
from typing import Any

from fxlint.engine import problems
from fxlint.engine.cache import open_files
from fxlint.engine.memory import Room, patient_collector
from fxlint.engine.questions import Outcome, Question, Task, ask
from fxlint.errors import UsageError
from fxlint.source.errors import LimitError
from fxlint.source.files import Files, Overlay
from fxlint.source.limits import on_deep_stack

MAX_CPU_SECONDS = 300
"""For one file. Like the next, it is the last resort behind `fxlint.budget`."""
MAX_MEMORY_BYTES = 2 * 2**30
_OUT_OF_TIME, _OUT_OF_MEMORY = 70, 71
_POLL_SECONDS = 0.2
_FORKS = sys.platform == "linux"


class Worker:
    """The parent's end. Raises OSError where no process can be started."""

    def __init__(self, files: Files, cache_dir: Path | None, overlay: Overlay) -> None:
        context: Any = get_context("fork" if _FORKS else "spawn")
        self.connection, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end, files if _FORKS else cache_dir), daemon=True)
        self._process.start()
        other_end.close()
        self.is_alive = True
        self._task: Task | None = None
        if not _FORKS:
            self.replace(overlay)

    def replace(self, overlay: Overlay) -> None:
        self._send(dict(overlay))

    def ask(self, question: Question, task: Task, *args: object) -> None:
        self._task = task
        self._send((question, task, *args))

    def outcome(self) -> Outcome:
        """The answer to the last question, or a finding that says how the worker ended. Raises UsageError."""
        assert self._task
        found = self._receive()
        if isinstance(found, UsageError):
            raise found
        if isinstance(found, Outcome):
            return found
        self._process.join()
        excess = {
            _OUT_OF_TIME: f"{MAX_CPU_SECONDS} seconds",
            _OUT_OF_MEMORY: f"{MAX_MEMORY_BYTES / 2**30:g} GiB of memory",
        }
        if limit := excess.get(self._process.exitcode):
            return Outcome(
                (problems.refusal(self._task.path, LimitError(f"Not checked: the analysis took more than {limit}")),)
            )
        return Outcome(
            (problems.crash(self._task.path, [("", "the death of its process, perhaps for lack of memory")]),)
        )

    def save(self) -> None:
        self._send(None)
        self._receive()

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()

    def _send(self, message: object) -> None:
        try:
            self.connection.send(message)
        except OSError:
            self.is_alive = False

    def _receive(self) -> object:
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            self.is_alive = False
            return None


class _Watch:
    """Ends the process when its parent has ended, or when a file takes too much."""

    def __init__(self) -> None:
        self.started = time.process_time()
        self._memory_before = _peak_bytes()

    def run(self) -> None:
        parent = parent_process()
        while parent and parent.is_alive():
            if time.process_time() - self.started > MAX_CPU_SECONDS:
                os._exit(_OUT_OF_TIME)
            if _peak_bytes() - self._memory_before > MAX_MEMORY_BYTES:
                os._exit(_OUT_OF_MEMORY)
            parent.join(_POLL_SECONDS)
        os._exit(1)


def _serve(connection: Connection, start: Files | Path | None) -> None:
    def serve() -> None:
        files = start if isinstance(start, Files) else open_files(start)
        room = Room(files)
        while True:
            message = connection.recv()
            watch.started = time.process_time()
            if message is None:
                files.save()
                connection.send(None)
            elif isinstance(message, dict):
                files.replace(message)
            else:
                try:
                    connection.send(ask(files, room, *message))
                except UsageError as error:
                    connection.send(error)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    watch = _Watch()
    Thread(target=watch.run, daemon=True).start()
    with patient_collector():
        try:
            on_deep_stack(serve)
        except (EOFError, BrokenPipeError):
            os._exit(1)


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
