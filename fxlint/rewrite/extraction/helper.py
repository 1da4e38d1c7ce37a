"""Moves a region into a function that `torch.fx.wrap` keeps as one node."""

import ast
from dataclasses import replace

from fxlint.budget import MAX_HELPER_PARAMETERS, MAX_HELPER_STATEMENTS
from fxlint.findings import Declined
from fxlint.rewrite.changes import Code, Part
from fxlint.rewrite.draft import Draft
from fxlint.rewrite.extraction import graph_uses, hazards, own_methods, results, signature
from fxlint.rewrite.extraction.helper_inputs import inputs_of
from fxlint.rewrite.extraction.helper_names import names_for
from fxlint.rewrite.extraction.inputs import renames
from fxlint.rewrite.extraction.moving import body_of, put_call
from fxlint.rewrite.extraction.region import Region


def drafted(region: Region, *, with_layers: bool) -> Draft:
    """The draft of the region's place, with the helper and its call. Raises Declined."""
    place, draft = region.place, region.place.draft
    hazards.check_sets_no_attribute(region)
    receivers = dict[ast.expr, Part](
        (each, name) for each in region.free_reads if (name := own_methods.through_the_class(place, each))
    )
    inputs = inputs_of(region, receivers)
    returned = results.of_helper(region)
    if not any(each.is_traced for each in inputs if each.uses):
        raise Declined("a wrapped helper would get no traced argument, so the tracer would go into it")
    if layer := graph_uses.hidden_layer(region, inputs):
        if not with_layers:
            raise Declined("a wrapped helper would hide layers from the graph")
        graph_uses.check_layer_may_move(place, layer)
    uses = [region.expression] if region.expression else [read for reads in region.outputs.values() for read in reads]
    graph_uses.check_can_be_observed(place, [value for each in inputs for value in each.values], returned, uses)
    hazards.check_effects(region, inputs)
    _check_is_readable(region, len(inputs))
    if hazards.feeds_lookup(place, region.nodes, returned):
        hazards.check_can_become_postproc(place, inputs)
    signature.check_finds_globals(place)

    names, parameters = names_for(region, inputs), [signature.parameter(place, each) for each in inputs]
    if region.expression or region.returns or len(region.outputs) == 1:
        arrow = signature.returns(place, returned, is_final=bool(region.returns))
    else:
        arrow = " -> None" if signature.is_annotated(place) and not region.outputs else ""
    if _binds_one_name(region):
        region = replace(region, statements=(), expression=getattr(region.statements[0], "value", None))
    decorators = ["torch.fx.wrap"]
    if not (region.expression or region.returns or region.outputs):
        decorators += graph_uses.against_removal(place)
    header = "".join(f"@{draft.imported(place.scope, each, place.node)}\n" for each in decorators)
    header += f"def _({', '.join(parameters)}){arrow}:"
    helper = draft.define(
        place.scope,
        place.node,
        names,
        Code(f"{header}\n\t$0", body_of(region, {**renames(place, inputs), **receivers})),
    )
    put_call(region, Code("$0($1)", helper, [each.argument for each in inputs]))
    return draft


def _check_is_readable(region: Region, parameters: int) -> None:
    statements = sum(isinstance(each, ast.stmt) for each in region.walk())
    if parameters > MAX_HELPER_PARAMETERS or statements > MAX_HELPER_STATEMENTS:
        size = f"{parameters} parameters" if parameters > MAX_HELPER_PARAMETERS else f"{statements} statements"
        raise Declined(
            f"a wrapped helper would have {size}; split the code, so that only the part that needs values moves"
        )


def _binds_one_name(region: Region) -> bool:
    """Whether the region is `name = value`, of which the value alone can move."""
    only = region.nodes[0]
    if len(region.nodes) > 1 or not isinstance(only, ast.Assign) or len(region.outputs) != 1:
        return False
    is_lazy = isinstance(only.value, (ast.GeneratorExp, ast.Lambda))
    return [type(each) for each in only.targets] == [ast.Name] and not is_lazy
