"""The general repair: moves the smallest untraceable piece of a function into a wrapped helper."""

import ast
import re
from collections.abc import Sequence

from fxlint.findings import Declined, Edit, Fix, Position, Span
from fxlint.program import dataflow
from fxlint.program.classes import last_name
from fxlint.rewrite import moving, text
from fxlint.rewrite.draft import snake_case
from fxlint.rewrite.tracing import hazards, regions, torchscript
from fxlint.rewrite.tracing.inputs import Input, inputs_of
from fxlint.rewrite.tracing.outputs import Output, outputs_of
from fxlint.rewrite.tracing.place import Node, Place
from fxlint.rewrite.tracing.regions import Region
from fxlint.source import syntax


def extract(place: Place, start: Node | None = None, *, with_layers: bool = True) -> Fix:
    """Try each region around `start`. If none can move, give the reason of the smallest."""
    first_reason = ""
    for region in regions.candidates(place, start or place.node):
        try:
            return _move(place.afresh(), region, with_layers)
        except Declined as reason:
            first_reason = first_reason or str(reason)
    raise Declined(first_reason or "no part of the lambda around it can move into a wrapped helper")


def extract_without_layers(place: Place) -> Fix:
    """Layers inside a helper are lost to graph passes, so other repairs get their turn before that."""
    return extract(place, with_layers=False)


def _move(place: Place, region: Region, with_layers: bool) -> Fix:
    hazards.check_movable(place, region)
    outputs = outputs_of(place, region)
    inputs = inputs_of(place, region)
    named = {each.name for each in inputs}
    inputs += [Input(o.name, o.name, [], o.values) for o in outputs if o.passes_through and o.name not in named]
    if not any(each.is_traced for each in inputs):
        raise Declined("a wrapped helper would get no traced argument, so the tracer would go into it")
    if not with_layers and any(each.modules for each in inputs):
        raise Declined("a wrapped helper would hide layers from the graph")
    hazards.check_effects(place, region, inputs)
    if hazards.feeds_lookup(place, region.nodes, [value for output in outputs for value in output.values]):
        hazards.check_can_become_postproc(place, inputs)

    draft, file = place.draft, place.file
    decorator = f"@{draft.imported(place.scope, 'torch.fx.wrap', place.node)}"
    parameters = [torchscript.parameter(place, each) for each in inputs]
    renames = _renames(place, inputs)
    name_candidates = _names(place, region, inputs, outputs)
    if isinstance(only := region.nodes[0], ast.Assign) and len(region.nodes) == 1 and _binds_one_name(only, outputs):
        region = Region((only.value,))
    is_expression = not region.statements
    body = _expression_body(place, region, renames) if is_expression else _block_body(place, region, renames, outputs)

    def render(name: str) -> str:
        return "\n".join([decorator, *text.signature(file, "", name, parameters, None), body]) + "\n"

    name = draft.define(place.scope, place.node, name_candidates, render)
    call = f"{name}({', '.join(each.argument for each in inputs)})"
    if is_expression:
        place.replace(region.nodes[0], call)
    else:
        _replace_block(place, region, call, outputs)
    return draft.fix(f"Move this into the wrapped helper `{name}`")


def _renames(place: Place, inputs: Sequence[Input]) -> list[Edit]:
    uses = [(use, each.name) for each in inputs for use in each.uses if not isinstance(use, ast.Name)]
    if not all(place.is_located(use) for use, _ in uses):
        raise Declined("an expression inside an f-string could not be located")
    return [text.replace(place.file, use, name) for use, name in uses]


def _binds_one_name(assignment: ast.Assign, outputs: Sequence[Output]) -> bool:
    target = assignment.targets[0]
    is_lazy = isinstance(assignment.value, (ast.GeneratorExp, ast.Lambda))
    return len(assignment.targets) == len(outputs) == 1 and isinstance(target, ast.Name) and not is_lazy


def _expression_body(place: Place, region: Region, renames: Sequence[Edit]) -> str:
    span, unit = place.file.span(region.nodes[0]), text.indent_unit(place.file)
    code = text.rewritten(place.file, span.start, span.end, renames)
    if "\n" not in code:
        return f"{unit}return {code}"
    line = place.file.lines[span.start.row - 1]
    indent = line[: len(line) - len(line.lstrip())]
    try:
        is_bracketed = len(ast.parse(code).body) == 1
    except SyntaxError:
        is_bracketed = False
    if not is_bracketed and line[: span.start.column - 1] == indent and indent.endswith(unit):
        outer = indent.removesuffix(unit)
        return moving.reindented(f"{outer}return (\n{indent}{code}\n{outer})", outer, unit, unit)
    return moving.reindented(f"{indent}return {code if is_bracketed else f'({code})'}", indent, unit, unit)


def _block_body(place: Place, region: Region, renames: Sequence[Edit], outputs: Sequence[Output]) -> str:
    file, unit = place.file, text.indent_unit(place.file)
    first, last = region.statements[0], region.statements[-1]
    start, end = _extent(place, region)
    edits = list(renames)
    if _is_elif(place, first):
        edits.append(Edit(Span(file.path, start, start._replace(column=start.column + len("el"))), ""))
    if region.guards and isinstance(first, ast.If):
        edits.append(_without_guards(place, first, len(region.guards), renames))
        edits = [edit for edit in edits if edit not in renames or edit.span.start >= file.span(first.test).end]
    code = text.rewritten(file, start, end, edits)
    if syntax.starts_line(file, first):
        indent = text.indentation(file, first)
        body = moving.reindented(indent + code, indent, unit, unit)
    elif first.lineno == last.end_lineno:
        body = unit + code
    else:
        raise Declined("the statement shares its line with another")
    return f"{body}\n{unit}return {', '.join(output.name for output in outputs)}" if outputs else body


def _without_guards(place: Place, branch: ast.If, count: int, renames: Sequence[Edit]) -> Edit:
    assert isinstance(branch.test, ast.BoolOp)
    kept = []
    for part in branch.test.values[count:]:
        span = place.file.span(part)
        inside = [edit for edit in renames if span.start <= edit.span.start < span.end]
        code = text.rewritten(place.file, span.start, span.end, inside)
        kept.append(_as_conjunct(part, code) if len(branch.test.values) > count + 1 else code)
    return text.replace(place.file, branch.test, " and ".join(kept))


def _as_conjunct(node: ast.expr, code: str) -> str:
    return f"({code})" if isinstance(node, (ast.BoolOp, ast.IfExp, ast.NamedExpr)) else code


def _extent(place: Place, region: Region) -> tuple[Position, Position]:
    """Where the moved text starts and ends. The comment that ends a block's last line goes with it."""
    start, end = place.file.span(region.nodes[0]).start, place.file.span(region.nodes[-1]).end
    line = place.file.lines[end.row - 1]
    if end.row > start.row and line[end.column - 1 :].lstrip().startswith("#"):
        end = Position(end.row, len(line) + 1)
    return start, end


def _replace_block(place: Place, region: Region, call: str, outputs: Sequence[Output]) -> None:
    first = region.statements[0]
    if region.returns:
        call = f"return {call}"
    elif outputs:
        call = f"{', '.join(output.name for output in outputs)} = {call}"
    inner = f"\n{text.indentation(place.file, first)}{text.indent_unit(place.file)}"
    if region.guards:
        guards = " and ".join(_as_conjunct(guard, place.source(guard)) for guard in region.guards)
        call = f"{'elif' if _is_elif(place, first) else 'if'} {guards}:{inner}{call}"
    elif _is_elif(place, first):
        call = f"else:{inner}{call}"
    place.draft.edits.append(Edit(Span(place.file.path, *_extent(place, region)), call))


def _is_elif(place: Place, statement: ast.stmt) -> bool:
    start = place.file.span(statement).start
    return isinstance(statement, ast.If) and place.file.lines[start.row - 1].startswith("elif", start.column - 1)


def _names(place: Place, region: Region, inputs: Sequence[Input], outputs: Sequence[Output]) -> list[str]:
    """Names that say what the helper does, and then where it is used."""
    first, subject = region.nodes[0], inputs[0].name
    around = place.parent(first)
    results = [output.name for output in outputs]
    if isinstance(around, ast.Assign) and isinstance(first, ast.expr):
        results = dataflow.bound_in(around.targets)
    if results:
        verb = _updating_verb(region) if set(results) <= {each.name for each in inputs} else "compute"
        stem = f"{verb}_{'_'.join(results[:3])}"
    elif isinstance(first, ast.stmt):
        is_check = not any(isinstance(node, (ast.Assign, ast.AugAssign)) for node in region.walk()) or any(
            isinstance(node, (ast.Assert, ast.Raise)) for node in region.walk()
        )
        function = "result" if place.function.name in ("forward", "<lambda>") else place.function.name
        stem = f"compute_{function}" if region.returns else f"{'check' if is_check else 'update'}_{subject}"
    else:
        stem = _operation_name(first, subject, inputs)
    stem = re.sub("_+", "_", f"_{snake_case(stem)}")
    owner = snake_case(place.function.owner.name if place.function.owner else place.function.name)
    return [stem, f"{stem}_in_{owner}", *(f"{stem}_{number}" for number in range(2, 6))]


def _updating_verb(region: Region) -> str:
    """`pad`, where all that a region assigns is the result of a function of that name."""
    assigned = [node.value for node in region.walk() if isinstance(node, (ast.Assign, ast.AugAssign))]
    verbs = {last_name(value) if isinstance(value, ast.Call) else "" for value in assigned or region.nodes}
    is_whole = not any(isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store) for node in region.walk())
    return (verbs.pop() if len(verbs) == 1 and is_whole else "") or "update"


def _operation_name(node: ast.expr, subject: str, inputs: Sequence[Input]) -> str:
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Call):
        return f"{last_name(node.value)}_{node.attr}"
    if isinstance(node, ast.Call) and last_name(node):
        return f"{last_name(node)}_of_{subject}"
    if isinstance(node, ast.Subscript):
        return f"index_{next((each.name for each in inputs if node.value in each.uses), subject)}"
    return f"{'choose' if isinstance(node, (ast.IfExp, ast.BoolOp)) else 'collect'}_{subject}"
