"""Keeps down the number of options that a value has."""

from __future__ import annotations

from functools import reduce

from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.trace.conditions import Condition, Conditions
from fxlint.trace.record import TracerName
from fxlint.trace.values import Config, Const, Module, Op, Traced, Unknown

MAX_OPTIONS = {"torchrec": 24, "fx": 8}
MAX_TRACED_OPTIONS = 3

Options = list[tuple[Condition, Value]]


def pooled(conditions: Conditions, found: Options) -> Options:
    """One node for the options that behave alike, so that later steps are taken once and not for each."""
    pools: dict[object, Options] = {}
    for when, value in found:
        is_plain = isinstance(value, Traced) and not (value.hint and value.kind is Kind.UNKNOWN)
        key = (value.kind, value.certain) if isinstance(value, Traced) and is_plain else value
        pools.setdefault(key, []).append((when, value))
    kept = []
    for pool in pools.values():
        last = pool[-1][1]
        if len(pool) > 1 and isinstance(last, Traced):
            choice = Traced(Op.CHOICE, last.name, [value for _, value in pool], {}, last.site)
            choice.kind, choice.certain = last.kind, last.certain
            last = choice
        kept.append((reduce(conditions.either, (when for when, _ in pool)), last))
    return kept


def coarsened(conditions: Conditions, found: Options, tracer: TracerName) -> Options:
    """Fewer options. For the pipeline all modules are kept, since each may be a lookup."""
    room = MAX_OPTIONS[tracer] // 2
    concrete = [option for option in found if isinstance(option[1], Const | Config)]
    modules = [option for option in found if isinstance(option[1], Module)]
    others = [option for option in found if not isinstance(option[1], Const | Config | Module)]
    surplus = modules[room:] if tracer == "fx" else []
    kept = modules[: len(modules) - len(surplus)] + others[:room]
    groups = (
        (concrete, Config()),
        (others[room:], Unknown("it has many sources")),
        (surplus, Module(None, None, None)),
    )
    for group, stand_in in groups:
        if group:
            kept.append((reduce(conditions.either, (when for when, _ in group)), stand_in))
    return kept
