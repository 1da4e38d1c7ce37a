"""Reads the `dynamic_shapes` of an export, and ONNX's `dynamic_axes`, where they are literal."""

from __future__ import annotations

from collections.abc import Iterator

from fxlint.knowledge import exporting
from fxlint.options import DynamicAxis
from fxlint.program.definitions import Library, Value
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.values import NONE, Arguments, Collection, Const, Entry, Instance, is_none, text_of

Address = tuple[str | int, ...]


class _NotLiteral(Exception):
    pass


def made_by(name: str, arguments: Arguments) -> Value:
    """The result of `Dim` or of `dims`."""

    def dim(label: Value) -> Instance:
        made = Instance(None, exporting.DIM, None)
        made.attrs = {"name": label, "min": NONE, "max": NONE, **arguments.keywords}
        return made

    if name == exporting.DIM:
        return dim(arguments.get(0, "name") or NONE)
    return Collection("tuple", [Entry(dim(each)) for each in arguments.positional])


def read(exporter: exporting.Exporter, arguments: Arguments) -> tuple[DynamicAxis, ...] | None:
    """None where they are not known."""
    given = arguments.get(exporter.shapes_at or len(arguments.positional), "dynamic_shapes") or NONE
    try:
        if not is_none(given):
            return tuple(axis for key, spec in _items(given) for axis in _axes((key,), spec))
        return None if arguments.open else tuple(_of_onnx(arguments))
    except _NotLiteral:
        return None


def _of_onnx(arguments: Arguments) -> Iterator[DynamicAxis]:
    """The axes of the inputs. Their names go by position, which holds where each argument is one tensor."""
    axes = arguments.keywords.get("dynamic_axes", NONE)
    names = [] if is_none(axes) else [text_of(each) for _, each in _items(arguments.keywords.get("input_names"))]
    for name, spec in _items(axes) if names else ():
        for key, label in _items(spec) if name in names else ():
            axis = key if isinstance(spec, Collection) and spec.type == "dict" else _constant(label)
            if not isinstance(axis, int):
                raise _NotLiteral
            yield DynamicAxis((names.index(str(name)),), axis)


def _axes(address: Address, spec: Value) -> Iterator[DynamicAxis]:
    """A container describes a tensor if it holds dimensions, and else another container."""
    for key, part in () if is_none(spec) else _items(spec):
        if isinstance(part, Collection):
            yield from _axes((*address, key), part)
        elif is_none(part) or (isinstance(part, Const) and isinstance(part.value, int)) or _hint(part) == "STATIC":
            continue
        elif not isinstance(key, int):
            raise _NotLiteral
        elif _hint(part) in ("AUTO", "DYNAMIC") or text_of(part):
            yield DynamicAxis(address, key, is_optional=_hint(part) == "AUTO")
        elif isinstance(part, Instance) and part.library == exporting.DIM:
            name, low, high = (_constant(part.attrs[each]) for each in ("name", "min", "max"))
            if not (isinstance(low, int | None) and isinstance(high, int | None)):
                raise _NotLiteral
            yield DynamicAxis(address, key, str(name), low or 0, high)
        else:
            raise _NotLiteral


def _hint(value: Value) -> str:
    return value.name.rpartition("Dim.")[2] if isinstance(value, Library) else ""


def _items(value: Value | None) -> Iterator[tuple[str | int, Value]]:
    if not isinstance(value, Collection) or any(each.repeated or each.when != ALWAYS for each in value.entries):
        raise _NotLiteral
    for index, entry in enumerate(value.entries):
        key = _constant(entry.key) if entry.key else index
        if not isinstance(key, (str, int)):
            raise _NotLiteral
        yield key, entry.value


def _constant(value: Value) -> object:
    if not isinstance(value, Const):
        raise _NotLiteral
    return value.value
