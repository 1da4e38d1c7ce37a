"""The weights that a model ties by their names, from a table in its class."""

from fxlint.knowledge import pipelining
from fxlint.program.definitions import Value
from fxlint.trace.values import Collection, Const, Module, text_of
from fxlint.tracer import attributes
from fxlint.tracer.machine import Machine, Node


def tie(m: Machine, model: Module, node: Node) -> None:
    table = attributes.class_attribute(m, model.cls, pipelining.TIES) if model.cls else None
    given = model.arguments.all if model.arguments else []
    switches = (m.attribute(each, pipelining.TYING_SWITCH, node) for each in given)
    if not (isinstance(table, Collection) and any(isinstance(each, Const) and each.value for each in switches)):
        return
    for entry in table.entries:
        (owner, _, name), source = (text_of(entry.key) or "").rpartition("."), text_of(entry.value)
        if owner and source:
            attributes.set_attribute(m, _at(m, model, owner, node), name, _at(m, model, source, node), node)


def _at(m: Machine, value: Value, path: str, node: Node) -> Value:
    for name in path.split("."):
        value = m.attribute(value, name, node)
    return value
