"""What would make code behave differently once it runs inside a leaf of the graph."""

import ast
from collections.abc import Sequence

from fxlint.findings import Declined
from fxlint.knowledge import operations
from fxlint.program import dataflow
from fxlint.program.definitions import Value
from fxlint.queries.contexts import feeding_lookups
from fxlint.rewrite.extraction.inputs import Input
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Node, Place
from fxlint.source import syntax
from fxlint.trace.flow import place_of
from fxlint.trace.record import Mutation, Need
from fxlint.trace.values import Collection, Config, Instance, Module, Op, Tensor, Traced, leaves, options


def check_sets_no_attribute(region: Region) -> None:
    for node in region.walk():
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            raise Declined(f"{syntax.quoted(node)} is assigned, which a wrapped helper cannot do for the model")


def check_mutations(place: Place, moved: Sequence[Node]) -> None:
    for mutation in place.trace.all(Mutation):
        if place.happens_in(mutation.site, moved):
            for target in options(mutation.target):
                _check_mutation(place, moved, target, mutation)


def check_no_collection_changes(place: Place, inputs: Sequence[Input]) -> None:
    """A graph holds a copy of a Python collection, so the code around would go on with the unchanged one."""
    for each in (each for each in inputs if any(isinstance(v, (Collection, Config)) for v in each.values)):
        for use in each.uses:
            around = place.parent(use)
            while isinstance(around, ast.Subscript) and around.value is use and isinstance(around.ctx, ast.Load):
                use, around = around, place.parent(around)
            is_stored = isinstance(around, ast.Subscript) and around.value is use
            is_extended = isinstance(around, ast.AugAssign) and around.target is use
            is_extended &= any(isinstance(v, Collection) and v.type != "tuple" for v in each.values)
            is_changed = isinstance(around, ast.Attribute) and around.attr in operations.ALL_CHANGING_METHODS
            is_changed &= not any(isinstance(value, Traced) for value in place.values(use))
            if is_stored or is_extended or is_changed:
                raise Declined(f"{each.shown} is changed in place, and the graph would keep it as it was")


def check_effects(region: Region, inputs: Sequence[Input]) -> None:
    place = region.place
    check_mutations(place, region.nodes)
    check_no_collection_changes(place, inputs)
    for node in region.walk():
        if isinstance(node, ast.Attribute) and _is_foreign_object(place, node) and not _is_passed(node, inputs):
            raise Declined(f"{syntax.quoted(node)} belongs to an object that fx may not be able to store in a graph")
    for each in inputs:
        if any(isinstance(value, Config) and value.volatile for value in each.values):
            place.draft.risks.append(f"the graph keeps the value that {each.shown} has while tracing")
    parameters = {parameter.arg for parameter in dataflow.parameters_of(place.function.node)}
    for demand in (demand for node in region.nodes for demand in place.demands(node)):
        asks_of_container = demand.need in (Need.ITERATION, Need.STAR, Need.LENGTH, Need.ITEM_ASSIGNMENT)
        subjects = {name.id for name in dataflow.reads(demand.site.node)} & parameters
        if asks_of_container and subjects and demand.value.op is Op.INPUT and demand.value.hint is None:
            place.draft.risks.append(f"other callers may pass a Python container as `{min(subjects)}`")


def feeds_lookup(place: Place, nodes: Sequence[Node], results: Sequence[Value] = ()) -> bool:
    """Whether the train pipeline needs what some code computes, to start a lookup early."""
    if not place.trace.traits.plans_lookups:
        return False
    upstream = place.trace.derived(feeding_lookups)
    is_result = any(leaf in upstream for value in results for leaf in leaves(value))
    return is_result or any(place.happens_in(node.site, nodes) for node in upstream)


def check_can_become_postproc(place: Place, inputs: Sequence[Input]) -> None:
    """A wrapped helper in front of a lookup stops the pipelining, unless the next pass can make a postproc of it."""
    if not isinstance(place.site.frame.owner, Module) or not isinstance(place.function.node, ast.FunctionDef):
        raise Declined("it leads to a lookup, and a helper outside a module's method could not become a postproc")
    for each in inputs:
        parts = [leaf for value in each.values for leaf in leaves(value)]
        if any(isinstance(p, (Tensor, Module)) or (isinstance(p, Traced) and p.op is Op.PARAMETER) for p in parts):
            raise Declined(f"it leads to a lookup, and a postproc cannot be given {each.shown}")


def _check_mutation(place: Place, moved: Sequence[Node], target: Value, mutation: Mutation) -> None:
    owner, _ = place_of(target)
    site = owner.site if isinstance(owner, (Traced, Collection, Tensor, Instance)) else None
    is_held = isinstance(owner, (Tensor, Module)) and owner.holder is not None
    if not is_held and place.happens_in(site, moved) and not (isinstance(owner, Traced) and owner.op is Op.PARAMETER):
        return
    changed = mutation.site.code.splitlines()[0]
    if not (isinstance(owner, Traced) or (not is_held and _is_made_from_inputs(place, owner))):
        raise Declined(f"`{changed}` changes a value that the graph would keep as a constant")
    if place.trace.traits.plans_lookups and isinstance(owner, Traced) and owner.op is Op.INPUT:
        raise Declined(f"`{changed}` changes the batch, which the pipeline has already read by then")
    place.draft.risks.append("the helper changes a tensor in place, which graph passes do not expect of a leaf")


def _is_made_from_inputs(place: Place, tensor: Value) -> bool:
    """Whether the expression that makes a tensor also gives a Proxy, as `zeros_like(x)` does once `x` is traced."""
    site = tensor.site if isinstance(tensor, Tensor) else None
    return site is not None and any(isinstance(value, Traced) for value in site.frame.values(site.node))


def _is_passed(node: ast.Attribute, inputs: Sequence[Input]) -> bool:
    return any(node in syntax.walk(use) for each in inputs for use in each.uses)


def _is_foreign_object(place: Place, node: ast.Attribute) -> bool:
    """Whether an attribute is read from an element of a setting, as in `for feature in self.features`."""
    held = [value for value in place.values(node.value) if isinstance(value, Config) and value.holder]
    return any(not value.plain for value in held) and node.attr not in ("shape", "items", "keys", "values", "get")
