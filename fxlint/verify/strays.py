"""Finds and ends every process that a command has started, also those in sessions of their own, like torchrun's."""

import contextlib
import os
import signal
import subprocess
import time

import psutil

from fxlint.verify.process import STACK_SECONDS

_VARIABLE = "FXLINT_COMMAND"
_ROUNDS = 50


class Family:
    """Its members are known by descent, or once their parent is gone by a variable that they have inherited."""

    def __init__(self, name: str) -> None:
        self.mark = {_VARIABLE: f"{os.getpid()}/{name}"}

    def request_stacks(self, root: int) -> None:
        """Has each watched process print where it is. All others ignore this signal."""
        for process in self._members(root):
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal.SIGURG)
        time.sleep(STACK_SECONDS)

    def end(self, root: "subprocess.Popen[bytes]") -> None:
        """With no chance to clean up, since a trainer would save its unfinished model over a good one."""
        members = self._members(root.pid if root.returncode is None else None)
        with contextlib.suppress(OSError):
            os.killpg(root.pid, signal.SIGKILL)
        root.wait()
        for _ in range(_ROUNDS):  # One may be starting another.
            if not members:
                return
            for process in members:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            time.sleep(0.02)
            members = self._members(None)

    def _members(self, root: int | None) -> set[psutil.Process]:
        environments = ((each, each.info["environ"] or {}) for each in psutil.process_iter(["environ"]))
        members = {each for each, variables in environments if variables.get(_VARIABLE) == self.mark[_VARIABLE]}
        with contextlib.suppress(psutil.Error):
            members.update(psutil.Process(root).children(recursive=True) if root else ())
        return members


def is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
