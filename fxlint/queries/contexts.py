"""Tells apart the situations in which one function is traced, as far as a fix inside it could care."""

from __future__ import annotations

import ast

from fxlint.program.definitions import Value
from fxlint.trace import flow
from fxlint.trace.record import Frame, Trace
from fxlint.trace.values import Collection, Config, Instance, Traced


def context_of(trace: Trace, frame: Frame) -> int:
    """A digest of the receiver's class, and of the kinds of value that each expression of a function took."""
    known = trace.derived(_known)
    if frame.function not in known:
        feeding = trace.derived(feeding_lookups)
        calls = trace.derived(frames_by_function).get(frame.function.node, []) if frame.function else []
        kinds = {
            (node, _kind(option), option in feeding)
            for call in calls
            for node in call.seen
            for option in call.values(node)
        }
        known[frame.function] = hash(frozenset(kinds))
    return known[frame.function]


def frames_by_function(trace: Trace) -> dict[ast.AST, list[Frame]]:
    """Ask through `Trace.derived`."""
    frames: dict[ast.AST, list[Frame]] = {}
    for frame in trace.all(Frame):
        if frame.function:
            frames.setdefault(frame.function.node, []).append(frame)
    return frames


def feeding_lookups(trace: Trace) -> dict[Traced, None]:
    return flow.upstream(filter(flow.is_lookup_call, trace.all(Traced))) if trace.traits.plans_lookups else {}


def _kind(value: Value) -> object:
    if isinstance(value, Traced):
        return value.op, value.kind, value.certain
    if isinstance(value, Instance):
        return value.cls and value.cls.node, value.library
    if isinstance(value, Config):
        return value.plain, value.nullable, value.volatile, value.hint and value.hint.name
    return value.type if isinstance(value, Collection) else type(getattr(value, "value", value))


def _known(trace: Trace) -> dict[object, int]:
    return {}
