"""Repairs for writes: to a tensor that a stage was sent, and to the attribute that holds a buffer."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import operations
from fxlint.queries.stages import tensors
from fxlint.queries.stages.reads import read_after, reads, unpooled
from fxlint.rewrite.changes import Code, Restate
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.capture import Rebinding
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Op, Traced

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


def out_of_place(trace: Trace, site: Site, write: Traced) -> Fix:
    """`site` is where the write is asked for, which for a layer is its constructor."""
    place, node = Place(trace, site), site.node
    for each in trace.all(Traced):
        asked = each.module.site if each.op is Op.MODULE and write.op is Op.MODULE else each.site
        if asked and asked.node is node and each.op is write.op:
            _check_has_no_alias(trace, each)
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name) and type(node.op) in _SIGNS:
        name = node.target.id
        place.draft.add(Restate(place.file, [node], Code(f"{name} = {name} {_SIGNS[type(node.op)]} $0", node.value)))
    elif isinstance(node, ast.Call) and (flag := _flag_of(node, write)):
        place.replace(flag, "False")
    elif (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr[:-1] in operations.TENSOR_METHODS
    ):
        place.replace(node.func, Code(f"$0.{node.func.attr[:-1]}", node.func.value))
    else:
        raise Declined("it has no form that makes a new tensor")
    place.draft.risks.append("the result is a new tensor, which costs memory and may be of a wider type")
    return place.draft.fix("Make a new tensor")


def _flag_of(call: ast.Call, write: Traced) -> ast.expr | None:
    named = next((each.value for each in call.keywords if each.arg == "inplace"), None)
    return named or next(
        (each for each in call.args if write.op is Op.MODULE and getattr(each, "value", None) is True), None
    )


def _check_has_no_alias(trace: Trace, write: Traced) -> None:
    target, results = tensors.first_operand(write), unpooled([trace.output] if trace.output else [])
    while target:
        if target.op in (Op.INPUT, Op.PARAMETER) or target in results or any(read_after(trace, target, write)):
            raise Declined("other code reads the tensor that it changes")
        is_view = target.op is Op.ITEM or flow.operation(target) in operations.MAY_SHARE
        target = tensors.first_operand(target) if is_view else None


def copy_into_buffer(trace: Trace, rebinding: Rebinding) -> Fix:
    place = Place(trace, rebinding.site)
    statement = syntax.statement_of(place.file, place.node)
    if not isinstance(statement, ast.Assign) or statement.targets != [place.node]:
        raise Declined("it is not an assignment of its own")
    trained = trace.derived(tensors.with_gradient)
    if not isinstance(rebinding.value, Traced) or rebinding.value in trained:
        raise Declined("the new value may carry a gradient")
    for old in (
        each
        for each in trace.all(Traced)
        if each.target is rebinding.buffer and trace.order(each) < trace.order(rebinding)
    ):
        users = [read.reader for read in trace.derived(reads).get(old, ())]
        is_saved = any(each in trained and flow.operation(each) not in operations.KEEPING_NO_INPUT for each in users)
        if is_saved or any(read_after(trace, old, rebinding)):
            raise Declined("the old value is still needed")
    if rebinding.value.selection or flow.operation(rebinding.value) in ("cat", "stack"):
        raise Declined("the buffer changes its size")
    place.draft.add(Restate(place.file, [statement], Code("$0.copy_($1)", statement.targets[0], statement.value)))
    place.draft.risks.append("the buffer keeps its size and type, and whoever holds the old tensor sees the change")
    return place.draft.fix("Copy into the buffer")
