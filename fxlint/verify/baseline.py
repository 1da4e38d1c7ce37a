"""The older version of the code that `--against` names, as an overlay on the working tree."""

import filecmp
import functools
import os
import subprocess
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fxlint.errors import UsageError
from fxlint.source.discovery import TOOL_FOLDERS
from fxlint.verify.renames import predecessors

_LARGEST_FILE = 64 << 20
_REGULAR_FILE_MODES = ("100644", "100755")
_SUBMODULE_MODE = "160000"
_OF_ONE_REPOSITORY = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
"""A hook sets these, and they do not hold in a submodule."""


@dataclass(frozen=True)
class Baseline:
    overlay: dict[str, bytes]
    added: frozenset[str] = frozenset()
    """The files of interest that the older version lacks. They stay visible to it, as they may hold factories."""


def read_baseline(against: str, root: Path, files: Collection[str]) -> Baseline:
    """`files` are those under verification, by real path. Raises UsageError."""
    if os.path.isdir(against):
        found = _from_folder(os.path.realpath(against), os.path.realpath(root), files)
    else:
        found = _from_git(against, root, files)
    moved = {file: found.overlay[old] for file, old in predecessors(found.added, found.overlay).items()}
    if os.path.isdir(against) and files and len(found.added) == len(files) and not moved:
        raise UsageError(f"`--against`: {against} has none of the files to verify, under the same relative paths.")
    return Baseline(found.overlay | moved, found.added.difference(moved))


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
        top = os.path.realpath(os.fsdecode(_git(root, os.environ, "rev-parse", "--show-toplevel")).rstrip("\n"))
        tree = _git(top, os.environ, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    except (OSError, subprocess.CalledProcessError) as error:
        problem = f"`{revision}` is neither a folder nor a git revision that can be read in {root}"
        raise UsageError(f"`--against`: {problem}. git says: {_words_of(error)}") from None
    overlay: dict[str, bytes] = {}
    try:
        known = _read_tree(top, tree.decode().strip(), os.environ, overlay)
    except subprocess.CalledProcessError as error:
        raise UsageError(f"`--against`: git failed: {_words_of(error)}") from None
    return Baseline(overlay, frozenset(files).difference(known))


def _read_tree(top: str, tree: str, environment: Mapping[str, str], overlay: dict[str, bytes]) -> set[str]:
    """Adds to `overlay` what differs from the working tree, and returns all the files of a tree or commit."""
    git = functools.partial(_git, top, environment)
    sizes, known = {}, set()
    for entry in _entries(git("ls-tree", "-r", "-l", "-z", tree)):
        details, _, name = entry.partition("\t")
        mode, _, commit, size = details.split()
        if mode in _REGULAR_FILE_MODES:
            sizes[name] = int(size)
        elif mode == _SUBMODULE_MODE:
            known |= _read_submodule(os.path.join(top, name), commit, overlay)
    for name in _entries(git("diff-index", "--name-only", "--no-renames", "-z", tree, "--")):
        if name in sizes and sizes[name] <= _LARGEST_FILE:
            content, file = git("cat-file", "--filters", f"{tree}:{name}"), Path(top, name)
            if not file.is_file() or file.read_bytes() != content:
                overlay[os.path.realpath(file)] = content
    return known | {os.path.join(top, name) for name in sizes}


def _read_submodule(folder: str, commit: str, overlay: dict[str, bytes]) -> set[str]:
    if not (os.path.isdir(folder) and os.listdir(folder)):  # Neither version can import what is not checked out.
        return set()
    environment = {name: value for name, value in os.environ.items() if name not in _OF_ONE_REPOSITORY}
    try:
        return _read_tree(folder, commit, environment, overlay)
    except subprocess.CalledProcessError as error:
        problem = f"the revision has the submodule {folder} at {commit[:12]}, which git cannot read there"
        raise UsageError(f"`--against`: {problem}. Fetch it, or name a folder. git says: {_words_of(error)}") from None


def _git(folder: str | Path, environment: Mapping[str, str], *arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=folder, env=environment, capture_output=True, check=True).stdout


def _words_of(error: OSError | subprocess.CalledProcessError) -> str:
    return str(error) if isinstance(error, OSError) else " ".join(os.fsdecode(error.stderr).split())


def _entries(listing: bytes) -> list[str]:
    return [os.fsdecode(entry) for entry in listing.split(b"\0") if entry]
