"""The one writer of the user's files. It replaces them so that each is always old or new, and a group changes whole."""

import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fxlint.signals import uninterrupted


class WriteError(Exception):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path
        self.held_back: list[Path] = []
        """The other files of its group."""


def write_together(after: Mapping[Path, bytes], before: Mapping[Path, bytes], *, private: bool = False) -> None:
    """Write all the files or none. Each must still hold what `before` says, if it says. Raises WriteError.

    Only its owner may read a `private` file. Any other keeps its mode, or if it is new follows the umask.
    """
    targets = {path: Path(os.path.realpath(path)) for path in after}
    with _locked({target.parent for target in targets.values()}), uninterrupted(), ExitStack() as cleanup:
        path = Path()
        replaced: list[Path] = []
        try:
            staged, spares = {}, {}
            for path, target in targets.items():
                staged[path] = _stage(target, after[path], private, cleanup)
                if len(after) > 1 and path in before:
                    # Going back must not need space that a full disk no longer has.
                    spares[path] = _stage(target, before[path], private, cleanup)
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


def _stage(target: Path, data: bytes, private: bool, cleanup: ExitStack) -> Path:
    """A new file beside the target, with its mode, owner and attributes."""
    status = target.stat() if target.exists() else None
    # A rename needs no permission on the file, and root has every permission, so look at the mode too.
    if status and not (status.st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")
    staged = target.with_name(f".fxlint-{os.urandom(8).hex()}.tmp")
    staged.touch(0o600 if status or private else 0o666, exist_ok=False)
    cleanup.callback(staged.unlink, missing_ok=True)
    with staged.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if status is None or private:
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
