"""Reads the `[[targets]]` of a configuration."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fxlint.errors import UsageError, suggestion
from fxlint.options import REFERENCE, DeclaredTarget, Table

_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "root": ((str,), 'a class or function, as in "package.module:Name" or "folder/file.py:Name"'),
    "name": ((str,), "a string"),
    "tracer": ((str,), '"torchrec", "fx" or "stages"'),
    "arguments": ((dict,), "a table"),
    "with-subclasses": ((bool,), "true or false"),
    "training": ((bool,), "true or false"),
    "leaf-names": ((list,), "a list of strings"),
    "concrete-args": ((dict, list), "a table of values, or a list of names"),
    "environment": ((dict,), "a table of strings"),
    "pipeline-postproc": ((bool,), "true or false"),
    "apply-jit": ((bool,), "true or false"),
    "split-spec": ((dict,), 'a table such as { "layers.2" = "BEGINNING", head = "END" }'),
}


def read_targets(value: object, origin: Path) -> tuple[DeclaredTarget, ...]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise UsageError(f"{origin}: `targets` must be a list of tables, each under `[[targets]]`.")
    return tuple(_target(table, origin, number) for number, table in enumerate(value, 1))


def _target(table: dict[str, Any], origin: Path, number: int) -> DeclaredTarget:
    where = f"{origin}: target {number}"
    for key, value in table.items():
        if key not in _KINDS:
            raise UsageError(f"{where}: unknown key `{key}`.{suggestion(key, _KINDS)}")
        if not _is_valid(key, value):
            raise UsageError(f"{where}: `{key}` must be {_KINDS[key][1]}, not {value!r}.")
    if "root" not in table:
        raise UsageError(f"{where} has no `root`.")
    values = {key.replace("-", "_"): _frozen(value) for key, value in table.items()}
    values["environment"] = tuple(sorted((name, str(text)) for name, text in table.get("environment", {}).items()))
    if "split-spec" in table:
        if values.setdefault("tracer", "stages") != "stages":
            raise UsageError(f'{where}: `split-spec` needs `tracer = "stages"`.')
        values["split_spec"] = tuple((name, edge.upper()) for name, edge in _dotted(table["split-spec"]))
    return DeclaredTarget(origin=origin, **values)


def _is_valid(key: str, value: Any) -> bool:
    if not isinstance(value, _KINDS[key][0]):
        return False
    if key == "root":
        return bool(REFERENCE.fullmatch(str(value)))
    if key == "environment" and isinstance(value, dict):
        return all(type(each) in (str, int) for each in value.values())
    if key == "split-spec" and isinstance(value, dict):
        return all(isinstance(edge, str) and edge.upper() in ("BEGINNING", "END") for _, edge in _dotted(value))
    if isinstance(value, list):
        return all(isinstance(each, str) and each for each in value)
    return key != "tracer" or value in ("torchrec", "fx", "stages")


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML takes a dotted key without quotes for nested tables."""
    for key, value in table.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return Table((key, _frozen(each)) for key, each in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
