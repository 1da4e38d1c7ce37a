"""Finds the Python files below a folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fxlint.errors import UsageError
from fxlint.source.gitignore import GitIgnore

if TYPE_CHECKING:
    from fxlint.config import Settings

TOOL_FOLDERS = frozenset(
    {
        *(".bzr", ".git", ".git-rewrite", ".hg", ".svn", ".sl"),
        *(".direnv", ".eggs", ".nox", ".pixi", ".pyenv", ".tox", ".venv", "venv"),
        *("__pypackages__", "site-packages", "dist-packages", "node_modules"),
        *(".fxlint_cache", ".mypy_cache", ".pytest_cache", ".pytype", ".ruff_cache", "__pycache__"),
        *(".ipynb_checkpoints", ".pants.d", ".vscode", "_build", "buck-out"),
    }
)
"""Folders that tools fill, and that hold none of a project's own source."""

_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})

Filter = Callable[[str, bool], bool]
"""Whether to keep a path, given whether it is a folder."""


def discover(paths: Sequence[Path], settings: "Settings") -> list[Path]:
    """The files to check, absolute and in order. Raises UsageError for a path that does not exist.

    A folder that cannot be listed is returned as if it were a file, so that reading it reports why.
    """

    def filter_in(folder: str) -> Filter:
        nearest = settings.nearest(Path(folder))
        return lambda path, is_folder: (is_folder or nearest.include.match(path)) and not nearest.exclude.match(path)

    found: list[str] = []
    for given in paths:
        path = Path(os.path.abspath(given))
        try:
            os.lstat(path)
        except OSError as error:
            raise UsageError(f"{given}: {error.strerror}.") from None
        nearest = settings.for_file(path)
        if nearest.force_exclude and nearest.excludes(path):
            continue
        if os.path.isdir(path):
            found += _walk(str(path), filter_in, settings.nearest(path).respect_gitignore)
        else:
            found.append(str(path))
    return _once_each(found)


def project_files(root: Path) -> list[Path]:
    """The project's own `.py` files, in order."""
    return [Path(path) for path in project_file_names(root)]


def project_file_names(root: Path) -> list[str]:
    def keeps(path: str, is_folder: bool) -> bool:
        return os.path.basename(path) not in TOOL_FOLDERS if is_folder else path.endswith(".py")

    return sorted(path for path in _walk(str(root), lambda folder: keeps, True) if path.endswith(".py"))


def _walk(top: str, filter_in: Callable[[str], Filter], respect_gitignore: bool) -> Iterator[str]:
    """Links to folders are not followed, so they cannot form a loop."""
    pending = [(top, GitIgnore.above(top) if respect_gitignore else GitIgnore())]
    while pending:
        folder, gitignore = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            yield folder
            continue
        if folder != top and not _ENVIRONMENT_MARKERS.isdisjoint(entries):
            continue
        if respect_gitignore and ".gitignore" in entries:
            gitignore = gitignore.extended(folder)
        keeps = filter_in(folder)
        for entry in entries.values():
            is_folder = entry.is_dir(follow_symlinks=False)
            if not keeps(entry.path, is_folder) or gitignore.ignores(entry.path, is_folder):
                continue
            if is_folder:
                pending.append((entry.path, gitignore))
            elif not (entry.is_symlink() and os.path.isdir(entry.path)):
                yield entry.path


def _once_each(paths: list[str]) -> list[Path]:
    """One name for each file, its own if that is among them, so that no file is fixed twice."""
    real_folders = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, paths))}
    by_target: dict[str, str] = {}
    for path in sorted(paths):
        folder, name = os.path.split(path)
        target = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folders[folder], name)
        if target not in by_target or target == path:
            by_target[target] = path
    return [Path(path) for path in sorted(by_target.values())]


def is_test_file(path: Path, root: Path) -> bool:
    folders = path.relative_to(root).parts[:-1] if path.is_relative_to(root) else ()
    return path.stem.startswith("test_") or path.stem.endswith("_test") or not {"test", "tests"}.isdisjoint(folders)
