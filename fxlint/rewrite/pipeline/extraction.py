"""Moves a region into a parameter-free module, and calls that in its place."""

from __future__ import annotations

import ast

from fxlint.findings import Declined, Position
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Function, Library
from fxlint.program.hints import read_hint
from fxlint.queries import effects
from fxlint.rewrite import constructors, text
from fxlint.rewrite.draft import Draft, camel_case, snake_case, uses_torchscript
from fxlint.rewrite.moving import reindented
from fxlint.rewrite.pipeline import instances, postproc_class
from fxlint.rewrite.pipeline.arguments import is_literal
from fxlint.rewrite.pipeline.inputs import Inputs, inputs_of, suggested_name
from fxlint.rewrite.pipeline.postproc_class import Postproc
from fxlint.rewrite.pipeline.region import Region, calls_modules, check_results
from fxlint.source import syntax
from fxlint.trace.record import Trace
from fxlint.trace.values import Op, Traced, Wrapped, leaves

_PURPOSE = "as a module, so that the train pipeline can run it early."


def extract(draft: Draft, trace: Trace, region: Region, consumer: str) -> None:
    """`consumer` names the lookup or postproc that the result is for."""
    note_timing_risks(draft, trace, region)
    check_results(region)
    function = _called_function(draft, trace, region)
    if not (function and _call_through(draft, trace, region, function, consumer)):
        _move(draft, trace, region, consumer)


def body_of(region: Region, inputs: Inputs) -> str:
    """The region's code as the body of a method that returns its result."""
    file, unit = region.file, text.indent_unit(region.file)
    old = text.indentation(file, syntax.statement_of(file, region.parts[0]))
    lines = []
    if region.statements:
        first, last = rows_of(region)
        start, end = Position(first, 1), Position(last, len(file.lines[last - 1]) + 1)
        lines.append(text.rewritten(file, start, end, [e for e in inputs.renames if start <= e.span.start < end]))
    if region.expression:
        span = file.span(region.expression)
        result = text.rewritten(file, span.start, span.end, [e for e in inputs.renames if e.span.start >= span.start])
        result = result if _parses(result) else f"({result})"
    else:
        result = ", ".join(region.outputs())
    return reindented("\n".join([*lines, f"{old}return {result}"]), old, unit * 2, unit)


def rows_of(region: Region) -> tuple[int, int]:
    if not all(syntax.has_own_lines(region.file, statement) for statement in region.statements):
        raise Declined("the statements to move share their lines with others")
    return text.first_row(region.file, region.statements[0]), region.statements[-1].end_lineno or 0


def put_call(draft: Draft, region: Region, call: str) -> None:
    file = region.file
    if region.expression:
        draft.edits.append(text.replace(file, region.expression, call))
    if region.statements:
        indent = text.indentation(file, region.statements[0])
        lines = [] if region.expression else [f"{indent}{', '.join(region.outputs())} = {call}"]
        draft.edits.append(text.replace_rows(file, *rows_of(region), lines))


def note_timing_risks(draft: Draft, trace: Trace, region: Region) -> None:
    hazards = list(effects.timing_hazards(trace.events, region.runs))
    for node in trace.all(Traced):
        if node.op is Op.WRAPPED and region.runs(node.site):
            hazards += effects.timing_hazards(effects.inside(trace, node))
    draft.risks += [f"the moved code {hazard}, and a postproc runs a step early" for hazard in sorted(hazards)]


def _called_function(draft: Draft, trace: Trace, region: Region) -> Function | None:
    """The global function that the region calls, if it does nothing else and can keep its arguments as they are."""
    call = region.expression
    if region.statements or not isinstance(call, ast.Call):
        return None
    callees = {v.inner if isinstance(v, Wrapped) else v for v in region.frame.values(call.func)}
    function = callees.pop() if len(callees) == 1 else None
    is_global = not any(name.id in region.frame.locals for name in syntax.names_in(call.func, ast.Load))
    if not (isinstance(function, Function) and function.closure is None and is_global):
        return None
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if any(isinstance(a, ast.Starred) for a in call.args) or any(k.arg is None for k in call.keywords):
        return None
    passed = {ast.dump(each.node) for each in inputs_of(draft, trace, region).passed(at_construction=False)}

    def can_stay(argument: ast.expr) -> bool:
        is_fixed = not any(name.id in region.frame.locals for name in syntax.names_in(argument, ast.Load))
        values = [leaf for value in region.frame.values(argument) for leaf in leaves(value)]
        is_set = any(isinstance(node, (ast.Set, ast.Call)) for node in syntax.walk(argument))
        return ast.dump(argument) in passed or (is_fixed and not is_set and all(map(is_literal, values)))

    return function if all(map(can_stay, arguments)) else None


def _call_through(draft: Draft, trace: Trace, region: Region, function: Function, consumer: str) -> bool:
    """Write a module that has the function's own signature, so that only the callee changes at the call."""
    call, owner, file = region.expression, instances.owner_of(region.site), region.file
    assert isinstance(call, ast.Call)
    mirror = constructors.mirrored(draft, function, owner)
    callee = file.code(call.func)
    if mirror is None or "\n" in callee or callee.partition(".")[0] in {a.partition("=")[0] for a in mirror[1]}:
        return False
    parameters, arguments = mirror
    hint = read_hint(draft.symbols, getattr(function.node, "returns", None), function.scope)
    body = f"{text.indent_unit(file) * 2}return {callee}({', '.join(arguments)})"
    postproc = Postproc(f"`{callee}` {_PURPOSE}", parameters, draft.annotation(owner.scope, hint, owner.node), body)
    _note_torchscript_risk(draft, owner, postproc)
    name = snake_case(last_name(call))
    cls = postproc_class.define(draft, owner, [camel_case(name), f"{camel_case(name)}Postproc"], postproc)
    subject = suggested_name(call.args[0]) if call.args else consumer
    calls = (node for node in syntax.walk(owner.node) if isinstance(node, ast.Call))
    specific = [f"{name}_{subject}", f"{name}_for_{consumer}"]
    names = specific if sum(last_name(each).startswith(name) for each in calls) > 1 else [name, *specific]
    child = instances.add_child(draft, trace, region.site, names, lambda host, _: f"{cls(host)}()")
    draft.edits.append(text.replace(file, call.func, child))
    return True


def _move(draft: Draft, trace: Trace, region: Region, consumer: str) -> None:
    owner, file = instances.owner_of(region.site), region.file
    inputs = inputs_of(draft, trace, region)
    passed, settings = inputs.passed(at_construction=False), inputs.passed(at_construction=True)
    if not passed:
        raise Declined("the code takes nothing from the batch")
    if any(calls_modules(trace, region)) and region.statements and not region.expression:
        raise Declined("the code also calls a module")
    names = _names(region, inputs, consumer)
    results = region.frame.values(region.expression) if region.expression else []
    postproc = Postproc(
        f"Part of `{region.frame.qualified_name}` {_PURPOSE}",
        [postproc_class.parameter(draft, owner, each.name, each.values) for each in passed],
        postproc_class.annotation(draft, owner, results),
        body_of(region, inputs),
        [postproc_class.parameter(draft, owner, each.name, each.values) for each in settings],
    )
    _note_torchscript_risk(draft, owner, postproc)
    cls = postproc_class.define(draft, owner, [camel_case(name) for name in names], postproc)

    def construction(host: Class, own: str) -> str:
        given = [f"{own}.{ast.unparse(each.node).partition('.')[2]}" for each in settings]
        return f"{cls(host)}({', '.join(given)})"

    child = instances.add_child(draft, trace, region.site, names, construction)
    put_call(draft, region, f"{child}({', '.join(file.code(each.node) for each in passed)})")


def _names(region: Region, inputs: Inputs, consumer: str) -> list[str]:
    expression, subject = region.expression, inputs.passed(at_construction=False)[0].name
    targets = getattr(syntax.parent(region.file, expression), "targets", ()) if expression else ()
    results = [last_name(target) for target in targets if last_name(target)] or region.outputs()
    names = [f"compute_{result}" for result in results[:1]]
    callees = region.frame.values(expression.func) if isinstance(expression, ast.Call) else []
    is_torch = any(isinstance(callee, Library) and callee.name.startswith("torch") for callee in callees)
    if isinstance(expression, ast.Call) and not is_torch and not last_name(expression)[:1].isupper():
        action = {"to": "move", "get": "select", "tuple": "pack"}.get(last_name(expression), last_name(expression))
        names.insert(0, f"{action}_{subject}")
    elif isinstance(expression, (ast.Tuple, ast.List, ast.Dict)):
        names.append(f"pack_{subject}")
    return [snake_case(name) for name in (*names, f"prepare_{consumer}_input")]


def _note_torchscript_risk(draft: Draft, owner: Class, postproc: Postproc) -> None:
    untyped = [p for p in postproc.parameters if ":" not in p and "=" not in p and p != "*"]
    if untyped and uses_torchscript(owner.scope):
        draft.risks.append(f"the type of `{untyped[0]}` is unknown, and TorchScript would take it for a Tensor")


def _parses(expression: str) -> bool:
    try:
        ast.parse(expression, mode="eval")
    except SyntaxError:
        return False
    return True
