"""What the pipeline's planning trace leaves behind in the live model."""

from __future__ import annotations

import ast
from typing import NamedTuple

from fxlint.queries.state_updates import is_lost, is_read_back, subject_of, written_by
from fxlint.queries.tensor_changes import tensor_changes
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Mutation, Need, Rejection, Site, Trace
from fxlint.trace.values import Collection, Module


class Write(NamedTuple):
    site: Site
    name: str
    keeps_proxy: bool


def planning_writes(trace: Trace) -> list[Write]:
    """Ask through `Trace.derived`."""
    found: dict[object, Write] = {}
    for event in trace.all(Mutation):
        site, target = event.site, event.target
        if not (site.in_graph and isinstance(target, (Module, Collection))) or (target.site and target.site.in_graph):
            continue
        if any(each.site.node is site.node for each in trace.all(Rejection)) or _lies_behind_a_stop(trace, site):
            continue
        keeps_proxy = bool(flow.traced_in(written_by(site)))
        if isinstance(target, Module) and isinstance(site.node, ast.Attribute):
            # Filling a cache does no harm, unless it is filled with a Proxy.
            matters = is_read_back(trace, site, target, site.node) if keeps_proxy else _accumulates(trace, event)
        else:
            matters = is_lost(trace, event)
        if matters and trace.can_happen(site.when, trace.while_tracing):
            found.setdefault((target, event.part), Write(site, subject_of(site), keeps_proxy))
    for change in trace.derived(tensor_changes):
        holder, born = change.tensor.holder, change.tensor.site
        if holder and change.accumulates and not change.traced_operands and not (born and born.in_graph):
            found.setdefault(holder, Write(change.event.site, holder[1], False))
    return list(found.values())


def _lies_behind_a_stop(trace: Trace, write: Site) -> bool:
    """The tracer raises at a branch on a Proxy, and never gets inside."""
    tests = (each.site for each in trace.demands(Need.TRUTH) if each.site.frame is write.frame)
    statements = (syntax.statement_of(each.frame.scope.file, each.node) for each in tests)
    return any(isinstance(each, ast.If) and syntax.encloses(each, write.node) for each in statements)


def _accumulates(trace: Trace, event: Mutation) -> bool:
    """Whether the new value is computed from the old one, so that writing it twice differs from writing it once."""
    statement = syntax.statement_of(event.site.frame.scope.file, event.site.node)
    reads = (each for each in syntax.walk(statement) if isinstance(each, ast.Attribute) and each.attr == event.part)
    return (isinstance(statement, ast.AugAssign) or len(list(reads)) > 1) and is_lost(trace, event)
