"""Finds a project's installed packages and its versions of torch and TorchRec, without running its interpreter."""

import os
import site
from pathlib import Path

from fxlint.options import AnalysisOptions
from fxlint.source.errors import SourceError
from fxlint.source.files import Files
from fxlint.source.pins import Version, parse_version, pinned
from fxlint.store import fact

__all__ = ["Environment", "Version"]

NEWEST: dict[str, Version] = {"torch": (2, 14), "torchrec": (1, 9)}


class Environment:
    def __init__(self, files: Files, root: Path, options: AnalysisOptions) -> None:
        self.store = files.store
        self._files = files
        self._root = root
        self._options = options

    @property
    @fact
    def repository(self) -> Path:
        """The top of the git repository, or else the project's root."""
        return next((each for each in (self._root, *self._root.parents) if self._exists(each / ".git")), self._root)

    @property
    @fact
    def own_folders(self) -> list[Path]:
        """Where the packages of the project's own environment are, the likeliest first."""
        if self._options.python:
            python = self._options.python
            prefixes = [python] if self._files.is_folder(str(python)) else [python.parent.parent, python.parent]
            return [folder for prefix in prefixes for folder in self._folders_of(prefix)]
        active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        prefixes = [*active[:1], *(home / name for home in self._homes for name in (".venv", "venv"))]
        return [folder for prefix in prefixes if self._exists(prefix) for folder in self._folders_of(prefix)]

    @property
    @fact
    def package_folders(self) -> list[Path]:
        """Those of fxlint's interpreter serve a project without an environment."""
        return self.own_folders if self.own_folders or self._options.python else _interpreter_folders()

    @property
    @fact
    def torch_version(self) -> Version:
        return self._version("torch", self._options.torch_version)

    @property
    @fact
    def torchrec_version(self) -> Version:
        return self._version("torchrec", self._options.torchrec_version)

    @property
    def _homes(self) -> list[Path]:
        return list(dict.fromkeys([self._root, self.repository]))

    def _version(self, package: str, stated: str | None) -> Version:
        pins = (pinned(package, NEWEST[package], home, self._read) for home in self._homes)
        return (
            (stated and parse_version(stated))
            or self._installed(package, self.own_folders)
            or next(filter(None, pins), None)
            or self._installed(package, _interpreter_folders())
            or NEWEST[package]
        )

    def _folders_of(self, prefix: Path) -> list[Path]:
        patterns = ("lib/python*/site-packages", "Lib/site-packages", "lib/python*/dist-packages")
        folders = [folder for pattern in patterns for folder in self._files.matching(str(prefix), pattern)]
        # Editable installs list their source folders in .pth files.
        listed = [
            Path(os.path.normpath(folder / line))
            for folder in folders
            for listing in self._files.matching(str(folder), "*.pth")
            for line in self._read(listing).splitlines()
            if line.strip() and not line.startswith(("#", "import"))
        ]
        return [*folders, *listed]

    def _installed(self, package: str, folders: list[Path]) -> Version | None:
        for folder in folders:
            if self._exists(folder / package):
                for build in ("", "_cpu", "_nightly"):
                    for record in self._files.matching(str(folder), f"{package}{build}-*-info"):
                        return parse_version(record.name.partition("-")[2])
        return None

    def _exists(self, path: Path) -> bool:
        return self._files.exists(str(path))

    def _read(self, path: Path) -> str:
        try:
            return self._files.read(path).decode("utf-8-sig", errors="replace") if self._exists(path) else ""
        except SourceError:
            return ""


def _interpreter_folders() -> list[Path]:
    return [Path(folder) for folder in site.getsitepackages()]
