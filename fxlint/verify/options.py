"""Reads `[tool.fxlint.verify]` and lays the command line's flags over it."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from fxlint.config import Settings
from fxlint.errors import UsageError, suggestion
from fxlint.verify.launch import current_launch
from fxlint.verify.protocol import Conditions, Launch

_TABLE = "[tool.fxlint.verify]"


@dataclass(frozen=True)
class Factories:
    build: str
    inputs: str
    name: str = ""
    split: str = ""


@dataclass(frozen=True)
class VerifyOptions:
    conditions: Conditions
    recordings: Path
    models: tuple[Factories, ...] = ()
    timeout: float = 300
    workers: int | None = None
    require_verified: bool = False
    infer: bool = True
    test_command: str = ""
    test_folder: Path = Path()
    test_timeout: float = 3600
    run: str = ""
    run_folder: Path = Path()
    run_steps: int = 200
    share_imports: bool = True
    launch: Launch | None = None


def load_options(settings: Settings, flags: Mapping[str, object]) -> VerifyOptions:
    """Raises UsageError. A flag that was not given is None."""
    values: dict[str, Any] = {"recordings": ".fxlint/recordings"}
    for key, value in settings.verify.items():
        if key not in _READERS:
            raise UsageError(f"{_TABLE}: unknown key `{key}`.{suggestion(key, _READERS)}")
        values[key.replace("-", "_")] = _read(key, value, f"{_TABLE}: `{key}`")
    for name, value in flags.items():
        if value is not None:
            key = name.replace("_", "-")
            values[name] = _read(key, value, f"`--{key}`")
    values["recordings"] = Path(os.path.abspath(settings.root / values["recordings"]))
    values["test_folder"] = Path.cwd() if flags.get("test_command") else settings.root
    values["run_folder"] = Path.cwd() if flags.get("run") else settings.root
    values["run_steps"] = values.get("steps", VerifyOptions.run_steps)
    if values.get("run"):  # Guessing imports every file, and a trainer's scripts may start training when imported.
        values.setdefault("infer", False)
    if launch := current_launch():
        if values.get("run"):
            raise UsageError("Under torchrun, every rank would start the command. Put `torchrun` inside `--run`.")
        if values.get("world_size", launch.world_size) != launch.world_size:
            raise UsageError(f"`world-size` is {values['world_size']}, and torchrun has {launch.world_size} ranks.")
        values |= {"launch": launch, "world_size": launch.world_size, "workers": 1}
    conditions = {field.name: values.pop(field.name) for field in fields(Conditions) if field.name in values}
    for name in ("pipeline", "tracer_class"):
        if name in conditions:
            conditions[name] = absolute_reference(conditions[name], settings.root)
    return VerifyOptions(Conditions(**conditions, leaf_names=settings.analysis.leaf_names), **values)


def absolute_reference(reference: str, root: Path) -> str:
    where, _, name = reference.rpartition(":")
    return f"{os.path.realpath(root / where)}:{name}" if where.endswith(".py") else reference


def _read(key: str, value: object, label: str) -> Any:
    try:
        return _READERS[key](value)
    except ValueError as error:
        raise UsageError(f"{label} must be {error}, not {value!r}.") from None


def _accepting(expected: str, accepts: Callable[[Any], object]) -> Callable[[object], Any]:
    def read(value: object) -> object:
        if not accepts(value):
            raise ValueError(expected)
        return tuple(value) if isinstance(value, list) else value

    return read


def _whole_number(least: int) -> Callable[[object], Any]:
    return _accepting(f"a whole number from {least} up", lambda value: type(value) is int and value >= least)


def _text(expected: str, pattern: str) -> Callable[[object], Any]:
    return _accepting(expected, lambda value: isinstance(value, str) and re.fullmatch(pattern, value))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value) and value >= 0


_REFERENCE = r"([\w.]+|.+\.py):[\w.]+"
_reference = _text('of the form "package.module:name" or "path/to/file.py:name"', _REFERENCE)


def _models(value: object) -> tuple[Factories, ...]:
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise ValueError("an array of tables, each with `build` and `inputs`")
    known = [field.name for field in fields(Factories)]
    for number, entry in enumerate(value, 1):
        label = f"{_TABLE}: model {number}"
        for key, item in entry.items():
            if key not in known:
                raise UsageError(f"{label} has the unknown key `{key}`.{suggestion(key, known)}")
            try:
                (_text("a string", ".+") if key == "name" else _reference)(item)
            except ValueError as error:
                raise UsageError(f"{label}: `{key}` must be {error}, not {item!r}.") from None
        if missing := [key for key in ("build", "inputs") if key not in entry]:
            raise UsageError(f"{label} lacks `{missing[0]}`.")
    return tuple(Factories(**entry) for entry in value)


_flag = _accepting("true or false", lambda value: isinstance(value, bool))
_command = _text("a command", r"(?s)\s*[^\s\0][^\0]*")
_seconds = _accepting("a number of seconds above 0", lambda value: _is_number(value) and value > 0)
_tolerance = _accepting("a number from 0 up", _is_number)

_READERS: dict[str, Callable[[object], Any]] = {
    "models": _models,
    "recordings": _text("a folder", r"[^\0]+"),
    "infer": _flag,
    "device": _text('"auto", "cpu", "cuda" or "cuda:N"', r"auto|cpu|cuda(:\d+)?"),
    "batch-sizes": _accepting(
        "a list of whole numbers from 1 up",
        lambda value: isinstance(value, list) and value and all(type(size) is int and size > 0 for size in value),
    ),
    "steps": _whole_number(2),
    "world-size": _whole_number(1),
    "stages": _whole_number(2),
    "schedule": _text('"GPipe" or "1F1B"', "GPipe|1F1B"),
    "return-outputs": _flag,
    "pipeline": _text('the name of a TorchRec pipeline, or "package.module:Class"', rf"\w+|{_REFERENCE}"),
    "pipeline-options": _accepting("a table", lambda value: isinstance(value, dict)),
    "tracer-class": _reference,
    "rtol": _tolerance,
    "atol": _tolerance,
    "timeout": _seconds,
    "run": _command,
    "test-command": _command,
    "share-imports": _flag,
    "test-timeout": _seconds,
    "max-rows": _whole_number(1),
    "timed-batch-size": _whole_number(1),
    "workers": _whole_number(1),
    "require-verified": _flag,
}
