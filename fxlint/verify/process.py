"""fxlint's handle on one worker process."""

import contextlib
import itertools
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from fxlint.verify.protocol import PICKLE_PROTOCOL, Place, Project

BOOTSTRAP = Path(__file__).parent / "worker" / "bootstrap.py"

KILLED = "was killed, which is what the system does when it is out of memory"

_ENVIRONMENT = {
    # Workers are forks, and a process that has started threads or CUDA cannot be forked.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
}
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "NCCL_SOCKET_IFNAME": "lo"}
STACK_SECONDS = 0.3
"""The time that a process is given to write where it is."""
_LOG_TAIL_BYTES = 1 << 15
_numbers = itertools.count()


class WorkerError(Exception):
    """A request that raised in the worker."""


class WorkerLost(Exception):
    """A worker that ended, or was ended, before it answered."""


class Process:
    """Leads a process group of its own. Requests are answered one at a time."""

    def __init__(
        self, connection: Connection, pid: int, log: Path, parent: "Process | subprocess.Popen[bytes]"
    ) -> None:
        self.connection = connection
        self._pid = pid
        self._log = log
        self._parent = parent
        self._lock = threading.Lock()
        self._ending = threading.Lock()
        self._exit_code: int | None = None

    @staticmethod
    def start(python: Path, scratch: Path, environment: Mapping[str, str]) -> "Process":
        ours, theirs = socket.socketpair()
        log = scratch / f"worker-{next(_numbers)}.log"
        with theirs, log.open("ab") as output:
            child = subprocess.Popen(
                [python, BOOTSTRAP, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**environment, **_ENVIRONMENT},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return Process(Connection(ours.detach()), child.pid, log, child)

    def fork(self) -> "Process":
        ours, theirs = socket.socketpair()
        log = self._log.with_name(f"worker-{next(_numbers)}.log")
        with self._lock, theirs, ours:
            self.send("fork", str(log))
            with contextlib.suppress(OSError):  # `receive` says why
                send_handle(self.connection, theirs.fileno(), self._pid)
            pid = self.receive()
            # After an interrupted request this could be that request's answer, and `kill` reads 0 or less as a group.
            if not isinstance(pid, int) or pid <= 1:
                raise WorkerLost("answered out of turn")
            return Process(Connection(ours.detach()), pid, log, self)

    def call(self, operation: str, *arguments: object, timeout: float | None = None) -> Any:
        """Run `module:function` of the worker package. Raises WorkerError or WorkerLost."""
        with self._lock:
            self.send(operation, *arguments)
            if timeout is not None and not self.connection.poll(timeout):
                self.end()
                raise WorkerLost(f"was ended after {timeout:g} s")
            return self.receive()

    def send(self, operation: str, *arguments: object) -> None:
        with contextlib.suppress(OSError):  # `receive` says why
            self.connection.send_bytes(pickle.dumps((operation, arguments), PICKLE_PROTOCOL))

    def receive(self) -> Any:
        try:
            succeeded, value = pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            raise WorkerLost(self._cause_of_death(self.end())) from None
        if not succeeded:
            raise WorkerError(value)
        return value

    def is_lost(self) -> bool:
        """For a worker with no request of the caller's open. One that is idle has nothing to say but goodbye."""
        with self._lock:
            return self._exit_code is not None or self.connection.poll()

    def request_stack(self) -> None:
        """Has the worker write where it is to its log."""
        with contextlib.suppress(OSError):
            os.kill(self._pid, signal.SIGUSR1)

    def log_tail(self) -> str:
        return tail_of(self._log)

    def kill(self) -> None:
        """Until it is reaped, the worker's id cannot pass to another process."""
        if self._exit_code is None:
            for send_signal in (os.kill, os.killpg):  # a new fork may not lead its group yet
                with contextlib.suppress(OSError):
                    send_signal(self._pid, signal.SIGKILL)

    def end(self) -> int:
        """End the worker and all that it started, and return its exit code."""
        with self._ending:
            if self._exit_code is None:
                self.kill()
                self._exit_code = self._reap()
            return self._exit_code

    def close(self) -> None:
        self.end()
        self.connection.close()

    def _reap(self) -> int:
        if isinstance(self._parent, subprocess.Popen):
            return self._parent.wait()
        try:
            return int(self._parent.call("server:reap", self._pid))
        except (WorkerError, WorkerLost):
            return -signal.SIGKILL

    def _cause_of_death(self, exit_code: int) -> str:
        if exit_code == -signal.SIGKILL:
            return KILLED
        if exit_code < 0:
            return f"crashed with signal {-exit_code} ({signal.strsignal(-exit_code)})"
        last_line = self.log_tail().strip().rpartition("\n")[2][:300]
        return f"exited with code {exit_code}" + (f" after printing: {last_line}" if last_line else "")


def tail_of(log: Path) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")
    return ""


def innermost_place(log: str, project: Project) -> Place | None:
    """The user's innermost line in the stacks that `faulthandler` has written."""
    frames = re.findall(r'File "(/.+)", line (\d+) in (\S+)', log.partition("(most recent call first)")[2])
    places = (Place(os.path.realpath(file), int(row), function, "") for file, row, function in frames)
    return next((place for place in places if project.owns(place.file)), None)
