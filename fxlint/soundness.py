"""What a fix has to leave in order besides the findings, in plain data that can be compared before and after it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from fxlint.budget import MAX_FEEDERS
from fxlint.findings import BLIND_SPOT, Finding, LookupVerdict
from fxlint.knowledge.operations import Kind
from fxlint.queries.blind_spots import blind_spots
from fxlint.source import syntax
from fxlint.source.tokens import squeezed
from fxlint.trace import flow
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Op


def blind_spots_in(model: Trace) -> Iterable[Finding]:
    for site in filter(None, (each.in_project() for each in model.gathered(blind_spots))):
        yield Finding(BLIND_SPOT, "", site.span, "", scope=site.frame.qualified_name, fed_by=feeders(site))


def feeders(site: Site) -> tuple[tuple[Path, str], ...]:
    """The wrapped calls and the sizes that some code is computed from, the nearest first. A fix makes such Proxies."""
    found = dict.fromkeys(flow.traced_in(value for node in syntax.walk(site.node) for value in site.frame.values(node)))
    nodes = list(found)
    for node in nodes:
        for source in flow.traced_in(node.inputs) if len(nodes) < MAX_FEEDERS else ():
            if source not in found:
                found[source] = None
                nodes.append(source)
    made = (
        each.site for each in nodes if each.op in (Op.WRAPPED, Op.SUMMARY) or each.kind in (Kind.NUMBER, Kind.SHAPE)
    )
    return tuple(dict.fromkeys((each.frame.scope.file.path, squeezed(each.code)) for each in made))


def routes_in(model: Trace) -> Iterable[LookupVerdict]:
    """The verdict on each call of a lookup, were its pipeline to run postprocs and nothing to stop the trace."""
    from fxlint.queries.pipeline.verdicts import Pipeline

    for trace in (each for each in model.linked() if each.traits.plans_lookups):
        pipeline = trace.derived(Pipeline)
        for route in (each for each in pipeline.routes if each.call.site.in_graph):
            yield LookupVerdict(*route.key, *pipeline.route_verdict(route, despite_the_switch=True))
