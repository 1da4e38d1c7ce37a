"""Every place at which the real tracer would raise, each once and with its reason."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from fxlint.knowledge import exporting, libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import last_name
from fxlint.queries.contexts import feeding_lookups
from fxlint.queries.export.strictness import runs_python
from fxlint.queries.needs import Needs, SiteNeeds, lies_behind_an_unknown, site_needs
from fxlint.queries.outputs import refused_outputs
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import ALWAYS, Condition
from fxlint.trace.record import Demand, Frame, Need, Obstacle, Raised, Rejection, Site, Trace
from fxlint.trace.values import Op, Traced, Wrapped

_OBSTACLES = {
    Need.TRUTH: Obstacle.BRANCH,
    Need.ITERATION: Obstacle.ITERATION,
    Need.STAR: Obstacle.UNPACKING,
    Need.KEYWORDS: Obstacle.UNPACKING,
    Need.LENGTH: Obstacle.LENGTH,
    Need.INDEX: Obstacle.CONVERSION,
    Need.NUMBER: Obstacle.CONVERSION,
    Need.ITEM_ASSIGNMENT: Obstacle.ITEM_ASSIGNMENT,
}


class Stop(NamedTuple):
    site: Site
    obstacle: Obstacle
    when: Condition
    """The configurations in which tracing stops here."""
    value: Traced | None = None
    subject: str = ""
    """The function, method or class that is at fault."""
    parent: ast.AST | None = None
    """The construct that asks Python for the value."""
    related: Site | None = None
    """Where the error is raised, if the place to mend is another."""


def stops_of(trace: Trace) -> list[Stop]:
    events: list[Demand | Rejection | Raised] = [*trace.demands(), *trace.all(Raised)]
    events += [event for event in trace.all(Rejection) if event.value is None or event.value.certain]
    found: dict[tuple[ast.AST, Obstacle], Stop] = {}
    for event in sorted(events, key=trace.order):
        stop = _stop_for(event)
        if trace.capture and lies_behind_an_unknown(trace, stop.site):
            continue
        stop = (not trace.capture and _lost_wrap(trace, stop)) or stop
        key = (_whole_test(stop), stop.obstacle)
        if key not in found:
            if trace.can_happen(stop.when):
                found[key] = stop
        elif trace.outer:  # a caller may rule out the first way there, and not this one
            found[key] = found[key]._replace(when=trace.conditions.either(found[key].when, stop.when))
    outputs = [Stop(site, Obstacle.OUTPUT, site.when, subject=what) for site, what in refused_outputs(trace)]
    if capture := trace.capture:
        # An fx graph still has the operations that need data.
        kept = (stop for stop in found.values() if exporting.words_of(stop.subject) or capture.runs(stop.site))
        return [*_broken_wraps(trace), *(e for e in kept if not _is_deferred(trace, e)), *outputs]
    return [*_broken_wraps(trace), *found.values(), *outputs, *_compiled_postprocs(trace)]


def _is_deferred(trace: Trace, stop: Stop) -> bool:
    """Whether torch.export leaves a check or conversion to run time."""
    if not runs_python(trace, stop.site):
        if stop.obstacle is Obstacle.LIBRARY_CALL:
            return "stops" not in exporting.words_of(stop.subject)
        is_of_a_number = trace.staging and stop.value and stop.value.kind is Kind.NUMBER
        is_called = isinstance(stop.parent, ast.Call) and last_name(stop.parent) not in ("range", "bool", "any", "all")
        converts = is_called and stop.obstacle is not Obstacle.ITERATION
        return converts or (isinstance(stop.parent, ast.Assert) and not is_of_a_number)
    is_bare = isinstance(stop.parent, ast.Assert) and stop.parent.msg is None
    return is_bare and stop.value is not None and stop.value.kind is Kind.NUMBER


def stop_sites(trace: Trace) -> dict[Site, tuple[str, ...]]:
    """Where tracing stops, in the trace itself or in a call that it links to, and what it needs to get there."""
    needs = Needs(trace)
    return {site: needs.of(place) for site, place in trace.gathered(_sites)}


def _sites(trace: Trace) -> Iterator[tuple[tuple[Site, SiteNeeds], Condition]]:
    return (((stop.site, site_needs(trace, stop.site)), stop.when) for stop in trace.derived(stops_of))


def _stop_for(event: Demand | Rejection | Raised) -> Stop:
    if isinstance(event, Rejection):
        return Stop(event.site, event.obstacle, event.when, event.value, event.subject, related=event.related)
    if isinstance(event, Raised):
        value = event.cause.value
        tested = value if isinstance(value, Traced) else None
        return Stop(event.cause.site, Obstacle.TYPE_CHECK, event.site.when, tested, related=event.site)
    site = event.site
    while isinstance(site.node, ast.BoolOp) and event.value in site.frame.values(site.node.values[-1]):
        site = site.at(site.node.values[-1])
    stop = Stop(site, _OBSTACLES[event.need], event.when, event.value, parent=event.parent)
    if event.need is Need.TRUTH and isinstance(_enclosing(event.site)[1], ast.Assert):
        return stop._replace(obstacle=Obstacle.ASSERT)
    return stop


def _whole_test(stop: Stop) -> ast.AST:
    """The operands of one test are one defect."""
    return _enclosing(stop.site)[0] if stop.obstacle in (Obstacle.BRANCH, Obstacle.ASSERT) else stop.site.node


def _enclosing(site: Site) -> tuple[ast.AST, ast.AST | None]:
    """The outermost `and`, `or` or `not` that a site is an operand of, and the construct around that."""
    node, *around = syntax.ancestors(site.frame.scope.file, site.node)
    while around and isinstance(around[0], (ast.BoolOp, ast.UnaryOp)):
        node = around.pop(0)
    return node, around[0] if around else None


def _lost_wrap(trace: Trace, stop: Stop) -> Stop | None:
    """The outermost call on the way to a stop of a function that is wrapped, but not under this name."""
    for site in reversed(list(stop.site.chain())):
        function, call = site.frame.function, site.frame.caller
        if not (function and call) or function.owner or function.closure or not isinstance(call.node, ast.Call):
            continue
        is_covered = any(isinstance(callee, Wrapped) for callee in call.frame.values(call.node.func))
        if not is_covered and trace.symbols.is_wrapped(function):
            return Stop(call, Obstacle.WRAP_LOST, stop.when, stop.value, function.name, related=stop.site)
    return None


def _broken_wraps(trace: Trace) -> Iterator[Stop]:
    scopes = [trace.root.cls.scope] if trace.root.cls else []
    for scope in dict.fromkeys([*scopes, *(frame.scope for frame in trace.all(Frame))]):
        for name, node in trace.symbols.wrapped_methods(scope):
            yield Stop(Site(node, Frame(scope), ALWAYS, (), True), Obstacle.WRAP_ON_METHOD, ALWAYS, subject=name)


def _compiled_postprocs(trace: Trace) -> Iterator[Stop]:
    """The pipeline tests a postproc for truth, which asks a compiled module for a length that it lacks."""
    for node in trace.derived(feeding_lookups):
        if node.op is Op.MODULE and node.module.library == libraries.COMPILED_MODULE:
            yield Stop(
                node.site,
                Obstacle.TRANSFORMED,
                node.site.when,
                next(iter(flow.traced_in(node.inputs)), node),
                "torch.compile",
            )
