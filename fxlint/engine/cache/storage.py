"""The cache's folder. Whatever is damaged, foreign or cannot be written counts as absent."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fxlint.engine.cache.facts import digest
from fxlint.registry import BUILT_IN_PACK, pack_locations
from fxlint.store.stamps import stamp

_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "PYTHONPATH", "PRE_COMMIT")
_MAX_AGE_SECONDS = 30 * 24 * 3600
_SUFFIX = ".entry"
_ENTRIES = "[0-9a-f]" * 32 + "*" + _SUFFIX
_PLAIN, _LABELLED = "fxlint-results", "fxlint-quotes"
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}

Packs = tuple[str, ...] | None


class Storage:
    """JSON values by name. Each is read back only by the same fxlint, rule packs, Python and environment.

    With None for the packs, any fxlint reads a value. So it does the label of a value, which is one line of text.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._code_digests: dict[str, str] = {}
        self._is_prepared = False
        libcst = find_spec("libcst")
        self._tool = ascii([sys.version, sys.prefix, libcst and stamp(libcst.origin or "")])
        self._environment = ascii([os.environ.get(name) for name in _ENVIRONMENT_VARIABLES])
        # Entries at the top are from a release that kept copies of source files among them.
        for entry in folder.glob(_ENTRIES):
            remove(entry)

    def read(self, name: object, packs: Packs, is_labelled: bool = False) -> Any:
        try:
            _, seal, body = self._path(name, packs, is_labelled).read_bytes().split(b"\n")
        except (OSError, ValueError):
            return None
        return json.loads(body) if seal == self._seal(name, packs, body) else None

    def write(self, name: object, packs: Packs, value: object, label: str = "") -> None:
        body = json.dumps(value, separators=(",", ":")).encode()
        path = self._path(name, packs, bool(label))
        temporary = path.with_suffix(f".{os.urandom(4).hex()}{_SUFFIX}")
        try:
            self._prepare()
            temporary.touch(0o600, exist_ok=False)
            temporary.write_bytes(b"\n".join([label.encode(), self._seal(name, packs, body), body]))
            os.replace(temporary, path)
        except OSError:
            remove(temporary)

    def labels(self) -> Iterator[tuple[Path, str]]:
        for entry in (self._folder / _LABELLED).glob(_ENTRIES):
            with suppress(OSError), entry.open(encoding="latin-1") as file:
                yield entry, file.readline().strip()

    def _path(self, name: object, packs: Packs, is_labelled: bool) -> Path:
        key = [name] if packs is None else [name, self._environment]
        return self._folder / (_LABELLED if is_labelled else _PLAIN) / (digest(ascii(key).encode()) + _SUFFIX)

    def _seal(self, name: object, packs: Packs, body: bytes) -> bytes:
        reader = [name]
        if packs is not None:
            reader += [self._environment, self._tool, *map(self._code_digest, ("fxlint", BUILT_IN_PACK, *packs))]
        return digest(ascii(reader).encode() + body).encode()

    def _code_digest(self, package: str) -> str:
        if package not in self._code_digests:
            sources = [_read(path) for location in pack_locations(package) for path in _files_below(location)]
            self._code_digests[package] = digest(b"\0".join(sources))
        return self._code_digests[package]

    def _prepare(self) -> None:
        """The folder may be one that the user keeps other things in, so each part is closed off by itself."""
        if self._is_prepared:
            return
        parts = [self._folder / _PLAIN, self._folder / _LABELLED]
        for folder in (self._folder, *parts):
            if not folder.is_dir():
                folder.mkdir(0o700, parents=True, exist_ok=True)
                for name, text in _MARKERS.items():
                    (folder / name).touch(0o600)
                    (folder / name).write_text(text)
        self._is_prepared = True
        for entry in (entry for part in parts for entry in part.glob(_ENTRIES)):
            with suppress(OSError):
                if entry.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                    entry.unlink()


def remove(entry: Path) -> None:
    with suppress(OSError):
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
