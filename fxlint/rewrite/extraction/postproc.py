"""Moves a region into a parameter-free module, and calls that in its place."""

from __future__ import annotations

import ast

from fxlint.findings import Declined
from fxlint.program.binding import bind_call
from fxlint.program.classes import last_name
from fxlint.program.definitions import Function, Library
from fxlint.program.hints import read_hint
from fxlint.queries import effects
from fxlint.rewrite import constructors, torchscript
from fxlint.rewrite.changes import Code, Part
from fxlint.rewrite.draft import camel_case, snake_case
from fxlint.rewrite.extraction import instances, postproc_class, results, signature
from fxlint.rewrite.extraction.moving import body_of, put_call
from fxlint.rewrite.extraction.postproc_arguments import is_literal
from fxlint.rewrite.extraction.postproc_class import Postproc
from fxlint.rewrite.extraction.postproc_inputs import Inputs, suggested_name
from fxlint.rewrite.extraction.region import Region
from fxlint.source import syntax
from fxlint.trace.values import Op, Traced, Wrapped, leaves

PURPOSE = "as a module, so that the train pipeline can run it early."


def extract(region: Region, consumer: str) -> None:
    """`consumer` names the lookup or postproc that the result is for."""
    note_timing_risks(region)
    results.check_of_postproc(region)
    inputs = Inputs(region)
    function = _called_function(region, inputs)
    if not (function and _call_through(region, function, consumer)):
        _move(region, inputs, consumer)


def note_timing_risks(region: Region) -> None:
    trace = region.place.trace
    hazards = list(effects.timing_hazards(trace.events, region.runs))
    hazards += [each for node in region.nodes for each in effects.raising(node)]
    for node in trace.all(Traced):
        if node.op is Op.WRAPPED and region.runs(node.site):
            hazards += effects.timing_hazards(effects.inside(trace, node))
    region.place.draft.risks += [f"the moved code {each}, and a postproc runs a step early" for each in sorted(hazards)]


def _called_function(region: Region, inputs: Inputs) -> Function | None:
    """The global function that the region calls, if it does nothing else and can keep its arguments as they are."""
    call, frame = region.expression, region.place.site.frame
    if region.statements or not isinstance(call, ast.Call):
        return None
    callees = {v.inner if isinstance(v, Wrapped) else v for v in frame.values(call.func)}
    function = callees.pop() if len(callees) == 1 else None
    is_global = not any(name.id in frame.locals for name in syntax.names_in(call.func, ast.Load))
    if not (isinstance(function, Function) and function.closure is None and is_global):
        return None

    def can_stay(argument: ast.expr) -> bool:
        is_fixed = not any(name.id in frame.locals for name in syntax.names_in(argument, ast.Load))
        values = [leaf for value in frame.values(argument) for leaf in leaves(value)]
        is_set = any(isinstance(node, (ast.Set, ast.Call)) for node in syntax.walk(argument))
        is_passed = any(argument in each.uses for each in inputs.passed)
        return is_passed or (is_fixed and not is_set and all(map(is_literal, values)))

    positional = [each.value if isinstance(each, ast.Starred) else each for each in call.args]
    return function if all(map(can_stay, [*positional, *(keyword.value for keyword in call.keywords)])) else None


def _call_through(region: Region, function: Function, consumer: str) -> bool:
    """Write a module that hands the call's arguments on as they come, so that only the callee changes."""
    place, draft, call = region.place, region.place.draft, region.expression
    assert isinstance(call, ast.Call)
    owner = instances.owner_of(place.site)
    callee, bound = ast.unparse(call.func), bind_call(function.node.args, call)
    if bound.extra or bound.extra_keywords or callee.partition(".")[0] in bound.given:
        return False
    if (parameters := constructors.parameters_for(draft, function, owner, list(bound.given))) is None:
        return False
    by_name = [each.arg for each in call.keywords]
    arguments = [f"{name}={name}" if name in by_name else name for name in bound.given]
    declared = [
        each.arg
        for each in syntax.walk(function.node.args)
        if isinstance(each, ast.arg) and each.annotation and each.arg in bound.given
    ]
    is_lost = any(f"{name}:" not in "".join(parameters) for name in declared)
    if is_lost or syntax.has_type_comment(function.scope.file, function.node):
        torchscript.may_reject(place, f"may need types of `{callee}` that cannot be written here")
    hint = read_hint(draft.symbols, getattr(function.node, "returns", None), function.scope)
    result = draft.annotation(owner.scope, hint, owner.node)
    body: list[Part] = [Code(f"return $0({', '.join(arguments)})", call.func)]
    postproc = Postproc(f"`{callee}` {PURPOSE}", parameters, f" -> {result}" if result else "", body)
    name = snake_case(last_name(call))
    cls = postproc_class.define(draft, owner, [camel_case(name), f"{camel_case(name)}Postproc"], postproc)
    subject = suggested_name(call.args[0]) if call.args else consumer
    calls = (node for node in syntax.walk(owner.node) if isinstance(node, ast.Call))
    specific = [f"{name}_{subject}", f"{name}_for_{consumer}"]
    names = specific if sum(last_name(each).startswith(name) for each in calls) > 1 else [name, *specific]
    place.replace(call.func, instances.add_child(place, names, lambda _: Code("$0()", cls)))
    return True


def _move(region: Region, inputs: Inputs, consumer: str) -> None:
    place = region.place
    if not inputs.passed:
        raise Declined("the code takes nothing from the batch")
    if region.module_uses() and not region.expression:
        raise Declined("the code also calls a module")
    names = _names(region, inputs.passed[0].name, consumer)
    postproc = Postproc(
        f"Part of `{place.site.frame.qualified_name}` {PURPOSE}",
        [signature.parameter(place, each) for each in inputs.passed],
        signature.returns(place, place.values(region.expression) if region.expression else []),
        body_of(region, inputs.renames),
        [signature.setting(place, each) for each in inputs.settings],
    )
    cls = postproc_class.define(place.draft, instances.owner_of(place.site), list(map(camel_case, names)), postproc)
    settings = [each.uses[0] for each in inputs.settings]
    child = instances.add_child(place, names, lambda own: Code("$0($1)", cls, [place.as_of(own, s) for s in settings]))
    put_call(region, Code("$0($1)", child, [each.argument for each in inputs.passed]))


def _names(region: Region, subject: str, consumer: str) -> list[str]:
    expression = region.expression
    targets = getattr(region.place.parent(expression), "targets", ()) if expression else ()
    assigned = [last_name(target) for target in targets if last_name(target)] or list(region.outputs)
    names = [f"compute_{result}" for result in assigned[:1]]
    callees = region.place.values(expression.func) if isinstance(expression, ast.Call) else []
    is_torch = any(isinstance(callee, Library) and callee.name.startswith("torch") for callee in callees)
    if isinstance(expression, ast.Call) and not is_torch and not last_name(expression)[:1].isupper():
        action = {"to": "move", "get": "select", "tuple": "pack"}.get(last_name(expression), last_name(expression))
        names.insert(0, f"{action}_{subject}")
    elif isinstance(expression, (ast.Tuple, ast.List, ast.Dict)):
        names.append(f"pack_{subject}")
    return [snake_case(name) for name in (*names, f"prepare_{consumer}_input", f"prepare_{subject}_for_{consumer}")]
