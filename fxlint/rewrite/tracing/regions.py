"""The general repair: moves the smallest piece of a function that can go into a wrapped helper."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

from fxlint.budget import MAX_EXTRA_STATEMENTS
from fxlint.findings import Declined, Fix, all_reasons
from fxlint.knowledge import libraries, proxies
from fxlint.program import dataflow
from fxlint.rewrite.draft import Draft
from fxlint.rewrite.extraction import helper
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Node, Place
from fxlint.source import syntax
from fxlint.trace.record import Link, Need, Raised
from fxlint.trace.values import Collection, Tensor

_LAZY = frozenset(f"builtins.{name}" for name in ("range", "zip", "map", "filter", "enumerate", "reversed", "iter"))
_PASSED_ON = (ast.Starred, ast.Slice, ast.FormattedValue, ast.GeneratorExp)


def extract(place: Place, start: Node | None = None, *, with_layers: bool = True) -> Fix:
    """Try each region around `start`. If none can move, give the reason of the smallest."""
    first_reason = ""
    for region in _candidates(place, start or place.node):
        try:
            alone = helper.drafted(replace(region, place=place.afresh()), with_layers=with_layers)
            return _grouped(region, alone, with_layers).fix("Move this into a wrapped helper")
        except Declined as reason:
            first_reason = first_reason or str(reason)
    raise Declined(first_reason or "no part of the lambda around it can move into a wrapped helper")


def extract_without_layers(place: Place) -> Fix:
    """Layers inside a helper are lost to graph passes, so other repairs get their turn before that."""
    return extract(place, with_layers=False)


def _grouped(region: Region, alone: Draft, with_layers: bool) -> Draft:
    """One helper for neighbouring checks that all stop the trace, if that is as safe as one for each."""
    place, own = region.place, region.nodes[0]

    def belongs(statement: ast.stmt) -> bool:
        if not syntax.is_check(statement):
            return False
        tests_a_type = any(place.happens_in(each.cause.site, [statement]) for each in place.trace.all(Raised))
        return tests_a_type or any(demand.value.certain for demand in place.demands(statement))

    if len(region.nodes) > 1 or not isinstance(own, ast.stmt) or not belongs(own):
        return alone
    block = syntax.siblings(place.file, own)
    index = block.index(own)
    group = (*list(takewhile(belongs, block[:index][::-1]))[::-1], *takewhile(belongs, block[index:]))
    try:
        together = helper.drafted(Region(place.afresh(), group), with_layers=with_layers) if len(group) > 1 else alone
    except Declined:
        return alone
    return together if all_reasons(together.risks) in (None, all_reasons(alone.risks)) else alone


def _candidates(place: Place, start: Node) -> Iterator[Region]:
    for node in place.ancestors(start):
        if isinstance(node, ast.Lambda):
            return
        if isinstance(node, ast.stmt):
            yield from _statement_regions(place, node)
            return
        if isinstance(node, ast.expr) and _can_stand_alone(place, node):
            yield Region(place, expression=node)


def _can_stand_alone(place: Place, node: ast.expr) -> bool:
    """Whether a Proxy in the place of an expression would let the trace go on."""
    around = place.parent(node)
    if isinstance(node, (*_PASSED_ON, ast.Name)) or not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return False
    if isinstance(node, ast.Call) and place.library_name(node.func) in _LAZY:
        return False
    if any(demand.site.node is node and demand.parent is not node for demand in place.demands(node)):
        return False
    if isinstance(around, ast.keyword):
        around = place.parent(around)
    if isinstance(around, ast.Call):
        name = place.library_name(around.func)
        is_builtin = name.startswith("builtins.") and name != "builtins.abs"
        is_legacy_constructor = name.startswith("torch.") and name.endswith("Tensor")
        needs_value = is_builtin or is_legacy_constructor or name in proxies.NEVER_RECORDED or name.startswith("numpy.")
        return node is not around.func and not needs_value
    if isinstance(around, ast.Attribute) and isinstance(node, ast.Call):
        return place.library_name(node.func) not in libraries.DTYPE_INFO
    if isinstance(around, (ast.If, ast.IfExp, ast.While, ast.Assert)):
        return node is not around.test
    if isinstance(around, (ast.withitem, ast.Expr)):
        return False
    if isinstance(around, ast.Subscript):
        return isinstance(around.ctx, ast.Load)
    is_negated = isinstance(around, ast.UnaryOp) and isinstance(around.op, ast.Not)
    is_tested = isinstance(around, ast.Compare) and not _can_stand_alone(place, around)
    return not (
        is_negated or is_tested or isinstance(around, (*_PASSED_ON[::2], ast.BoolOp, ast.For, ast.comprehension))
    )


def _statement_regions(place: Place, statement: ast.stmt) -> Iterator[Region]:
    block = syntax.siblings(place.file, statement)
    index = block.index(statement)
    if guards := _concrete_guards(place, statement):
        yield Region(place, (statement,), guards=guards)
    first = _with_creations(place, block, index)
    if Region(place, (statement,)).returns and not dataflow.ends_flow([statement]):
        yield Region(place, tuple(block[first:]))
        return
    for last in range(index, min(index + MAX_EXTRA_STATEMENTS + 1, len(block))):
        yield Region(place, tuple(block[first : last + 1]))


def _concrete_guards(place: Place, statement: ast.stmt) -> tuple[ast.expr, ...]:
    """The leading tests of `if a and b:` that the tracer can decide, such as `mask is not None`."""
    if not isinstance(statement, ast.If) or statement.orelse or Region(place, (statement,)).returns:
        return ()
    test = statement.test
    if not (isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)):
        return ()
    sites = [demand.site for demand in place.trace.demands(Need.TRUTH)]
    sites += [link.site for link in place.trace.all(Link) if link.callee.has_stops]
    stopping = {each.node for site in sites for each in site.chain()} | {place.node}
    last = len(test.values) - 1
    count = next((i for i, part in enumerate(test.values) if not stopping.isdisjoint(syntax.walk(part))), last)
    return tuple(test.values[:count])


def _with_creations(place: Place, block: list[ast.stmt], index: int) -> int:
    """The first statement to move. A list or constant tensor that the code fills must be created in the helper too."""
    filled: set[str] = set()
    for node in syntax.walk(block[index]):
        is_store = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        subject = node.target if isinstance(node, ast.AugAssign) else getattr(node, "value", None)
        if isinstance(subject, ast.Name) and (is_store or isinstance(node, (ast.Attribute, ast.AugAssign))):
            values = place.values(subject)
            is_constant = bool(values) and all(isinstance(value, Tensor) for value in values)
            is_changed = any(isinstance(value, Collection) and value.changed for value in values)
            if is_changed or (is_constant and not isinstance(node, ast.Attribute)):
                filled.add(subject.id)
    nearby = range(max(index - MAX_EXTRA_STATEMENTS, 0), index)
    creating = [i for i in nearby if isinstance(block[i], ast.Assign) and filled & set(dataflow.bound_in([block[i]]))]
    return min(creating, default=index)
