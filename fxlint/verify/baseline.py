"""The older version of the code that `--against` names, as an overlay on the working tree."""

import filecmp
import os
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from fxlint.errors import UsageError
from fxlint.source.discovery import TOOL_FOLDERS

_LARGEST_FILE = 64 << 20
_REGULAR_FILE_MODES = ("100644", "100755")


@dataclass(frozen=True)
class Baseline:
    overlay: dict[str, bytes]
    added: frozenset[str] = frozenset()
    """The files of interest that the older version lacks. They stay visible to it, as they may hold factories."""


def read_baseline(against: str, root: Path, files: Collection[str]) -> Baseline:
    """`files` are those under verification, by real path. Raises UsageError."""
    if os.path.isdir(against):
        return _from_folder(os.path.realpath(against), os.path.realpath(root), files)
    return _from_git(against, root, files)


def _from_folder(folder: str, root: str, files: Collection[str]) -> Baseline:
    inside = os.path.join(folder, "")
    ancestors = sorted({str(parent) for file in files for parent in Path(file).parents}, key=len)

    def counterpart(file: str, anchor: str) -> str | None:
        is_below = file.startswith(os.path.join(anchor, "")) and anchor != folder
        old = os.path.join(folder, os.path.relpath(file, anchor))
        return old if is_below and not file.startswith(inside) and os.path.isfile(old) else None

    # The paths may be relative to the working folder, to the project or to a folder among PATHS.
    anchor = max(
        (os.path.realpath(os.getcwd()), root, *ancestors),
        key=lambda anchor: sum(1 for file in files if counterpart(file, anchor)),
    )
    added = frozenset(file for file in files if not counterpart(file, anchor))
    if files and len(added) == len(files):
        raise UsageError(f"`--against`: {folder} has none of the files to verify, under the same relative paths.")
    overlay = {}
    for old in _files_below(folder, skip=anchor):
        new = os.path.realpath(os.path.join(anchor, os.path.relpath(old, folder)))
        if os.path.getsize(old) <= _LARGEST_FILE and not (os.path.isfile(new) and filecmp.cmp(old, new, False)):
            overlay[new] = Path(old).read_bytes()
    return Baseline(overlay, added)


def _files_below(top: str, skip: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [n for n in subfolders if n not in TOOL_FOLDERS and os.path.join(folder, n) != skip]
        paths = (os.path.join(folder, name) for name in names)
        yield from (path for path in paths if os.path.isfile(path) and os.access(path, os.R_OK))


def _from_git(revision: str, root: Path, files: Collection[str]) -> Baseline:
    """Uses plumbing only: `git diff` and `git status` write to the index."""
    try:
        top = os.path.realpath(os.fsdecode(_git(root, "rev-parse", "--show-toplevel")).rstrip("\n"))
        tree = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}").decode().strip()
    except (OSError, subprocess.CalledProcessError):
        raise UsageError(f"`--against`: `{revision}` is neither a folder nor a git revision of {root}.") from None
    try:
        sizes = {}
        for entry in _entries(_git(top, "ls-tree", "-r", "-l", "-z", tree)):
            details, _, name = entry.partition("\t")
            mode, _, _, size = details.split()
            if mode in _REGULAR_FILE_MODES:
                sizes[name] = int(size)
        overlay = {}
        for name in _entries(_git(top, "diff-index", "--name-only", "--no-renames", "-z", tree, "--")):
            if name in sizes and sizes[name] <= _LARGEST_FILE:
                content, file = _git(top, "cat-file", "--filters", f"{tree}:{name}"), Path(top, name)
                if not file.is_file() or file.read_bytes() != content:
                    overlay[os.path.realpath(file)] = content
    except subprocess.CalledProcessError as error:
        raise UsageError(f"`--against`: git failed: {os.fsdecode(error.stderr).strip()}") from None
    return Baseline(overlay, frozenset(file for file in files if os.path.relpath(file, top) not in sizes))


def _git(folder: str | Path, *arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True).stdout


def _entries(listing: bytes) -> list[str]:
    return [os.fsdecode(entry) for entry in listing.split(b"\0") if entry]
