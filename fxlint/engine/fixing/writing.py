"""Replaces files so that each is always either old or new, and a group of them changes as a whole."""

import errno
import os
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fxlint.engine.fixing.apply import linked_files
from fxlint.engine.fixing.rewrite import Rewrite


class WriteError(Exception):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path
        self.held_back: list[Path] = []
        """The other files of its group."""


def write_rewrite(rewrite: Rewrite) -> tuple[set[Path], list[WriteError]]:
    """The files that now hold their new content, and why each other group does not."""
    edited = [finding.fix.paths for _, finding in rewrite.applied if finding.fix]
    groups = linked_files([*rewrite.links, *edited, *({path} for path in rewrite.after)])
    written: set[Path] = set()
    errors = []
    for group in groups:
        after = {path: rewrite.after[path] for path in sorted(group) if path in rewrite.after}
        try:
            write_together(after, rewrite.before)
            written.update(after)
        except WriteError as error:
            error.held_back = [path for path in after if path != error.path]
            errors.append(error)
    return written, errors


def write_together(after: Mapping[Path, bytes], before: Mapping[Path, bytes]) -> None:
    """Write all the files or none. Each must still hold what `before` says, if it says. Raises WriteError."""
    targets = {path: Path(os.path.realpath(path)) for path in after}
    with _locked({target.parent for target in targets.values()}), _uninterrupted(), ExitStack() as cleanup:
        path = Path()
        replaced: list[Path] = []
        try:
            staged, spares = {}, {}
            for path, target in targets.items():
                staged[path] = _stage(target, after[path], cleanup)
                if len(after) > 1 and path in before:
                    # Going back must not need space that a full disk no longer has.
                    spares[path] = _stage(target, before[path], cleanup)
            for path, target in targets.items():
                if path in before and target.read_bytes() not in (before[path], after[path]):
                    raise WriteError(path, "it changed after it was read")
            for path, target in targets.items():
                os.replace(staged[path], target)
                replaced.append(path)
        except OSError as error:
            for done in replaced:
                with suppress(OSError, KeyError):
                    os.replace(spares[done], targets[done])
            raise WriteError(path, error.strerror or str(error)) from None


def _stage(target: Path, data: bytes, cleanup: ExitStack) -> Path:
    """A new file beside the target, with its mode, owner and attributes."""
    status = target.stat() if target.exists() else None
    # A rename needs no permission on the file, and root has every permission, so look at the mode too.
    if status and not (status.st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")
    descriptor, name = tempfile.mkstemp(prefix=".fxlint-", suffix=".tmp", dir=target.parent)
    staged = Path(name)
    cleanup.callback(staged.unlink, missing_ok=True)
    with open(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)
    if status is None:
        staged.chmod(0o644)
        return staged
    if sys.platform != "win32":
        for owner in (status.st_uid, -1):
            with suppress(OSError):
                os.chown(staged, owner, status.st_gid)
    shutil.copystat(target, staged)
    os.utime(staged)
    return staged


@contextmanager
def _locked(folders: Iterable[Path]) -> Iterator[None]:
    """Keep other runs from writing between this one's comparison and its rename. Locking folders leaves no litter."""
    with ExitStack() as held:
        if sys.platform != "win32":
            import fcntl

            for folder in sorted(folders):
                with suppress(OSError):  # Some network file systems cannot lock.
                    descriptor = os.open(folder, os.O_RDONLY)
                    held.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C and polite kills until the files agree with each other again."""
    received: list[int] = []

    def deliver() -> None:
        if received:
            signal.raise_signal(received[0])

    with ExitStack() as restore:
        restore.callback(deliver)
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            with suppress(AttributeError, ValueError):  # No such signal here, or not the main thread.
                number = getattr(signal, name)
                previous = signal.signal(number, lambda number, frame: received.append(number))
                restore.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield
