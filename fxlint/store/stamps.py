"""Tells from a file's content or status whether it has changed."""

import os
import time
from hashlib import blake2b
from pathlib import Path

_SECOND = 10**9
_CLOCK_TICK = _SECOND // 50


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


def stamp(path: str | Path) -> str:
    """Differs after any write, even one that restores the size and the time of modification."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def is_older_than(path: str | Path, moment_ns: int) -> bool:
    """Whether the file has surely not changed since that moment, allowing for the file system's coarse clock."""
    try:
        statuses = os.stat(path), os.lstat(path)
    except OSError:
        return False
    now = time.time_ns()
    # Windows has no time of last change, and an archive can leave a time of modification in the future.
    changed = max(max(status.st_ctime_ns, status.st_mtime_ns if status.st_mtime_ns < now else 0) for status in statuses)
    return changed + (_CLOCK_TICK if changed % _SECOND else 2 * _SECOND) < moment_ns
