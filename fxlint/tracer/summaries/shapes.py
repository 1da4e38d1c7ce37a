"""The structure of a child's result, kept without the trace that it comes from."""

from __future__ import annotations

from copy import copy
from typing import NamedTuple

from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.values import (
    NONE,
    Arguments,
    Collection,
    CollectionType,
    Config,
    Const,
    Entry,
    Instance,
    Module,
    Op,
    Traced,
    Unknown,
    Veiled,
    is_none,
    may_be_none,
    options,
)
from fxlint.tracer import graph
from fxlint.tracer.machine import Machine, Node

_MAX_DEPTH = 4


class Result(NamedTuple):
    """A traced value. `source` names the input that it is, if it is one."""

    source: str | None
    kind: Kind
    certain: bool


class _Setting(NamedTuple):
    plain: bool
    nullable: bool


class _Group(NamedTuple):
    type: CollectionType
    entries: tuple[tuple[Shape | None, Shape, bool], ...]
    """Each key and value, and whether the entry is there exactly once."""


class _Record(NamedTuple):
    cls: Class
    fields: tuple[tuple[str, Shape], ...]


Shape = tuple[Result | _Setting | _Group | _Record | Const | Unknown, ...]
"""The forms that a value can take."""


def has_veils(shape: Shape) -> bool:
    below = [entry[1] for form in shape if isinstance(form, _Group) for entry in form.entries]
    below += [field for form in shape if isinstance(form, _Record) for _, field in form.fields]
    return any(isinstance(form, Veiled) for form in shape) or any(map(has_veils, below))


def shape_of(value: Value, depth: int = _MAX_DEPTH) -> Shape:
    present = [option for option in options(value) if not is_none(option) and not isinstance(option, Unknown)]
    forms = tuple(dict.fromkeys(_form(option, depth) for option in options(value)))
    is_mixed = len({isinstance(option, Traced) for option in present}) > 1
    if is_mixed or any(isinstance(form, Veiled) for form in forms):
        return (Veiled(), NONE) if any(map(may_be_none, options(value))) else (Veiled(),)
    return forms


def _form(value: Value, depth: int) -> Result | _Setting | _Group | _Record | Const | Unknown:
    if isinstance(value, (Const, Unknown)):
        return value
    if isinstance(value, Traced):
        return Result(value.name if value.op is Op.INPUT else None, value.kind, value.certain)
    if isinstance(value, Config):
        return _Setting(value.plain, value.nullable)
    if isinstance(value, Collection) and depth:
        entries = (
            (shape_of(e.key, 0) if e.key else None, shape_of(e.value, depth - 1), e.when == ALWAYS and not e.repeated)
            for e in value.entries
        )
        group = _Group(value.type, tuple(entries))
        return Veiled() if any(key and has_veils(key) for key, _, _ in group.entries) else group
    if isinstance(value, Instance) and not isinstance(value, Module) and value.cls and value.cls.is_record and depth:
        return _Record(value.cls, tuple((name, shape_of(field, depth - 1)) for name, field in value.attrs.items()))
    return Veiled()


def value_like(m: Machine, shape: Shape, module: Module, given: Arguments, node: Node) -> Value:
    """The result of calling a child with some keyword arguments."""
    results = [form for form in shape if isinstance(form, Result)]
    values: list[Value] = [_traced(m, results, module, given, node)] if results else []
    for form in shape:
        if isinstance(form, _Group):
            entries = [
                Entry(
                    value_like(m, value, module, given, node),
                    value_like(m, key, module, given, node) if key else None,
                    repeated=not is_single,
                )
                for key, value, is_single in form.entries
            ]
            values.append(Collection(form.type, entries, m.site(node)))
        elif isinstance(form, _Record):
            values.append(record := Instance(form.cls, None, m.site(node)))
            record.attrs = {name: value_like(m, field, module, given, node) for name, field in form.fields}
        elif isinstance(form, _Setting):
            values.append(Config(plain=form.plain, nullable=form.nullable))
        elif isinstance(form, Unknown):
            values.append(copy(form))
        elif not isinstance(form, Result):
            values.append(form)
    return m.any_of(values)


def _traced(m: Machine, forms: list[Result], module: Module, given: Arguments, node: Node) -> Value:
    passed = [given.keywords.get(form.source) for form in forms if form.source]
    if len(forms) == len(passed) == 1 and passed[0]:
        return passed[0]
    sources = [option for value in passed if value for option in options(m.narrow(value)) if isinstance(option, Traced)]
    results: list[Result | Traced] = [*(form for form in forms if not form.source or form.certain), *sources]
    kinds = {result.kind for result in results}
    call = graph.add_node(m, Op.FUNCTION, "forward", given, node, kinds.pop() if len(kinds) == 1 else Kind.UNKNOWN)
    call.target = module
    call.certain = any(result.certain for result in results)
    return call
