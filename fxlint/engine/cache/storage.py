"""The cache's folder. Whatever is damaged, foreign or cannot be written counts as absent."""

import json
import os
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fxlint.engine.cache.facts import digest
from fxlint.registry import BUILT_IN_PACK, pack_locations
from fxlint.source.stamps import stamp

_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "PYTHONPATH", "PRE_COMMIT")
_MAX_AGE_SECONDS = 30 * 24 * 3600
_SUFFIX = ".entry"
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


class Storage:
    """JSON values by name. Each is read back only by the same fxlint, rule packs, Python and environment."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._code_digests: dict[str, str] = {}
        self._is_prepared = False
        libcst = find_spec("libcst")
        self._tool = ascii([sys.version, sys.prefix, libcst and stamp(libcst.origin or "")])
        self._environment = ascii([os.environ.get(name) for name in _ENVIRONMENT_VARIABLES])

    def read(self, name: object, packs: tuple[str, ...]) -> Any:
        try:
            seal, _, body = self._path(name).read_bytes().partition(b"\n")
        except OSError:
            return None
        return json.loads(body) if seal == self._seal(name, packs, body) else None

    def write(self, name: object, packs: tuple[str, ...], value: object) -> None:
        body = json.dumps(value, separators=(",", ":")).encode()
        path = self._path(name)
        temporary = path.with_suffix(f".{os.urandom(4).hex()}{_SUFFIX}")
        try:
            self._prepare()
            temporary.write_bytes(self._seal(name, packs, body) + b"\n" + body)
            os.replace(temporary, path)
        except OSError:
            with suppress(OSError):
                temporary.unlink()

    def _path(self, name: object) -> Path:
        return self._folder / (digest(ascii([name, self._environment]).encode()) + _SUFFIX)

    def _seal(self, name: object, packs: tuple[str, ...], body: bytes) -> bytes:
        code = [self._code_digest(package) for package in ("fxlint", BUILT_IN_PACK, *packs)]
        return digest(ascii([name, self._environment, self._tool, code]).encode() + body).encode()

    def _code_digest(self, package: str) -> str:
        if package not in self._code_digests:
            sources = [_read(path) for location in pack_locations(package) for path in _files_below(location)]
            self._code_digests[package] = digest(b"\0".join(sources))
        return self._code_digests[package]

    def _prepare(self) -> None:
        if self._is_prepared:
            return
        self._is_prepared = True
        if not self._folder.is_dir():
            self._folder.mkdir(parents=True, exist_ok=True)
            for name, text in _MARKERS.items():
                (self._folder / name).write_text(text)
        for entry in self._folder.glob("?" * 32 + "*" + _SUFFIX):
            with suppress(OSError):
                if entry.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                    entry.unlink()


def _files_below(location: str) -> list[str]:
    found = [location] if os.path.isfile(location) else []
    for folder, subfolders, names in os.walk(location):
        subfolders[:] = [name for name in subfolders if name != "__pycache__" and not name.startswith(".")]
        found += [os.path.join(folder, name) for name in names]
    return sorted(found)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return os.fsencode(os.path.basename(path)) + file.read()
    except OSError:
        return b""
