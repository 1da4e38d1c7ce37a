"""The configuration keys, and the values that each accepts."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from fxlint.config.patterns import Patterns
from fxlint.config.targets import read_targets
from fxlint.errors import UsageError, suggestion
from fxlint.options import AUTO, COMPILERS, AnalysisOptions
from fxlint.tracers import tracer_names

OUTPUT_FORMATS = ("full", "concise", "json", "github", "sarif", "gitlab", "junit")
TRACERS = (AUTO, *tracer_names())

_NOT_KEYS = {
    "lint": " Its keys belong one level up.",
    "trust-packs": " A project cannot vouch for itself: pass `--trust-packs`, or set `FXLINT_TRUST_PACKS=1`.",
}

Reader = Callable[[object, Path], Any]
"""Converts a value that was given in a folder. Raises ValueError with what was expected."""


@dataclass(frozen=True)
class Layer:
    """The checked values of one configuration file, or of the command line."""

    origin: str = ""
    values: Mapping[str, Any] = field(default_factory=dict)


def read_layer(table: Mapping[str, object], folder: Path, origin: str) -> Layer:
    values = {}
    for key, value in table.items():
        if key not in READERS:
            hint = _NOT_KEYS.get(key) or suggestion(key, READERS)
            raise UsageError(f"{origin}: unknown key `{key}`.{hint}")
        try:
            # A target's errors name its file, and may only show once the source is read.
            values[key] = READERS[key](value, folder / Path(origin).name if key.endswith("targets") else folder)
        except ValueError as error:
            raise UsageError(f"{origin}: `{key}` must be {error}, not {value!r}.") from None
    return Layer(origin, values)


def _flag(value: object, folder: Path) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _count(value: object, folder: Path) -> int:
    if type(value) is not int or value < 1:
        raise ValueError("a whole number from 1 up")
    return value


def _text(value: object, folder: Path) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError("a string that is not empty")
    return value


def _texts(value: object, folder: Path) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, str) and item for item in value):
        raise ValueError("a list of strings")
    return tuple(value)


def _table(value: object, folder: Path) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError("a table")
    return value


def _one_of(*choices: str) -> Reader:
    def read(value: object, folder: Path) -> object:
        if value not in choices:
            raise ValueError("one of " + ", ".join(f'"{choice}"' for choice in choices))
        return value

    return read


def _version(value: object, folder: Path) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\d+(\.\d+)*([.+-]?[a-z][\w.+]*)?", value):
        raise ValueError('a version such as "1.8", in quotes')
    return value


def _path(value: object, folder: Path) -> Path:
    # Links are kept: a virtualenv's interpreter is a link that leads out of it.
    return Path(os.path.abspath(folder / os.path.expanduser(_text(value, folder))))


def _paths(value: object, folder: Path) -> tuple[Path, ...]:
    return tuple(_path(item, folder) for item in _texts(value, folder))


def _python(value: object, folder: Path) -> Path:
    path = _path(value, folder)
    if os.path.exists(path):
        return path
    from shutil import which

    if command := which(str(value)):
        return Path(os.path.abspath(command))
    raise ValueError("an interpreter or a virtualenv that exists")


def _patterns(value: object, folder: Path) -> Patterns:
    return Patterns((folder, glob) for glob in _texts(value, folder))


def _selectors_by_pattern(value: object, folder: Path) -> tuple[tuple[bool, Patterns, tuple[str, ...]], ...]:
    try:
        return tuple(
            (glob.startswith("!"), Patterns([(folder, glob.removeprefix("!"))]), _texts(selectors, folder))
            for glob, selectors in _table(value, folder).items()
        )
    except ValueError:
        raise ValueError("a table from file patterns to lists of codes") from None


def _packs(value: object, folder: Path) -> tuple[str, ...]:
    return tuple(
        str(_path(pack, folder)) if "/" in pack or os.sep in pack or pack.endswith(".py") else pack
        for pack in _texts(value, folder)
    )


def _compilers(value: object, folder: Path) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple)) or not all(each in COMPILERS for each in value):
        raise ValueError("a list of " + ", ".join(f'"{each}"' for each in COMPILERS))
    return tuple(value)


_ANALYSIS_READERS: dict[str, Reader] = {
    "tracer": _one_of(*TRACERS),
    "torch_version": _version,
    "torchrec_version": _version,
    "python": _python,
    "source_roots": _paths,
    "targets": read_targets,
    "compilers": _compilers,
}
_READER_BY_TYPE: dict[type, Reader] = {tuple: _texts, bool: _flag, int: _count}

ANALYSIS_KEYS: dict[str, Reader] = {
    option.name.replace("_", "-"): _ANALYSIS_READERS.get(option.name, _READER_BY_TYPE.get(type(option.default), _text))
    for option in fields(AnalysisOptions)
}

_PLAIN_READERS: dict[str, Reader] = {
    **ANALYSIS_KEYS,
    "select": _texts,
    "ignore": _texts,
    "unfixable": _texts,
    "per-file-ignores": _selectors_by_pattern,
    "include": _patterns,
    "exclude": _patterns,
    "force-exclude": _flag,
    "respect-gitignore": _flag,
    "rule-packs": _packs,
    "baseline": _path,
    "fix": _flag,
    "unsafe-fixes": _flag,
    "output-format": _one_of(*OUTPUT_FORMATS),
    "cache-dir": _path,
    "jobs": _count,
    "verify": _table,
}
_LIST_READERS = (_texts, _paths, _patterns, _packs, _selectors_by_pattern)

READERS: dict[str, Reader] = {
    **_PLAIN_READERS,
    **{f"extend-{key}": reader for key, reader in _PLAIN_READERS.items() if reader in _LIST_READERS},
}
