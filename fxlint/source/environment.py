"""Finds a project's installed packages and its TorchRec version, without running its interpreter."""

import os
import re
import site
from functools import cached_property
from pathlib import Path

from fxlint.options import AnalysisOptions
from fxlint.source.dependencies import Dependencies

Version = tuple[int, int]
NEWEST_TORCHREC: Version = (1, 9)

_REQUIREMENT_FILES = (
    "uv.lock",
    "poetry.lock",
    "requirements.txt",
    "requirements.in",
    "requirements/base.txt",
    "pyproject.toml",
    "setup.cfg",
    "setup.py",
    "environment.yml",
)
_LOCKED = re.compile(r'name = "torchrec"\s+version = "(\d+\.\d+)')
_REQUIRED = re.compile(
    r"""^[^#\n]*?(?<![\w-])torchrec(?:-cpu)?(?:\[.*?\])?(?: = ["'])?\s*([<>=~!^\d][^"';#\n]*)""", re.M
)


def parse_version(text: str) -> Version | None:
    match = re.match(r"v?(\d+)(?:\.(\d+))?", text.strip())
    return (int(match[1]), int(match[2] or 0)) if match else None


def _newest_allowed(requirement: str) -> Version | None:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    requirement = re.sub(r"^=?(?=\d)", "==", requirement.strip().rstrip("\\").strip())
    if re.fullmatch(r"===?\s*[^,]+", requirement):
        return parse_version(requirement.lstrip("="))
    try:
        allowed = SpecifierSet(requirement)
    except InvalidSpecifier:
        return None
    releases = [(1, minor) for minor in range(NEWEST_TORCHREC[1], -1, -1)] + [(0, 8)]
    return next((r for r in releases if any(f"{r[0]}.{r[1]}.{patch}" in allowed for patch in range(3))), None)


class Environment:
    def __init__(self, root: Path, options: AnalysisOptions) -> None:
        self._root = root
        self._options = options
        self.dependencies = Dependencies()

    @cached_property
    def package_folders(self) -> list[Path]:
        """Where installed packages are, the likeliest first."""
        if self._options.python:
            python = self._options.python
            prefixes = [python] if python.is_dir() else [python.parent.parent, python.parent]
            return [folder for prefix in prefixes for folder in self._folders_of(prefix)]
        active = [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
        prefixes = [*active[:1], self._root / ".venv", self._root / "venv"]
        folders = [folder for prefix in prefixes if self._exists(prefix) for folder in self._folders_of(prefix)]
        return folders or [Path(folder) for folder in site.getsitepackages()]

    @cached_property
    def torchrec_version(self) -> Version:
        stated = self._options.torchrec_version
        return (stated and parse_version(stated)) or self._installed() or self._required() or NEWEST_TORCHREC

    def _folders_of(self, prefix: Path) -> list[Path]:
        patterns = ("lib/python*/site-packages", "Lib/site-packages", "lib/python*/dist-packages")
        folders = [folder for pattern in patterns for folder in sorted(prefix.glob(pattern))]
        self.dependencies.files.update(folder for folder in (prefix, prefix / "lib", *folders) if folder.is_dir())
        # Editable installs list their source folders in .pth files.
        listed = [
            folder / line
            for folder in folders
            for listing in sorted(folder.glob("*.pth"))
            for line in self._read(listing).splitlines()
            if line.strip() and not line.startswith(("#", "import"))
        ]
        return [*folders, *listed]

    def _installed(self) -> Version | None:
        for folder in self.package_folders:
            if self._exists(folder / "torchrec"):
                for record in sorted(folder.glob("torchrec*.dist-info")):
                    return parse_version(record.name.partition("-")[2])
        return None

    def _required(self) -> Version | None:
        for name in _REQUIREMENT_FILES:
            text = self._read(self._root / name) if self._exists(self._root / name) else ""
            if locked := _LOCKED.search(text):
                return parse_version(locked[1])
            if (required := _REQUIRED.search(text)) and (version := _newest_allowed(required[1])):
                return version
        return None

    def _exists(self, path: Path) -> bool:
        self.dependencies.probes[path] = found = os.path.exists(path)
        return found

    def _read(self, path: Path) -> str:
        self.dependencies.files.add(path)
        try:
            return path.read_text(encoding="utf-8", errors="replace")
        except OSError:
            return ""
