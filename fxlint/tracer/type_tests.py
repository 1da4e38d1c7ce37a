"""`isinstance` and `hasattr`, which a Proxy answers differently from the value that it stands for."""

from __future__ import annotations

from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Library, Value
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.record import TypeTest
from fxlint.trace.values import Collection, Config, Const, Instance, Module, Parameter, Tensor, Traced, text_of
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Machine, Node

_SEQUENCES = frozenset({"Sequence", "Iterable", "Collection"})
_BUILTIN_TYPES = {
    "list": _SEQUENCES | {"list", "List"},
    "tuple": _SEQUENCES | {"tuple", "Tuple"},
    "dict": frozenset({"dict", "Dict", "Mapping", "OrderedDict", "Iterable"}),
    "set": frozenset({"set", "Iterable"}),
    "str": _SEQUENCES | {"str"},
    "int": frozenset({"int", "Number", "Integral", "Real"}),
    "bool": frozenset({"bool", "int", "Number"}),
    "float": frozenset({"float", "Number", "Real"}),
}


def class_name(cls: Value) -> str | None:
    return cls.name.rpartition(".")[2] if isinstance(cls, Class | Library) else None


def is_instance(m: Machine, value: Value, classes: list[Value], node: Node) -> Value:
    def test(option: Value) -> Condition:
        matches = matches_when_running(option, classes)
        if m.tracing:
            event = TypeTest(m.site(node), option, classes, matches)
            m.events.add(event)
            if isinstance(option, Traced) and _would_pass(m, option, classes, matches):
                m.failed_test = event
        if isinstance(option, Traced) and m.tracer == "fx" and not option.certain:
            option.varies = True
        key = ("isinstance", *map(class_name, classes))
        running = m.fact(option, key) if matches is None else ALWAYS if matches else NEVER
        if not isinstance(option, Traced) or (option.hint and option.hint.is_container and not option.certain):
            return running
        if any(class_name(cls) == "Proxy" for cls in classes):
            return m.conditions.either(running, m.while_tracing)
        return m.conditions.without(running, m.while_tracing) if running else NEVER

    return m.boolean(m.where(value, test))


def _would_pass(m: Machine, value: Traced, classes: list[Value], matches: bool | None) -> bool:
    if matches is not None:
        return matches
    # The pipeline's batch is a Proxy whatever its class. Under fx, only a tensor is sure to become one.
    return m.tracer == "torchrec" or "Tensor" in map(class_name, classes)


def matches_when_running(value: Value, classes: list[Value]) -> bool | None:
    names = {class_name(cls) for cls in classes}
    if None in names:
        return None
    if isinstance(value, Instance):
        return _instance_matches(value, classes)
    if isinstance(value, Tensor | Parameter) or (isinstance(value, Traced) and value.kind is Kind.TENSOR):
        return "Tensor" in names
    if isinstance(value, Traced) and value.kind is Kind.JAGGED:
        return None if any(f"torchrec.{name}" in libraries.JAGGED for name in names) else False
    if isinstance(value, Traced) and value.kind is Kind.SHAPE:
        return bool(names & (_BUILTIN_TYPES["tuple"] | {"Size"}))
    if isinstance(value, Traced) and value.kind is Kind.NUMBER:
        return "int" in names or (None if names & {"float", "bool", "Number", "Integral", "Real"} else False)
    if isinstance(value, Const):
        return bool(names & _BUILTIN_TYPES.get(type(value.value).__name__, {type(value.value).__name__}))
    if isinstance(value, Collection):
        return bool(names & _BUILTIN_TYPES.get(value.type, {"Iterable"}))
    if isinstance(value, Traced) and value.hint and value.hint.is_container and not names & {"list", "tuple"}:
        return bool(names & _BUILTIN_TYPES[value.hint.name])
    return False if names == {"Proxy"} or (isinstance(value, Config) and value.plain and names == {"Tensor"}) else None


def has(m: Machine, value: Value, name: Value) -> Condition:
    text = text_of(name)
    if isinstance(value, Traced):
        return m.conditions.either(m.while_tracing, m.fact(value, ("has", text)))
    if isinstance(value, Module):
        hierarchy.ready(value)
    if isinstance(value, Instance) and text:
        if text in value.attrs:
            return m.where(value.attrs[text], lambda _: ALWAYS)
        if value.cls and value.cls.definer(text):
            return ALWAYS
    return m.fact(value, ("has", text or name))


def _instance_matches(instance: Instance, classes: list[Value]) -> bool | None:
    wanted = {cls.name for cls in classes if isinstance(cls, Library)}
    if instance.lineage & wanted or (isinstance(instance, Module) and libraries.MODULE in wanted):
        return True
    if instance.cls and any(cls in instance.cls.mro for cls in classes):
        return True
    if "typing.NamedTuple" in instance.lineage and _BUILTIN_TYPES["tuple"].intersection(map(class_name, classes)):
        return True
    if isinstance(instance, Module) and instance.is_lookup and instance.is_opaque:
        return not wanted.isdisjoint(libraries.LOOKUPS)
    unread = not instance.cls.is_fully_known if instance.cls else instance.library is None
    # The hierarchy among torch's own classes, such as _BatchNorm above BatchNorm1d, is not modelled.
    abstract = any(name.rpartition(".")[2].startswith("_") or name.endswith("Interface") for name in wanted)
    return None if unread or (abstract and instance.lineage - {libraries.MODULE}) else False
