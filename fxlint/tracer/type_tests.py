"""`isinstance`, `type` and `hasattr`, which a Proxy answers differently from the value that it stands for."""

from __future__ import annotations

import ast

from fxlint.program.definitions import Value
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.record import TypeTest
from fxlint.trace.types import class_name, is_exactly_when_running, is_met_by_a_proxy, matches_when_running
from fxlint.trace.values import Instance, Module, Traced, guarded, leaves, options, text_of
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Habit, Machine, Node

_AFFIRMS = {ast.Is: True, ast.Eq: True, ast.In: True, ast.IsNot: False, ast.NotEq: False, ast.NotIn: False}


def is_instance(m: Machine, value: Value, classes: list[Value], node: Node) -> Value:
    return m.boolean(m.where(value, lambda option: _test(m, option, value, classes, node)))


def exact_test(m: Machine, node: ast.Compare, right: Value) -> Value | None:
    """The result of `type(x) is Class` and its like, where `x` may be traced."""
    if not (m.tracing and (subject := _asked_for_its_type(node.left)) and subject in m.frame.seen):
        return None
    value, op, classes = m.frame.seen[subject][-1], type(node.ops[0]), leaves(right)
    for child in (each for each in options(value) if isinstance(each, Module)):  # The answer changes if it is swapped.
        m.events.add(TypeTest(m.site(node), child, classes, child.type_name in map(class_name, classes), True))
    is_traced = any(isinstance(each, Traced) for each in options(value))
    if not (is_traced and op in _AFFIRMS and classes and all(map(class_name, classes))):
        return None

    def test(option: Value) -> Condition:
        if isinstance(option, Traced):
            return _test(m, option, value, classes, node, is_exact=True)
        return m.fact(option, ("type", *map(class_name, classes)))

    holds = m.where(value, test)
    return m.boolean(holds if _AFFIRMS[op] else m.conditions.negate(holds))


def _asked_for_its_type(node: ast.expr) -> ast.expr | None:
    if type(node) is ast.Call and type(node.func) is ast.Name and node.func.id == "type" and len(node.args) == 1:
        return node.args[0]
    return node.value if type(node) is ast.Attribute and node.attr == "__class__" else None


def _test(
    m: Machine, option: Value, value: Value, classes: list[Value], node: Node, *, is_exact: bool = False
) -> Condition:
    """For one option of a value."""
    matches = (is_exactly_when_running if is_exact else matches_when_running)(option, classes)
    if m.tracing:
        event = TypeTest(m.site(node), option, classes, matches, is_exact)
        m.events.add(event)
        if isinstance(option, Traced) and _would_pass(m, option, classes, matches):
            m.failed_test = event
            m.failed_when = next(when for when, each in guarded(value) if each is option)
    if isinstance(option, Traced) and not option.certain and not m.has(Habit.BATCH_IS_ONE_PROXY):
        option.varies = True
    key = ("type" if is_exact else "isinstance", *map(class_name, classes))
    running = m.fact(option, key) if matches is None else ALWAYS if matches else NEVER
    return m.given_tracer.is_instance(m, option, classes, running) if isinstance(option, Traced) else running


def _would_pass(m: Machine, value: Traced, classes: list[Value], matches: bool | None) -> bool:
    if is_met_by_a_proxy(classes):
        return False
    if matches is not None:
        return matches
    return "Tensor" in map(class_name, classes) or m.has(Habit.BATCH_IS_ONE_PROXY)


def has(m: Machine, value: Value, name: Value) -> Condition:
    text = text_of(name)
    if isinstance(value, Traced):
        return m.given_tracer.has_attribute(m, m.fact(value, ("has", text)))
    if isinstance(value, Instance) and text:
        if held := hierarchy.stored(m, value, text):
            return m.present(held)
        if value.cls and value.cls.definer(text):
            return ALWAYS
        if m.judges_leaves and value.cls and value.cls.is_fully_known:
            return NEVER
    return m.fact(value, ("has", text or name))
