"""Truth, comparison and arithmetic."""

from __future__ import annotations

import ast
import re
from typing import Any

from fxlint.budget import MAX_COPIES, MAX_FOLDED_NUMBER, MAX_FOLDED_TEXT
from fxlint.knowledge import arrays, libraries, operations
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.hints import Hint
from fxlint.trace.arguments import numpy_kind
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.record import Need
from fxlint.trace.values import (
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Module,
    Op,
    Tensor,
    Traced,
    Unknown,
    is_data,
    is_none,
    leaves,
    may_be_none,
    options,
    text_of,
)
from fxlint.tracer import environ, graph, hierarchy
from fxlint.tracer.machine import Machine, Node

_NUMBER_FORMAT = re.compile(r"%[\d.]*[defg]")


def truth(m: Machine, value: Value, node: Node, parent: ast.AST) -> Condition:
    """The condition under which `bool(value)` is true."""

    def test(option: Value) -> Condition:
        if isinstance(option, Const):
            return ALWAYS if option.value else NEVER
        if isinstance(option, Traced):
            return m.fact(option, "true")
        if isinstance(option, Config):
            return m.conditions.without(m.fact(option, "true"), _is_none(m, option))
        if isinstance(option, Module) and option.lineage & libraries.CONTAINERS:
            option = hierarchy.child_table(m, option)
        if isinstance(option, Collection):
            result = NEVER
            for entry in option.entries:
                present = m.conditions.both(entry.when, m.fact(entry.value, "any") if entry.repeated else ALWAYS)
                result = m.some(result, present)
            return result
        return m.fact(option, "true") if isinstance(option, (Unknown, Tensor, Library)) else ALWAYS

    is_made_fake = m.tracing and type(value) is Tensor and m.given_tracer.records([value])
    m.demand(Need.TRUTH, graph.faked(m, value, node) if is_made_fake else value, node, parent)
    return m.where(value, test)


def compare(m: Machine, op: ast.cmpop, left: Value, right: Value, node: ast.Compare) -> Value:
    if isinstance(op, (ast.In, ast.NotIn)):
        holds = m.where(right, lambda container: _contains(m, container, left, node))
    elif not isinstance(op, (ast.Is, ast.IsNot)) and (
        m.possible(_directly_traced(m, left, right)) or (m.tracing and m.given_tracer.records([left, right]))
    ):
        return _operation(m, op, [left, right], node)
    elif isinstance(op, (ast.Is, ast.IsNot, ast.Eq, ast.NotEq)):
        holds = equal(m, left, right)
    else:
        folded = _fold(m, op, [left, right])
        return folded or m.boolean(m.fact((_identity(left), _identity(right)), type(op)))
    return m.boolean(m.conditions.negate(holds) if isinstance(op, (ast.NotIn, ast.IsNot, ast.NotEq)) else holds)


def equal(m: Machine, left: Value, right: Value) -> Condition:
    if type(right) is not Either:
        return m.where(left, lambda option: _equal(m, option, right))
    if len(options(left)) > 2 and len(options(right)) > 2:
        return m.fact(frozenset((left, right)), "==")
    return m.where(left, lambda a: m.where(right, lambda b: _equal(m, a, b)))


def arithmetic(m: Machine, op: ast.operator | ast.unaryop, operands: list[Value], node: Node) -> Value:
    if folded := _fold(m, op, operands):
        return folded
    if len(operands) == 2:
        left, right = operands
        if isinstance(op, ast.BitOr) and isinstance(left, Const) and left.value is True and is_data(right):
            return left  # Flags are gathered with `|=`.
        if isinstance(left, Const) and isinstance(left.value, str):
            if isinstance(op, ast.Mod) and _NUMBER_FORMAT.search(left.value) and "%s" not in left.value:
                for value in leaves(right):
                    if isinstance(value, Traced):
                        m.demand(Need.NUMBER, value, node, node)
            return Config(plain=True)
        if _may_be_collection(left):
            return m.each(left, lambda option: arithmetic(m, op, [option, right], node))
        if _may_be_collection(right):
            return m.each(right, lambda option: arithmetic(m, op, [left, option], node))
        if joined := _sequence_operation(m, op, left, right, node):
            return joined
    return _operation(m, op, operands, node)


def _operation(m: Machine, op: ast.AST, operands: list[Value], node: Node) -> Value:
    if isinstance(op, ast.MatMult):
        for operand in operands:
            graph.used_as_tensor(operand)
    traced = [option for operand in operands for option in options(operand) if isinstance(option, Traced)]
    kinds = {option.kind for option in traced} | {Kind.TENSOR for operand in operands if isinstance(operand, Tensor)}
    kind = next((k for k in (Kind.TENSOR, Kind.UNKNOWN, Kind.SHAPE, Kind.TENSORS) if k in kinds), Kind.NUMBER)
    if isinstance(op, ast.cmpop) and kind in (Kind.SHAPE, Kind.TENSORS):
        kind = Kind.NUMBER
    result = graph.record(m, Op.OPERATOR, type(op).__name__, Arguments(operands, {}), node, kind)
    for option in options(result):
        if isinstance(option, Traced):
            option.certain = not traced or any(operand.certain for operand in traced)
        elif isinstance(option, Config) and (of_numpy := set(filter(None, map(numpy_kind, operands)))):
            option.hint = None if isinstance(op, ast.cmpop) else Hint(min(of_numpy, key=arrays.KINDS.index), None)
    return result


def _directly_traced(m: Machine, *values: Value) -> Condition:
    result = NEVER
    for value in values:
        result = m.conditions.either(result, m.where(value, lambda v: ALWAYS if isinstance(v, Traced) else NEVER))
    return result


def _fold(m: Machine, op: ast.AST, operands: list[Value]) -> Const | None:
    constants: list[Any] = [operand.value for operand in operands if isinstance(operand, Const)]
    if len(constants) < len(operands) or type(op) not in operations.FOLDS:
        return None
    if all(isinstance(each, (int, float)) for each in constants):
        is_small = all(abs(each) < MAX_FOLDED_NUMBER for each in constants)
    elif isinstance(op, ast.Add) and all(isinstance(each, str) for each in constants):
        is_small = all(len(each) < MAX_FOLDED_TEXT for each in constants)
    else:
        return None
    if not is_small:
        m.approximate("the limit on the size of a constant")
        return None
    try:
        return Const(operations.FOLDS[type(op)](*constants))
    except ArithmeticError:
        return None


def _sequence_operation(m: Machine, op: ast.AST, left: Value, right: Value, node: Node) -> Value | None:
    sequence, other = (left, right) if isinstance(left, Collection) else (right, left)
    if not isinstance(sequence, Collection) or (isinstance(other, Traced) and other.certain):
        return None
    if isinstance(op, ast.Mult):
        count = other.value if isinstance(other, Const) else None
        if isinstance(count, int):
            if count * len(sequence.entries) <= MAX_COPIES:
                return Collection(sequence.type, sequence.entries * count, m.site(node))
            m.approximate(f"the limit of {MAX_COPIES} copied entries")
        return Collection(sequence.type, [entry._replace(repeated=True) for entry in sequence.entries], m.site(node))
    if not isinstance(op, (ast.Add, ast.BitOr)):
        return None
    entries = []
    for side in (left, right):
        if isinstance(side, Collection):
            entries += side.entries
        else:
            element = graph.traced_item(m, side, Config(), node) if isinstance(side, Traced) else side
            entries.append(Entry(element, Config() if sequence.type == "dict" else None, repeated=True))
    return Collection(sequence.type, m.bounded(entries), m.site(node))


def _may_be_collection(value: Value) -> bool:
    return isinstance(value, Either) and any(isinstance(option, Collection) for option in options(value))


def _identity(value: Value) -> object:
    if isinstance(value, Class):
        return value.actual()
    return value.value if isinstance(value, Const) else value.name if isinstance(value, Library) else value


def _is_none(m: Machine, value: Value) -> Condition:
    return ALWAYS if is_none(value) else m.equals(value, None) if may_be_none(value) else NEVER


def _equal(m: Machine, a: Value, b: Value) -> Condition:
    if type(a) is Const and type(b) is Const:
        return ALWAYS if a.value == b.value else NEVER
    if is_none(a) or is_none(b):
        return _is_none(m, b if is_none(a) else a)
    if a is b or _identity(a) == _identity(b):
        return ALWAYS
    for subject, other in ((a, b), (b, a)):
        if isinstance(subject, (Config, Unknown)):
            known = isinstance(other, (Const, Library))
            return m.equals(subject, _identity(other)) if known else m.fact(frozenset((a, b)), "==")
    if _is_definition(a) and _is_definition(b):
        return NEVER
    if isinstance(a, Library) and isinstance(b, Library) and "torch.strided" in (a.name, b.name):
        return NEVER
    undecided = isinstance(a, (Collection, Tensor, Library)) or isinstance(b, (Collection, Tensor, Library))
    return m.fact(frozenset((a, b)), "==") if undecided and type(a) is not Traced is not type(b) else NEVER


def _is_definition(value: Value) -> bool:
    """Whether a value is known not to be another definition under a second name."""
    return libraries.is_module_class(value.name) if isinstance(value, Library) else isinstance(value, (Class, Function))


def _contains(m: Machine, container: Value, item: Value, node: ast.Compare) -> Condition:
    if isinstance(container, Module) and container.lineage & libraries.CONTAINERS:
        container = hierarchy.child_table(m, container)
    if environ.is_environ(container):
        return m.conditions.negate(_is_none(m, environ.variable(m, item)))
    if (text := text_of(container)) is not None and (part := text_of(item)) is not None:
        return ALWAYS if part in text else NEVER
    if isinstance(container, Traced):
        m.demand(Need.ITERATION, container, node.comparators[-1], node)
    if not isinstance(container, Collection) or m.is_registry(container.entries, item):
        return m.fact((container, item if isinstance(item, Class) else _identity(item)), "in")
    result = NEVER
    for entry in container.entries:
        candidate = entry.key if container.type == "dict" and entry.key else entry.value
        compared = [v for v in (*options(item), *options(candidate)) if isinstance(v, Traced)]
        if compared and container.type not in ("dict", "set"):
            m.demand(Need.TRUTH, compared[0], node, node)
        found = (
            m.fact((entry.value, _identity(item)), "in") if entry.repeated or compared else equal(m, item, candidate)
        )
        result = m.some(result, m.conditions.both(entry.when, found))
    return result
