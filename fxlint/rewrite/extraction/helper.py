"""Moves a region into a function that `torch.fx.wrap` keeps as one node."""

import ast
from dataclasses import replace

from fxlint.findings import Declined
from fxlint.rewrite.changes import Code
from fxlint.rewrite.draft import Draft
from fxlint.rewrite.extraction import hazards, results, signature
from fxlint.rewrite.extraction.helper_inputs import inputs_of
from fxlint.rewrite.extraction.helper_names import names_for
from fxlint.rewrite.extraction.inputs import renames
from fxlint.rewrite.extraction.moving import body_of, put_call
from fxlint.rewrite.extraction.region import Region


def drafted(region: Region, *, with_layers: bool) -> Draft:
    """The draft of the region's place, with the helper and its call. Raises Declined."""
    place, draft = region.place, region.place.draft
    hazards.check_sets_no_attribute(region)
    inputs = inputs_of(region)
    returned = results.of_helper(region)
    if not any(each.is_traced for each in inputs if each.uses):
        raise Declined("a wrapped helper would get no traced argument, so the tracer would go into it")
    if not with_layers and any(each.modules for each in inputs):
        raise Declined("a wrapped helper would hide layers from the graph")
    hazards.check_effects(region, inputs)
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
    header = f"@{draft.imported(place.scope, 'torch.fx.wrap', place.node)}\ndef _({', '.join(parameters)}){arrow}:"
    helper = draft.define(
        place.scope, place.node, names, Code(f"{header}\n\t$0", body_of(region, renames(place, inputs)))
    )
    put_call(region, Code("$0($1)", helper, [each.argument for each in inputs]))
    return draft


def _binds_one_name(region: Region) -> bool:
    """Whether the region is `name = value`, of which the value alone can move."""
    only = region.nodes[0]
    if len(region.nodes) > 1 or not isinstance(only, ast.Assign) or len(region.outputs) != 1:
        return False
    is_lazy = isinstance(only.value, (ast.GeneratorExp, ast.Lambda))
    return [type(each) for each in only.targets] == [ast.Name] and not is_lazy
