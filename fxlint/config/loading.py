"""Finds and reads the configuration file that is nearest to a folder."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from fxlint.config.keys import Layer, read_layer
from fxlint.config.settings import Settings
from fxlint.errors import UsageError

_FILE_NAMES = (".fxlint.toml", "fxlint.toml", "pyproject.toml")
_PROJECT_MARKERS = ("pyproject.toml", "setup.py", ".git")


def load_settings(
    start: Path,
    *,
    config: Path | None = None,
    isolated: bool = False,
    trust_packs: bool = False,
    overrides: Mapping[str, object] | None = None,
) -> Settings:
    """The settings for the file or folder `start`. Raises UsageError.

    `config` is used for every folder, and `isolated` reads no file. `overrides` holds configuration
    keys that beat those of any file, with paths relative to the working folder.
    """
    start = Path(os.path.abspath(start))
    folder = start if os.path.isdir(start) else start.parent
    if config and isolated:
        raise UsageError("`--config` and `--isolated` cannot be used together.")
    trusts_packs = trust_packs or os.environ.get("FXLINT_TRUST_PACKS") == "1"
    options = read_layer(overrides or {}, Path.cwd(), "options")
    return _SettingsTree(folder, config, isolated, trusts_packs, options).nearest(folder)


class _SettingsTree:
    def __init__(self, start: Path, config: Path | None, isolated: bool, trusts_packs: bool, overrides: Layer) -> None:
        self._trusts_packs = trusts_packs
        self._overrides = overrides
        self._by_folder: dict[Path, Settings | None] = {}
        self._searches = not (config or isolated)
        if config:
            config = Path(os.path.abspath(config))
            self._fallback = self._from_file(config) or self._settings(config.parent)
        else:
            # As in ruff, a file with no configuration above it takes that of the starting folder.
            self._fallback = (self._searches and self._configured(start)) or self._settings(_project_root(start))

    def nearest(self, folder: Path) -> Settings:
        return (self._searches and self._configured(folder)) or self._fallback

    def _configured(self, folder: Path) -> Settings | None:
        if folder not in self._by_folder:
            files = (folder / name for name in _FILE_NAMES if os.path.isfile(os.path.join(folder, name)))
            found = next(filter(None, map(self._from_file, files)), None)
            self._by_folder[folder] = found or (None if folder.parent == folder else self._configured(folder.parent))
        return self._by_folder[folder]

    def _from_file(self, path: Path) -> Settings | None:
        table = _read_table(path)
        return None if table is None else self._settings(path.parent, read_layer(table, path.parent, str(path)))

    def _settings(self, root: Path, *layers: Layer) -> Settings:
        return Settings(root, (*layers, self._overrides), self.nearest, self._trusts_packs)


def _project_root(start: Path) -> Path:
    for folder in (start, *start.parents):
        if any(os.path.exists(folder / marker) for marker in _PROJECT_MARKERS):
            return folder
    return start


def _read_table(path: Path) -> Mapping[str, object] | None:
    """fxlint's table in a file, or None for a pyproject.toml without one."""
    is_shared = path.name == "pyproject.toml"
    try:
        data = path.read_bytes()
        if is_shared and b"fxlint" not in data:
            return None
        document = parse_toml(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise UsageError(f"{path}: not valid TOML: {error}.") from None
    tools = document.get("tool")
    if isinstance(tools, dict) and "fxlint" in tools:
        if not isinstance(tools["fxlint"], dict):
            raise UsageError(f"{path}: `tool.fxlint` must be a table.")
        return tools["fxlint"]
    return None if is_shared else document


def parse_toml(text: str) -> dict[str, object]:
    if sys.version_info >= (3, 11):
        from tomllib import loads
    else:
        from tomli import loads
    return loads(text)
