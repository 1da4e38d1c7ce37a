"""Keeps recordings from other users and out of git, since they hold real inputs."""

import os
from contextlib import suppress
from pathlib import Path

from fxlint.writing import write_together

_IGNORE_FILE = ".gitignore"


def prepare_private_folder(folder: Path, pattern: str) -> None:
    """Make a folder ready for the files that the glob `pattern` names, and close off those that it holds.

    In a folder that the user keeps other things in, those stay as they are. Raises OSError or WriteError.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    stored, ignore_file = list(folder.glob(pattern)), folder / _IGNORE_FILE
    is_own = set(os.listdir(folder)) <= {_IGNORE_FILE, *(path.name for path in stored)}
    old = {ignore_file: ignore_file.read_bytes()} if ignore_file.is_file() else {}
    lines = old.get(ignore_file, b"")
    if {b"*", f"/{pattern}".encode()}.isdisjoint(lines.splitlines()):
        if ignore_file.is_symlink():
            raise OSError(0, f"its {_IGNORE_FILE} is a link, which git does not read")
        # It goes first, so that a line such as `!Ranker-*.zip` still shares a file.
        rule = "*" if is_own else f"/{pattern}" if old else f"/{pattern}\n/{_IGNORE_FILE}"
        write_together({ignore_file: f"{rule}\n".encode() + lines}, old, private=is_own)
    for path in [folder, *stored] if is_own else stored:
        with suppress(OSError):  # It may be another user's, or lie on a disk without modes.
            if not path.is_symlink() and (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o700)
