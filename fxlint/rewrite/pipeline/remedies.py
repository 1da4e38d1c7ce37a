"""Picks the fix for a cause, and holds it back where pipelining a lookup would change results.

A lookup that is not pipelined is slow but right. Once it is pipelined, every other defect on its route
takes effect, so the defects of a route are fixed all together or not at all.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import replace

from fxlint.budget import Exhausted
from fxlint.findings import Declined, Fix, all_reasons
from fxlint.program.classes import Class
from fxlint.program.symbols import Symbols
from fxlint.queries.pipeline.causes import Cause, Flaw
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.rewrite.draft import Draft, snake_case
from fxlint.rewrite.extraction import instances, postproc
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.pipeline import adjustments, containers, early, members
from fxlint.rewrite.pipeline.choosing import regions_for
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.trace.record import Models, Trace
from fxlint.trace.values import Op

Remedy = Callable[[Trace, Cause], Fix]


def move_into_postprocs(trace: Trace, cause: Cause) -> Fix:
    draft = Draft(trace.symbols)
    moved: list[Region] = []
    for value in (value for route in cause.routes for value, _ in route.reads):
        if value.op is Op.INPUT and value.target:
            raise Declined(
                f"the pipeline could not give `{value.name}` to a postproc, since it is no part of the batch"
            )
    for blocker in cause.blockers:
        names = [part for part in blocker.consumer.module.path.split(".") if part.isidentifier()]
        for region in regions_for(draft, trace, blocker):
            if not any(other.runs(region.place.site) or region.runs(other.place.site) for other in moved):
                postproc.extract(region, snake_case(names[-1] if names else "lookup"))
                moved.append(region)
    return draft.fix("Move the computation into a postproc module")


def unloop(trace: Trace, cause: Cause) -> Fix:
    try:
        return containers.call_whole(trace, cause)
    except Declined as reason:
        try:
            return members.register_each(trace, cause)
        except Declined:
            raise reason from None


_ENABLING: dict[Flaw, Remedy] = {
    **dict.fromkeys(
        (Flaw.WRAPPED, Flaw.DERIVED_ARGUMENT, Flaw.COMPUTED, Flaw.JAGGED_OPERATION, Flaw.GET_WITH_DEFAULT),
        move_into_postprocs,
    ),
    Flaw.LOOPED_POSTPROCS: unloop,
    Flaw.METHOD_CALL: adjustments.call_the_module,
    Flaw.FROM_CONTAINER: adjustments.take_out_of_container,
    Flaw.MARKED_TRACEABLE: adjustments.drop_traceable_flag,
    Flaw.POSTPROCS_OFF: adjustments.switch_postprocs_on,
}
_CORRECTING: dict[Flaw, Remedy] = {
    Flaw.POSTPROC_CALLED_TWICE: adjustments.separate_instance,
    Flaw.SWAPPED_MODULE_INSPECTED: adjustments.keep_attribute_on_parent,
}


def remedy(trace: Trace, cause: Cause) -> Fix:
    """Raises Declined."""
    fix = _own_fix(trace, cause)
    if cause.flaw in _CORRECTING:
        return fix
    draft = Draft(trace.symbols)
    is_shared = cause.flaw is Flaw.POSTPROCS_OFF and trace.derived(Pipeline).switched_off[cause.site.node].is_shared
    model = trace.varied.scope if trace.varied else trace.scope
    if not (is_shared and is_test_file(model.file.path, model.root)):  # A test's model is none of the pipeline's.
        _check_route(draft, trace, cause)
    hosts = [site for site in cause.site.chain() if site.frame.function and site.frame.function.owner]
    if cause.flaw is not Flaw.POSTPROCS_OFF:
        if hosts:
            draft.check(_check_users, trace.models, instances.owner_of(hosts[0]), cause.site.node, cause.flaw)
    elif is_shared:
        draft.check(_check_all_models, trace.models, trace.scope, cause.site.node)
    lookups = frozenset(route.key for route in cause.routes if cause.flaw is not Flaw.POSTPROCS_OFF)
    return replace(fix, unsafe_reason=all_reasons([fix.unsafe_reason, *draft.risks]), lookups=lookups)


def _own_fix(trace: Trace, cause: Cause) -> Fix:
    found = _fix_or_reason(trace.symbols, trace, cause)
    if isinstance(found, str):
        raise Declined(found)
    return found


@answer
def _fix_or_reason(symbols: Symbols, trace: Trace, cause: Cause) -> Fix | str:
    build = _ENABLING.get(cause.flaw) or _CORRECTING.get(cause.flaw)
    if build is None or cause.site.frame.scope.installed:
        return "there is no rewrite that keeps what the model computes"
    try:
        return build(trace, cause)
    except Declined as reason:
        return str(reason)


def _check_users(draft: Draft, models: Models, owner: Class, node: ast.AST, flaw: Flaw) -> None:
    _check_occurrences(draft, models.users(owner), node, flaw)


def _check_all_models(draft: Draft, models: Models, scope: Scope, node: ast.AST) -> None:
    """For a pipeline that may be given any of them."""
    try:
        every = [each for model in models.all_pipelined(scope) for each in model.linked() if each.traits.name]
    except Exhausted:
        every = None
    if every is None or any(each.limits for each in every):
        draft.risks.append("the pipeline may get other models too, whose postprocs would then run a step early")
    else:
        _check_occurrences(draft, dict.fromkeys(every), node, Flaw.POSTPROCS_OFF)


def _check_occurrences(draft: Draft, traces: Iterable[Trace], node: ast.AST, flaw: Flaw) -> None:
    """The same defect in every model that has it, since one edit changes them all."""
    for trace in traces:
        for cause in trace.derived(Pipeline).causes:
            if cause.site.node is node and cause.flaw is flaw:
                _check_route(draft, trace, cause)


def _check_route(draft: Draft, trace: Trace, cause: Cause) -> None:
    for other in _entangled(trace, cause):
        place = (other.site.in_project() or other.site).span
        where = f"{place.path.name}:{place.start.row}"
        try:
            if not _own_fix(trace, other).is_safe:
                draft.risks.append(f"it needs the unsafe fix of the defect at {where} too")
        except Declined:
            raise Declined(f"the defect at {where}, on the way to the same lookup, must be fixed first") from None
    for route in cause.routes:
        is_new = cause.flaw is Flaw.POSTPROCS_OFF or not route.pipelined
        early.pipelines(draft, trace, route, for_the_first_time=is_new, trusts_unknown=_is_built_somewhere(trace))


def _is_built_somewhere(trace: Trace) -> bool:
    """Whether a class was traced with any arguments, and the project's own show what those are."""
    cls = None if trace.is_specific else trace.root.cls
    return cls is not None and any(each.is_specific for each in trace.models.users(cls))


def _entangled(trace: Trace, cause: Cause) -> list[Cause]:
    """The other causes that share a lookup with this one, directly or through each other."""
    causes = [each for each in trace.derived(Pipeline).causes if each.flaw is not Flaw.POSTPROCS_OFF]
    found = [cause]
    for known in found:
        found += [each for each in causes if each not in found and set(each.routes) & set(known.routes)]
    return found[1:]
