"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from fxlint.budget import MAX_FOLDED_TEXT
from fxlint.program.definitions import Function, Value
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Need
from fxlint.trace.values import (
    FALSE,
    NONE,
    Collection,
    CollectionType,
    Config,
    Const,
    Either,
    Entry,
    Traced,
    Unknown,
    options,
)
from fxlint.tracer import attributes, calls, containers, operators, sequences, type_tests
from fxlint.tracer.machine import Machine

_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_COLLECTION_TYPES: dict[type, CollectionType] = {
    ast.List: "list",
    ast.ListComp: "list",
    ast.Tuple: "tuple",
    ast.Set: "set",
    ast.SetComp: "set",
    ast.DictComp: "dict",
    ast.GeneratorExp: "iterator",
}


def evaluate(m: Machine, node: ast.expr) -> Value:
    if type(node) is ast.Name:  # most are
        value = m.frame.locals.get(node.id)
        if value is None or type(value) is Either:
            value = attributes.variable(m, node.id)
    elif type(node) is ast.Attribute:
        value = attributes.attribute(m, evaluate(m, node.value), node.attr, node)
    else:
        evaluator = _EVALUATORS.get(type(node))
        value = evaluator(m, node) if evaluator else Unknown("its syntax is not modelled")
    if m.tracing:
        m.frame.note(node, m.path, value)
    return value


def _sequence(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    entries = []
    for element in node.elts:
        if isinstance(element, ast.Starred):
            entries += sequences.elements(m, m.eval(element.value), element, node, Need.STAR)
        else:
            entries.append(Entry(m.eval(element), site=m.site(element) if m.tracing else None))
    return Collection(_COLLECTION_TYPES[type(node)], entries, m.site(node))


def _dict(m: Machine, node: ast.Dict) -> Value:
    entries = []
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            entries += containers.pairs(m, m.eval(value), value)
        else:
            entries.append(Entry(key=m.eval(key), value=m.eval(value), site=m.site(value)))
    return Collection("dict", entries, m.site(node))


def _comprehension(m: Machine, node: _Comprehension) -> Value:
    result = Collection(_COLLECTION_TYPES[type(node)], [], m.site(node))
    outer = dict(m.frame.locals)
    _generate(m, node, result, 0)
    m.frame.locals = outer
    return result


def _generate(m: Machine, node: _Comprehension, result: Collection, index: int) -> Value:
    if index == len(node.generators):
        key, element = (m.eval(node.key), node.value) if isinstance(node, ast.DictComp) else (None, node.elt)
        result.entries.append(sequences.new_entry(m, result, m.eval(element), key, element))
        return NONE
    generator = node.generators[index]

    def body(value: Value) -> None:
        floor, m.floor = m.floor, m.path
        m.assign(generator.target, value)
        m.floor = floor
        kept = ALWAYS
        for test in generator.ifs:
            kept = m.conditions.both(kept, operators.truth(m, m.eval(test), test, generator))
        m.branch(kept, lambda: _generate(m, node, result, index + 1), lambda: NONE)

    sequences.loop(m, sequences.elements(m, m.eval(generator.iter), generator.iter, generator), generator, body)
    return NONE


def _boolean(m: Machine, node: ast.BoolOp, index: int = 0) -> Value:
    value = m.eval(node.values[index])
    if index == len(node.values) - 1:
        return value
    holds = operators.truth(m, value, node.values[index], node)
    goes_on = holds if isinstance(node.op, ast.And) else m.conditions.negate(holds)
    # An operand that has stopped the trace here is not blamed again where the result is tested.
    has_stopped = all(isinstance(each, Traced) and each.certain for each in options(m.narrow(value)))
    decided = m.boolean(holds) if has_stopped else value
    return m.branch(goes_on, lambda: _boolean(m, node, index + 1), lambda: m.narrow(decided))


def _compare(m: Machine, node: ast.Compare) -> Value:
    if len(node.ops) == 1:
        left, right = m.eval(node.left), m.eval(node.comparators[0])
        return type_tests.exact_test(m, node, right) or operators.compare(m, node.ops[0], left, right, node)
    operands = [m.eval(operand) for operand in (node.left, *node.comparators)]
    results = [operators.compare(m, op, a, b, node) for op, a, b in zip(node.ops, operands, operands[1:], strict=False)]
    holds = ALWAYS
    for result in results[:-1]:
        holds = m.conditions.both(holds, operators.truth(m, result, node, node))
    return m.branch(holds, lambda: results[-1], lambda: FALSE)


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    operand = m.eval(node.operand)
    if isinstance(node.op, ast.Not):
        return m.boolean(m.conditions.negate(operators.truth(m, operand, node.operand, node)))
    return operators.arithmetic(m, node.op, [operand], node)


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    holds = operators.truth(m, m.eval(node.test), node.test, node)
    return m.branch(holds, lambda: m.eval(node.body), lambda: m.eval(node.orelse))


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    parts = [m.eval(part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values]
    for part, value in zip(node.values, parts, strict=True):
        if isinstance(part, ast.FormattedValue) and part.format_spec and part.conversion == -1:
            m.demand(Need.NUMBER, value, part.value, node)
    simple = not any(isinstance(p, ast.FormattedValue) and (p.format_spec or p.conversion != -1) for p in node.values)
    if simple and all(isinstance(part, Const) for part in parts):
        text = "".join(str(part.value) for part in parts if isinstance(part, Const))
        if len(text) < MAX_FOLDED_TEXT:
            return Const(text)
        m.approximate("the limit on the size of a constant")
    key = tuple(part.value if isinstance(part, Const) else part for part in parts)
    return m.memo.setdefault(("text", key), Config(plain=True))


def _slice(m: Machine, node: ast.Slice) -> Value:
    return Collection("slice", [Entry(m.eval(part) if part else NONE) for part in (node.lower, node.upper, node.step)])


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    value = m.eval(node.value)
    m.assign(node.target, value)
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    if not isinstance(m.frame.yields, Collection):
        m.frame.yields = Collection("iterator", [], m.frame.caller)
    value = m.eval(node.value) if node.value else NONE
    entries = sequences.elements(m, value, node, node) if isinstance(node, ast.YieldFrom) else [Entry(value)]
    containers.extend(m, m.frame.yields, entries, node)
    return NONE


_EVALUATORS: dict[type, Callable[[Machine, Any], Value]] = {
    ast.Constant: lambda m, node: NONE if node.value is None else Const(node.value),
    ast.Subscript: lambda m, node: sequences.subscript(m, m.eval(node.value), m.eval(node.slice), node),
    ast.BinOp: lambda m, node: operators.arithmetic(m, node.op, [m.eval(node.left), m.eval(node.right)], node),
    ast.Lambda: lambda m, node: Function(node, m.frame.scope, closure=m.frame),
    ast.Call: calls.evaluate_call,
    ast.Dict: _dict,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.UnaryOp: _unary,
    ast.IfExp: _conditional,
    ast.JoinedStr: _formatted,
    ast.Slice: _slice,
    ast.NamedExpr: _named,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _sequence),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
}
