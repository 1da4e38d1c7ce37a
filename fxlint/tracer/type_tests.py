"""`isinstance` and `hasattr`, which a Proxy answers differently from the value that it stands for."""

from __future__ import annotations

from fxlint.program.definitions import Value
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.record import TypeTest
from fxlint.trace.types import class_name, is_met_by_a_proxy, matches_when_running
from fxlint.trace.values import Instance, Module, Traced, guarded, text_of
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Habit, Machine, Node


def is_instance(m: Machine, value: Value, classes: list[Value], node: Node) -> Value:
    def test(option: Value) -> Condition:
        matches = matches_when_running(option, classes)
        if m.tracing:
            event = TypeTest(m.site(node), option, classes, matches)
            m.events.add(event)
            if isinstance(option, Traced) and _would_pass(m, option, classes, matches):
                m.failed_test = event
                m.failed_when = next(when for when, each in guarded(value) if each is option)
        if isinstance(option, Traced) and not option.certain and not m.has(Habit.BATCH_IS_ONE_PROXY):
            option.varies = True
        key = ("isinstance", *map(class_name, classes))
        running = m.fact(option, key) if matches is None else ALWAYS if matches else NEVER
        return m.given_tracer.is_instance(m, option, classes, running) if isinstance(option, Traced) else running

    return m.boolean(m.where(value, test))


def note_exact_test(m: Machine, values: list[Value], classes: list[Value], node: Node) -> None:
    """`type(child) is Class`, whose answer changes when the child is swapped."""
    for value in values:
        if isinstance(value, Module):
            m.events.add(TypeTest(m.site(node), value, classes, value.type_name in map(class_name, classes)))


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
