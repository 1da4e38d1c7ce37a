"""Questions about a trace that completes: what reads what, and where gradients flow."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, takewhile
from typing import Any, TypeVar

from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.queries.stops import stop_sites
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import NEVER
from fxlint.trace.record import Demand, Frame, Link, Site, Trace
from fxlint.trace.values import Config, Module, Op, Traced, Unknown, leaves, options

N = TypeVar("N", bound=ast.expr)


def calls_module(node: Traced) -> bool:
    """Whether a node stands for a leaf, or for a child that has a trace of its own."""
    return isinstance(node.target, Module)


def readers(trace: Trace) -> dict[Traced, list[Traced]]:
    """For each node, the nodes that take it as an argument. Ask through `Trace.derived`."""
    found: dict[Traced, list[Traced]] = {}
    for node in trace.all(Traced):
        for source in flow.traced_in(node.inputs):
            found.setdefault(source, []).append(node)
    return found


def nodes_by_frame(trace: Trace) -> dict[Frame, list[Traced]]:
    """For each call, the nodes that it or its callees made. Ask through `Trace.derived`."""
    found: dict[Frame, list[Traced]] = defaultdict(list)
    for _, nodes in groupby(trace.all(Traced), lambda node: node.site.frame):
        made = list(nodes)
        for each in dict.fromkeys(site.frame for site in made[0].site.chain()):
            found[each] += made
    return found


def expressions(trace: Trace, kind: type[N], wanted: Callable[[N], object] = bool) -> Iterator[tuple[N, Site]]:
    """The wanted expressions of one type that the tracer, and not only the running model, gets to."""
    return _while_tracing(trace, (each for each in trace.derived(_evaluated)[kind] if wanted(each[0])))


def naming(trace: Trace, kind: type[N], name: str) -> Iterator[tuple[N, Site]]:
    """Those of `expressions` that are an attribute of a name, or a string that spells it."""
    return _while_tracing(trace, trace.derived(_evaluated)[kind, name])


def lost_seeds(trace: Trace) -> list[Site]:
    """In each function, the last call that makes or seeds a generator for its nodes. No graph records the call."""
    return [sites[-1] for sites in by_function(_seeding_calls(trace))]


def _seeding_calls(trace: Trace) -> Iterator[Site]:
    used = {
        (node.site.frame, each)
        for node in trace.all(Traced)
        if "generator" in node.kwargs
        for each in options(node.kwargs["generator"])
    }
    calls = expressions(trace, ast.Call, lambda call: last_name(call) in ("Generator", "manual_seed")) if used else ()
    for call, site in calls:
        seeds = last_name(call) == "manual_seed"
        subjects = [call, call.func.value] if seeds and isinstance(call.func, ast.Attribute) else [call]
        is_kept = any(isinstance(each, ast.Attribute) for each in getattr(statement_of(site), "targets", ()))
        if not is_kept and any((site.frame, value) in used for each in subjects for value in site.frame.values(each)):
            yield site


def is_untraceable_transform(trace: Trace) -> bool:
    """Whether the root has neither layers nor parameters and does not trace, like most data augmentations."""
    return not trace.derived(_has_layers) and bool(stop_sites(trace))


def _has_layers(trace: Trace) -> bool:
    is_own = any(node.op is Op.PARAMETER or calls_module(node) for node in trace.all(Traced))
    return is_own or any(link.callee.derived(_has_layers) for link in trace.all(Link))


def ancestors(site: Site) -> tuple[ast.AST, ...]:
    """The nodes around a site, innermost first."""
    return syntax.ancestors(site.frame.scope.file, site.node)[1:]


def statement_of(site: Site) -> ast.stmt:
    return next(node for node in (site.node, *ancestors(site)) if isinstance(node, ast.stmt))


def is_check(site: Site) -> bool:
    """Whether all that a test can do is raise, which is not silent."""
    statement = statement_of(site)
    if isinstance(statement, ast.If):
        return not statement.orelse and isinstance(statement.body[0], ast.Raise)
    return isinstance(statement, ast.Assert) or (
        isinstance(statement, ast.Expr) and last_name(statement.value) == "_assert"
    )


def by_function(sites: Iterable[Site]) -> Iterable[list[Site]]:
    """The sites in each function, in the order of the source."""
    groups: dict[object, dict[ast.AST, Site]] = {}
    for site in sites:
        groups.setdefault(site.frame.function and site.frame.function.node, {}).setdefault(site.node, site)
    return [sorted(group.values(), key=lambda site: syntax.start(site.node)) for group in groups.values()]


def inside(site: Site, frame: Frame, blocks: Iterable[ast.stmt | ast.expr]) -> bool:
    """Whether a site is in one of some blocks of a frame, or in a call made there."""
    place = next((each.node for each in site.chain() if each.frame is frame), None)
    return place is not None and any(syntax.encloses(block, place) for block in blocks)


def without_docstring(body: list[ast.stmt]) -> list[ast.stmt]:
    first = body[0].value if isinstance(body[0], ast.Expr) else None
    return body if syntax.text_in(first) is None else body[1:]


def may_be_traced(trace: Trace, values: Iterable[Value], event: object) -> bool:
    """Whether values that look concrete could be traced: they are unknown, or may come from a stop such as `len(x)`."""
    parts = [leaf for value in values for leaf in leaves(value)]
    if any(isinstance(part, Unknown) for part in parts):
        return True
    computed = any(isinstance(part, Config) and part.holder is None for part in parts)
    earlier = takewhile(lambda each: trace.order(each) < trace.order(event), trace.all(Link))
    is_after_own = any(trace.order(demand) < trace.order(event) for demand in trace.all(Demand)[:1])
    return computed and (trace.follows_a_stop or is_after_own or any(link.callee.has_demands for link in earlier))


def from_data(trace: Trace) -> set[Traced]:
    """The nodes that depend on the elements of an input, and not only on its size. Ask through `Trace.derived`."""
    found: set[Traced] = set()
    for node in trace.all(Traced):
        if node.op in (Op.INPUT, Op.ARGUMENT) or not found.isdisjoint(flow.data_sources(node)):
            found.add(node)
    return found


def with_gradient(trace: Trace) -> set[Traced]:
    """The nodes that a gradient can flow back from. Ask through `Trace.derived`."""
    found: set[Traced] = set()
    for node in trace.all(Traced):
        if flow.is_gradient_origin(node) or not found.isdisjoint(flow.gradient_sources(node)):
            found.add(node)
    return found


def trained_by_output(trace: Trace) -> set[Traced]:
    """The nodes that the backward pass goes through. Ask through `Trace.derived`."""
    found: set[Traced] = set()
    pending = list(flow.traced_in([trace.output] if trace.output else []))
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += flow.gradient_sources(node)
    return found & trace.derived(with_gradient)


def _while_tracing(trace: Trace, evaluated: Iterable[tuple[N, Frame]]) -> Iterator[tuple[N, Site]]:
    for node, frame in evaluated:
        traced = (when for when, _ in frame.evaluations(node) if trace.conditions.meet(when, trace.while_tracing))
        if when := next(traced, NEVER):
            yield node, Site(node, frame, when, (), True)


def _evaluated(trace: Trace) -> dict[object, list[tuple[Any, Frame]]]:
    """Attributes and constants by type and name, variables not at all, and the rest by type."""
    found: dict[object, list[tuple[Any, Frame]]] = defaultdict(list)
    for frame in trace.all(Frame):
        for node in frame.seen:
            if type(node) is ast.Attribute:
                found[ast.Attribute, node.attr].append((node, frame))
            elif type(node) is ast.Constant:
                found[ast.Constant, node.value].append((node, frame))
            elif type(node) is not ast.Name:
                found[type(node)].append((node, frame))
    return found
