"""Which operations of a captured model read which values."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fxlint.program.definitions import Value
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import ALWAYS, Condition
from fxlint.trace.record import Frame, Site, Trace
from fxlint.trace.values import Op, Traced, guarded


class Read(NamedTuple):
    reader: Traced
    when: Condition
    is_sure: bool
    """False where the value is one of many that were pooled."""


def reads(trace: Trace) -> dict[Traced, list[Read]]:
    """Each value's, in order. Ask through `Trace.derived`."""
    found: dict[Traced, list[Read]] = {}
    for node in trace.all(Traced):
        for guard, option in (each for value in node.inputs for each in guarded(value)):
            when = trace.conditions.both(node.site.when, guard)
            for given in flow.traced_in([option]):
                for source in unpooled([given]):
                    found.setdefault(source, []).append(Read(node, when, given is source))
    return found


def unpooled(values: Iterable[Value]) -> list[Traced]:
    """The nodes among some values, with those that a choice or a record stands for in its place."""
    found = dict.fromkeys(flow.traced_in(values))
    pending = list(found)
    for each in pending:
        new = [part for part in flow.traced_in(each.inputs) if part not in found] if each.op in _GROUPS else []
        pending += new
        found.update(dict.fromkeys(new))
    return [each for each in found if each.op not in _GROUPS]


_GROUPS = (Op.CHOICE, Op.CONSTRUCT)


def read_after(trace: Trace, value: Traced, event: object) -> Iterator[Read]:
    return (each for each in trace.derived(reads).get(value, ()) if trace.order(each.reader) > trace.order(event))


def feeding_the_output(trace: Trace) -> set[Traced]:
    """Ask through `Trace.derived`."""
    results = unpooled([trace.output] if trace.output else [])
    return {*results, *flow.upstream(results)}


def root_frame(trace: Trace) -> Frame | None:
    """The call of the model's own `forward`. A Sequential has none."""
    return next((each for each in trace.all(Frame)[:1] if each.owner is trace.root), None)


def always_holds(trace: Trace, condition: Condition) -> bool:
    """On every path that gets to the end of the model."""
    frame = root_frame(trace)
    return trace.conditions.implies(frame.returns[-1][0] if frame and frame.returns else ALWAYS, condition)


def within(site: Site, frame: Frame | None) -> Site:
    """The step of a site's chain of calls that is taken in a frame, or else the site itself."""
    return next((each for each in site.chain() if each.frame is frame), site)


def returned(trace: Trace) -> Iterator[tuple[Site, Value]]:
    """What the model may return, each with the expression in its `forward` that does."""
    frame = root_frame(trace)
    if not (frame and frame.function):
        return
    for statement in syntax.walk(frame.function.node):
        if isinstance(statement, ast.Return) and statement.value:
            for path, value in frame.evaluations(statement.value):
                for guard, option in guarded(value):
                    if trace.can_happen(path, guard):
                        yield Site(statement.value, frame, trace.conditions.both(path, guard), (), True), option
