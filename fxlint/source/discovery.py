"""Finds the Python files below a folder."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from fxlint.source.gitignore import GitIgnore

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

PACKAGING_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})

Filter = Callable[[str, bool], bool]
"""Whether to keep a path, given whether it is a folder."""


def repository_of(path: Path, exists: Callable[[str], bool] = os.path.exists) -> Path:
    """The top of the git repository that holds a file, or else of its project, or else of its package."""
    for markers in ((".git",), (*PACKAGING_FILES, "fxlint.toml", ".fxlint.toml")):
        for folder in path.parents:
            if any(exists(os.path.join(folder, marker)) for marker in markers):
                return folder
    return next((folder for folder in path.parents if not exists(str(folder / "__init__.py"))), path.parent)


def project_files(root: Path) -> list[Path]:
    return [Path(path) for path in project_file_names(root)]


def project_file_names(root: Path, suffix: str = ".py") -> list[str]:
    """The project's own files, in order."""
    return _files_ending(root, (suffix,))


def member_projects(repository: Path) -> frozenset[Path]:
    """The folders of a repository that are packaged on their own, as in a monorepo."""
    found = _files_ending(repository, tuple(os.sep + name for name in PACKAGING_FILES))
    return frozenset(Path(path).parent for path in found)


def _files_ending(root: Path, endings: tuple[str, ...]) -> list[str]:
    def keeps(path: str, is_folder: bool) -> bool:
        return os.path.basename(path) not in TOOL_FOLDERS if is_folder else path.endswith(endings)

    return sorted(path for path in walk(str(root), lambda folder: keeps, True) if path.endswith(endings))


def walk(top: str, filter_in: Callable[[str], Filter], respect_gitignore: bool) -> Iterator[str]:
    """Links to folders are not followed, so they cannot form a loop."""
    pending = [(top, GitIgnore.at(top) if respect_gitignore else GitIgnore())]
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
        if respect_gitignore and folder != top and ".git" in entries:
            gitignore = GitIgnore.at(folder)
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


def is_test_file(path: Path, root: Path) -> bool:
    parts, above, stem = path.parts, root.parts, path.stem
    folders = parts[len(above) : -1] if parts[: len(above)] == above else ()
    return stem.startswith("test_") or stem.endswith("_test") or "test" in folders or "tests" in folders
