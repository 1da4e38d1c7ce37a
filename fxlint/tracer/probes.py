"""Enters the leaves that can bear on a lookup, to learn what they do besides returning a value."""

from __future__ import annotations

from fxlint.trace import flow
from fxlint.trace.record import Frame, Link, Log
from fxlint.trace.values import Arguments, Op, Traced
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Machine


def probe_leaves(m: Machine, *, is_part: bool) -> None:
    """A leaf after the last lookup matters only in a part, where a lookup of its parent may follow."""
    nodes = list(m.events.all(Traced))
    calls = [node for node in nodes if flow.is_lookup_call(node)]
    upstream = flow.upstream(calls)
    has_steps = not all(node.op is Op.INPUT or flow.is_step(node) for node in upstream)
    last = max(map(m.events.order, (*calls, *m.events.all(Link))), default=0)
    for leaf in nodes:
        if leaf.op is Op.MODULE and leaf in upstream:
            list(hierarchy.descendants(m, leaf.module))
        is_readable = leaf.op is Op.WRAPPED or (leaf.op is Op.MODULE and leaf.module.cls and not leaf.module.is_lookup)
        if is_readable and (is_part or m.events.order(leaf) < last):
            owners = (flow.place_of(value)[0] for value in flow.traced_in(leaf.inputs))
            takes_a_source = any(owner in upstream or getattr(owner, "op", None) is Op.INPUT for owner in owners)
            if takes_a_source or leaf in upstream or (has_steps and leaf.op is Op.WRAPPED):
                m.insides[leaf] = _inside(m, leaf)
        elif leaf.op is Op.MODULE and leaf in upstream and not leaf.module.is_lookup:
            m.insides[leaf] = _inside(m, leaf)


def _inside(m: Machine, leaf: Traced) -> Log:
    events = Log()
    with m.outside_the_trace(leaf.site.when):
        m.frame, m.events, m.tracing, m.probing = Frame(leaf.site.frame.scope), events, True, True
        try:
            if leaf.target:
                m.call(leaf.target, Arguments(leaf.args, leaf.kwargs), leaf.site.node)
        finally:
            m.probing = False
    return events
