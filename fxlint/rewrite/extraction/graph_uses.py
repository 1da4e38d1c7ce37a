"""People trace in order to quantize, split or export. These checks keep a leaf from spoiling that."""

import ast
import re
from collections.abc import Sequence

from fxlint.findings import Declined
from fxlint.knowledge import entry_points, operations
from fxlint.knowledge.operations import Kind
from fxlint.program import dataflow
from fxlint.program.definitions import Value
from fxlint.program.escapes.reflection import calls_named
from fxlint.rewrite.extraction.inputs import Input
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.values import Collection, Op, Parameter, Tensor, Traced, leaves

_FUNCTIONAL_LAYERS = re.compile(r"torch\.nn\.functional\.(linear|conv.*|embedding.*)")


def quantized_at(place: Place) -> str | None:
    """A place where the project prepares a model for quantization."""
    calls = calls_named(place.symbols, place.scope.root, (entry_points.PREPARE, entry_points.PREPARE_QAT))
    return next((f"{scope.file.path.name}:{call.lineno}" for scope, call in calls), None)


def against_removal(place: Place) -> list[str]:
    """The decorators for a helper without a result, whose call graph passes would take for dead code."""
    if place.symbols.project.environment(place.scope).torch_version >= operations.MARKS_SIDE_EFFECTS_SINCE:
        return ["torch.fx.has_side_effect"]
    place.draft.risks.append("before torch 2.1, nothing keeps a graph pass from removing the helper's call")
    return []


def hidden_layer(region: Region, inputs: Sequence[Input]) -> str | None:
    """One that would run inside the leaf. Whatever a variable or a table gives to call may be one."""
    place, staying = region.place, [use for each in inputs for use in each.uses]
    found = [each.shown for each in inputs if each.modules]
    for call in (node for node in region.walk(staying) if isinstance(node, ast.Call)):
        is_variable = isinstance(call.func, ast.Name) and call.func.id in dataflow.visible_locals(place.file, call)
        is_functional = _FUNCTIONAL_LAYERS.fullmatch(place.library_name(call.func)) and quantized_at(place)
        if is_variable or is_functional or isinstance(call.func, ast.Subscript):
            found.append(syntax.quoted(call.func))
    return next(iter(found), None)


def check_layer_may_move(place: Place, layer: str) -> None:
    if where := quantized_at(place):
        raise Declined(f"a wrapped helper would hide {layer} from the quantization at {where}")
    place.draft.risks.insert(
        0, f"{layer} runs inside the helper, where neither graph passes nor TorchScript can follow"
    )


def check_can_be_observed(
    place: Place, given: Sequence[Value], results: Sequence[Value], uses: Sequence[ast.AST]
) -> None:
    """Calibration takes whatever comes of a tensor for a tensor of floats, unless that is unpacked at once."""
    if not (any(map(_may_be_a_tensor, given)) and (where := quantized_at(place))):
        return
    is_unpacked = bool(uses) and all(isinstance(place.parent(each), (ast.Assign, ast.Subscript)) for each in uses)
    parts = [leaf for each in results for leaf in (leaves(each) if is_unpacked else [each])]
    if not all(_may_be_a_tensor(each) and not isinstance(each, Collection) and not _is_a_mask(each) for each in parts):
        raise Declined(f"a wrapped helper would return something that the quantization at {where} cannot observe")


def _may_be_a_tensor(value: Value) -> bool:
    held = leaves(value)
    return any(
        isinstance(e, (Tensor, Parameter))
        or (isinstance(e, Traced) and e.kind not in (Kind.NUMBER, Kind.SHAPE, Kind.OTHER))
        for e in held
    )


def _is_a_mask(value: Value) -> bool:
    return isinstance(value, Traced) and (
        value.kind is Kind.TENSORS or (value.op is Op.OPERATOR and value.name in operations.COMPARISONS)
    )
