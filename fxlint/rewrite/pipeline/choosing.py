"""Chooses the pieces of source that must move into postprocs for a value to be replayable."""

from __future__ import annotations

import ast
from dataclasses import replace

from fxlint.findings import Declined
from fxlint.program import dataflow
from fxlint.queries.pipeline.causes import is_host
from fxlint.queries.pipeline.routes import Blocker, Position
from fxlint.rewrite.draft import Draft
from fxlint.rewrite.extraction import results
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Frame, Mutation, Site, Trace
from fxlint.trace.values import Collection, Op, Tensor, Traced, leaves, options

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)


def regions_for(draft: Draft, trace: Trace, blocker: Blocker) -> list[Region]:
    if any(node.op is Op.PARAMETER for node in blocker.nodes):
        raise Declined("the computation uses a parameter, and a postproc may have none")
    # A dataclass of settings becomes a node too, but was made by the constructor.
    sites = [node.site for node in blocker.nodes if node.site.in_graph]
    if blocker.position is Position.FROZEN:
        assert isinstance(blocker.value, Collection)
        made = blocker.value.site
        sites.append(made if made and not blocker.value.changed and made.in_graph else blocker.site)
    if not sites:
        raise Declined("the value is an object of the model's own, which the pipeline cannot hand to a postproc")
    sites += _changes(trace, blocker)
    anchors = {(anchor.frame.function, anchor.node): anchor for anchor in (_anchor(trace, site) for site in sites)}
    regions: list[Region] = []
    # Later and outer anchors come first, so that each takes in what leads up to it.
    for anchor in sorted(
        anchors.values(), key=lambda a: (a.span.end, -a.node.lineno, -a.node.col_offset), reverse=True
    ):
        if not any(region.runs(anchor) for region in regions):
            region = _with_preparations(_widened(Place(trace, anchor, draft=draft)), list(anchors.values()))
            regions = [other for other in regions if not region.runs(other.place.site)] + [region]
    return regions[::-1]


def _anchor(trace: Trace, site: Site) -> Site:
    anchor = next((each for each in site.chain() if is_host(trace, each.frame)), None)
    if anchor is None or anchor.frame.scope.installed:
        raise Declined("part of the computation lies in an installed package")
    return anchor


def _changes(trace: Trace, blocker: Blocker) -> list[Site]:
    """Where the computed values are changed in place before they are used."""
    computed = {flow.place_of(node)[0] for node in blocker.nodes}
    found = []
    for mutation in trace.all(Mutation):
        owners = {flow.place_of(target)[0] for target in options(mutation.target)}
        if trace.order(mutation) < trace.order(blocker.consumer) and owners & computed & set(blocker.nodes):
            found.append(mutation.site)
    return found


def _widened(place: Place) -> Region:
    """The region around an anchor. A loop that only computes moves whole, so that one instance serves."""
    anchor, node, user = place.site, place.node, place.parent(place.node)
    is_lazy = any(isinstance(value, Collection) and value.type == "iterator" for value in anchor.frame.values(node))
    is_value = isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and not isinstance(user, ast.Expr)
    if is_lazy and isinstance(user, ast.Call):
        region = Region(place, expression=user)
    elif isinstance(node, ast.expr) and is_value:
        region = Region(place, expression=node.value if isinstance(node, ast.Starred) else node)
    else:
        region = Region(place, (syntax.statement_of(place.file, node),))
    for outer in place.ancestors(node)[1:]:
        if isinstance(outer, syntax.COMPREHENSIONS) and not syntax.encloses(outer.generators[0].iter, node):
            # A generator is not a value that can be handed over; the call that consumes it is.
            consumer = place.parent(outer) if isinstance(outer, ast.GeneratorExp) else outer
            wider = Region(place, expression=consumer) if isinstance(consumer, ast.expr) else None
        elif isinstance(outer, ast.For) and not syntax.encloses(outer.iter, node):
            wider = with_its_collections(place, outer)
        else:
            continue
        if wider is None or wider.module_uses() or not _can_be_a_proxy(wider):
            break
        loops = tuple(each for each in anchor.loops if not _is_inside(wider, each.frame, each.node))
        region = replace(wider, place=place.at(anchor._replace(loops=loops)))
    return region


def _can_be_a_proxy(region: Region) -> bool:
    try:
        results.check_of_postproc(region)
    except Declined:
        return False
    return True


def _is_inside(region: Region, frame: Frame, loop: ast.For | ast.While | ast.comprehension) -> bool:
    return frame is region.place.site.frame and region.contains(
        loop.iter if isinstance(loop, ast.comprehension) else loop
    )


def with_its_collections(place: Place, loop: ast.For) -> Region | None:
    """A loop with the statements from where the collections that it fills are created."""
    block, frame = syntax.siblings(place.file, loop), place.site.frame
    first = end = block.index(loop)
    for value in (value for name in syntax.names_in(loop, ast.Load) for value in frame.values(name)):
        if isinstance(value, Collection) and value.changed and not place.happens_in(value.site, [loop]):
            is_own = value.site is not None and value.site.frame is frame
            created = syntax.statement_of(place.file, value.site.node) if is_own and value.site else None
            if created not in block:
                return None
            first = min(first, block.index(created))
    return Region(place, tuple(block[first : end + 1]))


def _with_preparations(region: Region, work: list[Site]) -> Region:
    """With the statements just above that only prepare the region's inputs."""
    place, file = region.place, region.place.file
    statement = syntax.statement_of(file, region.nodes[0])
    is_simple = isinstance(statement, (*_SIMPLE, ast.Return))
    if region.expression and not (is_simple and dataflow.is_unconditional(file, region.expression, statement)):
        return region
    block, trial = syntax.siblings(file, statement), region
    for earlier in reversed(block[: block.index(statement)]):
        alone = Region(place, (earlier,))
        needed = any(alone.runs(site) for site in work) or _cannot_be_passed(place.site.frame, earlier)
        if not (isinstance(earlier, _SIMPLE) and needed):
            break
        if alone.module_uses() or any(isinstance(t, ast.Attribute) for t in getattr(earlier, "targets", ())):
            break
        trial = replace(trial, statements=(earlier, *trial.statements))
        if not (region.expression and trial.outputs):
            region = trial
    return region


def _cannot_be_passed(frame: Frame, statement: ast.stmt) -> bool:
    """Whether a statement sets a variable to a tensor constant, or to a tuple with traced values in it."""
    if not (isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)):
        return False
    values = frame.values(statement.value)
    tuples = (value for value in values if isinstance(value, Collection) and value.type == "tuple")
    holds_traced = any(isinstance(leaf, Traced) for value in tuples for leaf in leaves(value))
    return holds_traced or any(isinstance(value, Tensor) and not value.holder for value in values)
