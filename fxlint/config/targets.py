"""Turns the `[[targets]]` of a configuration into records, and back."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fxlint.errors import UsageError, suggestion
from fxlint.options import REFERENCE, CallName, DynamicAxis, Provenance, Table, Target
from fxlint.tracers import tracer_names

_UNKNOWN_CLASS = "package.module:Class"
_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "root": ((str,), 'a class or function, as in "package.module:Name" or "folder/file.py:Name"'),
    "name": ((str,), "a string"),
    "call": (
        (str, list),
        'a call such as "train.py::main::symbolic_trace(model)", or a list of them',
    ),
    "tracer": ((str,), "one of " + ", ".join(f'"{name}"' for name in tracer_names())),
    "arguments": ((dict,), "a table"),
    "with-subclasses": ((bool,), "true or false"),
    "training": ((bool,), "true or false"),
    "leaf-names": ((list,), "a list of strings"),
    "concrete-args": ((dict, list), "a table of values, or a list of names"),
    "environment": ((dict,), "a table of strings"),
    "pipeline-postproc": ((bool,), "true or false"),
    "apply-jit": ((bool,), "true or false"),
    "split-spec": ((dict,), 'a table such as { "layers.2" = "BEGINNING", head = "END" }'),
    "dynamic-shapes": ((dict,), "a table from parameters to their dynamic dimensions, such as { ids = [0, 1] }"),
    "strict": ((bool,), "true or false"),
}
_OF_ONE_TRACER = {"split-spec": "stages", "dynamic-shapes": "export", "strict": "export"}


def read_targets(value: object, origin: Path) -> tuple[Target, ...]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise UsageError(f"{origin}: `targets` must be a list of tables, each under `[[targets]]`.")
    return tuple(_target(table, origin, number) for number, table in enumerate(value, 1))


def table_of(target: Target) -> dict[str, object]:
    """A discovered target as it would be declared. A class that is not known is left to be filled in."""
    concrete = {name: "None" if value is None else value for name, value in target.concrete_args}
    is_written_out = all(isinstance(each, (bool, int, float, str)) for each in concrete.values())
    table = {
        "root": target.root or _UNKNOWN_CLASS,
        "with-subclasses": target.with_subclasses or None,
        "arguments": {name: _UNKNOWN_CLASS if cls is ... else cls for name, cls in target.arguments},
        "tracer": target.tracer,
        "training": target.training,
        "leaf-names": list(target.leaf_names),
        "concrete-args": concrete if is_written_out else list(concrete),
        "environment": dict(target.environment),
        "split-spec": dict(target.split_spec or ()),
        "strict": target.strict or None,
        "apply-jit": target.apply_jit or None,
    }
    return {key: value for key, value in table.items() if value or value is False}


def calls_as_written(calls: Iterable[CallName], origin: Path) -> str | list[str]:
    """The value of `call` in a configuration."""
    paths = ((Path(os.path.relpath(each.file, origin.parent)).as_posix(), each) for each in calls)
    written = list(dict.fromkeys(f"{path}::{each.function}::{each.code}" for path, each in paths))
    return written if written[1:] else written[0]


def _target(table: dict[str, Any], origin: Path, number: int) -> Target:
    where = f"{origin}: target {number}"
    for key, value in table.items():
        if key not in _KINDS:
            raise UsageError(f"{where}: unknown key `{key}`.{suggestion(key, _KINDS)}")
        if not _is_valid(key, value):
            raise UsageError(f"{where}: `{key}` must be {_KINDS[key][1]}, not {value!r}.")
    if "root" not in table:
        raise UsageError(f"{where} has no `root`.")
    values = {key.replace("-", "_"): value for key, value in table.items()}
    concrete = table.get("concrete-args", {})
    values["concrete_args"] = _frozen(dict.fromkeys(concrete, ...) if isinstance(concrete, list) else concrete)
    values["arguments"] = _frozen(table.get("arguments", {}))
    values["leaf_names"] = tuple(table.get("leaf-names", ()))
    values["environment"] = tuple(sorted((name, str(text)) for name, text in table.get("environment", {}).items()))
    calls = (each.split("::", 2) for each in _listed(values.pop("call", [])))
    values["calls"] = tuple(CallName(Path(os.path.normpath(origin.parent / file)), *rest) for file, *rest in calls)
    for key, tracer in _OF_ONE_TRACER.items():
        if key in table and values.setdefault("tracer", tracer) != tracer:
            raise UsageError(f'{where}: `{key}` needs `tracer = "{tracer}"`.')
    dynamic = table.get("dynamic-shapes", {}).items()
    values["dynamic_shapes"] = tuple(DynamicAxis((name,), axis) for name, axes in dynamic for axis in axes)
    if "split-spec" in table:
        values["split_spec"] = tuple((name, edge.upper()) for name, edge in _dotted(table["split-spec"]))
    return Target(Provenance.DECLARED, origin, number=number, **values)


def _is_valid(key: str, value: Any) -> bool:
    if not isinstance(value, _KINDS[key][0]):
        return False
    if key == "root":
        return bool(REFERENCE.fullmatch(str(value)))
    if key == "call":
        return all(isinstance(each, str) and each.count("::") >= 2 for each in _listed(value))
    if key == "environment" and isinstance(value, dict):
        return all(type(each) in (str, int) for each in value.values())
    if key == "split-spec" and isinstance(value, dict):
        return all(isinstance(edge, str) and edge.upper() in ("BEGINNING", "END") for _, edge in _dotted(value))
    if key == "dynamic-shapes" and isinstance(value, dict):
        return all(isinstance(axes, list) and all(type(each) is int for each in axes) for axes in value.values())
    if isinstance(value, list):
        return all(isinstance(each, str) and each for each in value)
    return key != "tracer" or value in tracer_names()


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML takes a dotted key without quotes for nested tables."""
    for key, value in table.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _frozen(value: Any) -> Any:
    """A value that can be hashed. TOML has no None, so the word stands for it."""
    if isinstance(value, dict):
        return Table((key, _frozen(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return None if value == "None" else value
