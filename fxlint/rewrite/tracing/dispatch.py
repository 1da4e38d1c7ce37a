"""Chooses the repair for a place where the trace stops."""

import ast
from collections.abc import Callable
from functools import partial

from fxlint.findings import Declined, Fix
from fxlint.knowledge import objects
from fxlint.queries.stops import stops_of
from fxlint.rewrite.export import capture
from fxlint.rewrite.place import Place
from fxlint.rewrite.tracing import checks, layers, numbers, pieces, regions, shapes, unpacking, wraps
from fxlint.trace.record import Obstacle, Site, Trace, TypeTest
from fxlint.trace.types import is_met_by_a_proxy
from fxlint.trace.values import Module, Traced

Repair = Callable[[Place], Fix | None]
"""Gives None where it does not apply, and raises Declined where it does and is not sound."""

_GENERAL: tuple[Repair, ...] = (regions.extract_without_layers, wraps.wrap_function, regions.extract)
# Naming the pieces of a chunk is a guess at their number, so it comes after exact repairs that keep layers visible.
_OF_SEQUENCES: tuple[Repair, ...] = (
    unpacking.unpack_before_mapping,
    partial(unpacking.unpack_known_count, exact=True),
    regions.extract_without_layers,
    partial(unpacking.unpack_known_count, exact=False),
    pieces.index_the_pieces,
    wraps.wrap_function,
    regions.extract,
)
_REPAIRS: dict[Obstacle, tuple[Repair, ...]] = {
    Obstacle.BRANCH: (wraps.wrap_builtin, *_GENERAL),
    Obstacle.ASSERT: (checks.traceable_assert, *_GENERAL),
    Obstacle.ITERATION: _OF_SEQUENCES,
    Obstacle.UNPACKING: (unpacking.unstarred_assignment, shapes.concatenated_shape, *_OF_SEQUENCES),
    Obstacle.LENGTH: (shapes.length, *_GENERAL),
    Obstacle.CONVERSION: (wraps.wrap_builtin, shapes.needless_int, *_GENERAL),
    Obstacle.ITEM_ASSIGNMENT: _GENERAL,
    Obstacle.LIBRARY_CALL: (layers.traceable_einops_layer, wraps.wrap_import, *_GENERAL),
    Obstacle.TYPE_CHECK: (checks.deferred_type_check,),
    Obstacle.SIZE_ARGUMENTS: (shapes.sizes_in_one_tuple, *_GENERAL),
    Obstacle.TENSOR_FROM_TRACED: _GENERAL,
    Obstacle.UNREGISTERED_MODULE: (layers.hoist_into_init, *_GENERAL),
    Obstacle.CONCRETE_TENSOR: (shapes.sizes_in_one_tuple, *_GENERAL),
    Obstacle.DTYPE_INFO: _GENERAL,
    Obstacle.OUTPUT: (regions.extract,),
    Obstacle.ARGUMENT: (numbers.python_float, regions.extract_without_layers),
    Obstacle.TRANSFORMED: (wraps.wrap_import, regions.extract_without_layers),
    Obstacle.WRAP_LOST: (wraps.wrap_import, *_GENERAL),
}
_MAY_STOP_AN_EXPORT = frozenset(
    {Obstacle.BRANCH, Obstacle.ASSERT, Obstacle.ITERATION, Obstacle.UNPACKING, Obstacle.LENGTH, Obstacle.CONVERSION}
    | {Obstacle.LIBRARY_CALL, Obstacle.TENSOR_FROM_TRACED, Obstacle.OUTPUT}
)
_WITHOUT_REPAIR = {
    Obstacle.RANK_CHECK: "the inherited `forward` also reads the mode and updates statistics, which a graph freezes",
    Obstacle.PARAMETER: "whether later calls should see the new value is a choice for its author",
    Obstacle.SIGNATURE: "a new signature would change what callers may pass",
    Obstacle.WRAP_ON_METHOD: "which attributes a function should receive in place of `self` is a choice for its author",
}


def repair(trace: Trace, site: Site, obstacle: Obstacle) -> Fix:
    """The first repair that is sound for an obstacle at a site. Raises Declined if there is none."""
    if obstacle in _WITHOUT_REPAIR:
        raise Declined(_WITHOUT_REPAIR[obstacle])
    if trace.capture and obstacle is Obstacle.OUTPUT:
        raise Declined("another result would affect its callers, and a registration every user of pytrees")
    if trace.capture:
        return capture.skip_validation(trace, site)
    if _is_called_by_a_norm(site):
        raise Declined(_WITHOUT_REPAIR[Obstacle.RANK_CHECK])
    if obstacle in _MAY_STOP_AN_EXPORT and _also_stops_an_export(trace, site):
        raise Declined("torch.export stops here too, and a wrap does nothing for that")
    if name := _wrapped_already(trace, site):
        raise Declined(f"`{name}` is wrapped already, and is traced through only when it gets no Proxy")
    last_reason = "no rewrite is known that keeps its meaning"
    for attempt in (wraps.wrap_function,) if _follows_a_wrong_test(trace, site) else _REPAIRS.get(obstacle, ()):
        try:
            if fix := attempt(Place(trace, site, obstacle)):
                return fix
        except Declined as reason:
            last_reason = str(reason)
    raise Declined(last_reason)


def _is_called_by_a_norm(site: Site) -> bool:
    function, owner = site.frame.function, site.frame.owner
    is_norm = isinstance(owner, Module) and any("BatchNorm" in each or "InstanceNorm" in each for each in owner.lineage)
    return is_norm and function is not None and function.name in objects.GIVEN_THE_INPUT


def _follows_a_wrong_test(trace: Trace, site: Site) -> bool:
    """Whether only the trace may get to a site, having taken a number for a sequence. The test must move too."""
    tests = (each for each in trace.all(TypeTest) if isinstance(each.value, Traced) and each.site.frame is site.frame)
    return any(not each.matches and is_met_by_a_proxy(each.classes) for each in tests)


def _also_stops_an_export(trace: Trace, site: Site) -> bool:
    exported = trace.models.exported(site.frame.scope)
    return any(stop.site.span == site.span for each in exported for stop in each.derived(stops_of))


def _wrapped_already(trace: Trace, site: Site) -> str | None:
    """The function that the site is in or calls, if another wrap would change nothing."""
    function, wrapped = site.frame.function, trace.symbols.wrapped_names(site.frame.scope)
    names = [function.name] if function and not function.owner else []
    if isinstance(site.node, ast.Call) and isinstance(site.node.func, ast.Name):
        names.append(site.node.func.id)
    return next((name for name in names if name in wrapped), None)
