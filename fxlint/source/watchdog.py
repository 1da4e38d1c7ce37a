"""Stops a thread that takes too much time or memory. It is the last resort behind `fxlint.budget`."""

import os
import sys
import threading
import time

from fxlint.source.errors import LimitError

MAX_CPU_SECONDS = 300
MAX_MEMORY_GROWTH = 2**30
_POLL_SECONDS = 0.1


class _Stop(BaseException):
    """Not an Exception, so that the handlers for internal errors let it through."""


def wait_within_caps(thread: threading.Thread) -> LimitError | None:
    """Wait for the thread to end. If it had to be stopped, return why."""
    thread.join(_POLL_SECONDS)
    if not thread.is_alive():
        return None
    started, memory = time.process_time(), _resident_bytes()
    excess = None
    while thread.is_alive():
        if time.process_time() - started > MAX_CPU_SECONDS:
            excess = f"{MAX_CPU_SECONDS} seconds"
        elif _resident_bytes() - memory > MAX_MEMORY_GROWTH:
            excess = f"{MAX_MEMORY_GROWTH / 2**30:g} GiB of memory"
        if excess:
            _interrupt(thread)
        thread.join(_POLL_SECONDS)
    return LimitError(f"Not checked: the analysis took more than {excess}") if excess else None


def _interrupt(thread: threading.Thread) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Stop))


def _resident_bytes() -> int:
    if sys.platform == "win32":
        return 0
    try:
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        import resource

        # Only the peak is known here. macOS counts it in bytes, and others in kilobytes.
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
