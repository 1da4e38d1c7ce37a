"""Finds the files that the settings include."""

import os
from collections.abc import Sequence
from pathlib import Path

from fxlint.config import Settings
from fxlint.errors import UsageError
from fxlint.source.discovery import Filter, walk


def discover(paths: Sequence[Path], settings: Settings) -> list[Path]:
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
            found += walk(str(path), filter_in, settings.nearest(path).respect_gitignore)
        else:
            found.append(str(path))
    return _once_each(found)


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
