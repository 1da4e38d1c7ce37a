"""Chooses the pieces of source that must move into postprocs for a value to be replayable."""

from __future__ import annotations

import ast

from fxlint.findings import Declined
from fxlint.queries.pipeline.causes import is_host
from fxlint.queries.pipeline.routes import Blocker, Position
from fxlint.rewrite.pipeline.region import Region, calls_modules, check_results
from fxlint.source import syntax
from fxlint.source.file import SourceFile
from fxlint.trace import flow
from fxlint.trace.record import Frame, Mutation, Site, Trace
from fxlint.trace.values import Collection, Op, Tensor, Traced, leaves, options

_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)


def regions_for(trace: Trace, blocker: Blocker) -> list[Region]:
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
            region = _widened(trace, anchor)
            _absorb(trace, region, list(anchors.values()))
            regions = [other for other in regions if not region.runs(other.site)] + [region]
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


def _widened(trace: Trace, anchor: Site) -> Region:
    """The region around an anchor. A loop that only computes moves whole, so that one instance serves."""
    file, node = anchor.frame.scope.file, anchor.node
    is_used = not isinstance(syntax.parent(file, node), ast.Expr)
    if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load) and is_used:
        region = Region(anchor, node.value if isinstance(node, ast.Starred) else node)
    else:
        region = Region(anchor, None, [syntax.statement_of(file, node)])
    is_lazy = any(isinstance(value, Collection) and value.type == "iterator" for value in anchor.frame.values(node))
    if is_lazy and isinstance(user := syntax.parent(file, node), ast.Call):
        region.expression = user
    for outer in syntax.ancestors(file, node)[1:]:
        if isinstance(outer, syntax.COMPREHENSIONS) and not syntax.encloses(outer.generators[0].iter, node):
            # A generator is not a value that can be handed over; the call that consumes it is.
            consumer = syntax.parent(file, outer) if isinstance(outer, ast.GeneratorExp) else outer
            wider = Region(anchor, consumer) if isinstance(consumer, ast.expr) else None
        elif isinstance(outer, ast.For) and not syntax.encloses(outer.iter, node):
            wider = with_its_collections(Region(anchor, None, [outer]))
        else:
            continue
        if wider is None or any(calls_modules(trace, wider)) or not _can_be_a_proxy(wider):
            break
        wider.site = anchor._replace(loops=tuple(p for p in anchor.loops if not _is_inside(wider, p.frame, p.node)))
        region = wider
    return region


def _can_be_a_proxy(region: Region) -> bool:
    try:
        check_results(region)
    except Declined:
        return False
    return True


def _is_inside(region: Region, frame: Frame, loop: ast.For | ast.While | ast.comprehension) -> bool:
    return frame is region.frame and region.holds(loop.iter if isinstance(loop, ast.comprehension) else loop)


def with_its_collections(region: Region) -> Region | None:
    """A loop with the statements from where the collections that it fills are created."""
    block = syntax.siblings(region.file, region.statements[0])
    first = end = block.index(region.statements[0])
    for name in syntax.names_in(region.statements[0], ast.Load):
        for value in region.frame.values(name):
            if isinstance(value, Collection) and value.changed and not (value.site and region.holds(value.site.node)):
                created = (
                    syntax.statement_of(region.file, value.site.node) if _is_own(region, value) and value.site else None
                )
                if created not in block:
                    return None
                first = min(first, block.index(created))
    region.statements = block[first : end + 1]
    return region


def _is_own(region: Region, collection: Collection) -> bool:
    return collection.site is not None and collection.site.frame is region.frame


def _absorb(trace: Trace, region: Region, work: list[Site]) -> None:
    """Take in the statements just above that only prepare the region's inputs."""
    file = region.file
    statement = syntax.statement_of(file, region.parts[0])
    if region.expression and not _runs_first_and_once(file, region.expression, statement):
        return
    block, best = syntax.siblings(file, statement), region.statements
    trial = Region(region.site, region.expression, best)
    for earlier in reversed(block[: block.index(statement)]):
        alone = Region(region.site, None, [earlier])
        needed = any(alone.runs(site) for site in work) or _cannot_be_passed(alone)
        if not (isinstance(earlier, _SIMPLE) and syntax.has_own_lines(file, earlier) and needed):
            break
        if any(calls_modules(trace, alone)) or any(
            isinstance(t, ast.Attribute) for t in getattr(earlier, "targets", ())
        ):
            break
        trial.statements = [earlier, *trial.statements]
        if not (region.expression and trial.outputs()) and not _is_read_beside(trial, statement):
            best = trial.statements
    region.statements = best


def _is_read_beside(region: Region, statement: ast.stmt) -> bool:
    return any(name.id in region.assigned and not region.holds(name) for name in syntax.names_in(statement, ast.Load))


def _cannot_be_passed(region: Region) -> bool:
    """Whether a statement sets a variable to a tensor constant, or to a tuple with traced values in it."""
    statement = region.statements[0]
    values = region.frame.values(statement.value) if isinstance(statement, ast.Assign) else []
    return isinstance(getattr(statement, "targets", [None])[0], ast.Name) and any(
        (isinstance(value, Tensor) and not value.holder)
        or (
            isinstance(value, Collection)
            and value.type == "tuple"
            and any(isinstance(v, Traced) for v in leaves(value))
        )
        for value in values
    )


def _runs_first_and_once(file: SourceFile, expression: ast.expr, statement: ast.stmt) -> bool:
    between = [each for each in syntax.ancestors(file, expression) if isinstance(each, ast.expr)][1:]
    lazy = (ast.IfExp, ast.BoolOp, ast.Lambda, *syntax.COMPREHENSIONS)
    return isinstance(statement, (*_SIMPLE, ast.Return)) and not any(isinstance(each, lazy) for each in between)
