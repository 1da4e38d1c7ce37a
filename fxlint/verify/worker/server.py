"""A worker's request loop. A worker forks on request, so that imports are paid for once."""

import ctypes
import faulthandler
import importlib
import os
import pickle
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import Any

from fxlint.verify.protocol import PICKLE_PROTOCOL

_PR_SET_PDEATHSIG = 1


def serve(descriptor: int) -> None:
    """Answer each request `(operation, arguments)` with `(succeeded, value)` until fxlint hangs up."""
    connection = Connection(descriptor)
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    while True:
        try:
            operation, arguments = pickle.loads(connection.recv_bytes())
        except (EOFError, OSError):
            os._exit(0)
        if operation == "fork":
            child_end = recv_handle(connection)
            if (pid := os.fork()) == 0:
                connection.close()
                connection = Connection(child_end)
                _detach(*arguments)
                continue
            os.close(child_end)
            reply: tuple[bool, Any] = (True, pid)
        else:
            reply = _perform(operation, arguments)
        connection.send_bytes(pickle.dumps(reply, PICKLE_PROTOCOL))


def _perform(operation: str, arguments: tuple[Any, ...]) -> tuple[bool, Any]:
    module, _, function = operation.partition(":")
    try:
        return True, getattr(importlib.import_module(f"fxlint.verify.worker.{module}"), function)(*arguments)
    except BaseException as error:  # the user's code may call sys.exit
        traceback.print_exc()
        return False, f"{type(error).__name__}: {error}"


def _detach(log: str) -> None:
    """Lead a process group, so that whatever the model starts can be ended with it."""
    os.setsid()
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def reap(pid: int) -> int:
    """The exit code of a child that has ended, negative for a signal."""
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
