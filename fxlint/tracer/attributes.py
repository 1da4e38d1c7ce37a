"""Reading and writing names and attributes."""

from __future__ import annotations

import ast
import re

from fxlint.knowledge import libraries
from fxlint.knowledge.operations import TENSOR_ATTRIBUTES, Kind
from fxlint.program.classes import Class, decorator_names
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.program.hints import Hint, read_hint
from fxlint.program.symbols import Variable
from fxlint.program.usage import registries
from fxlint.source.scope import Scope
from fxlint.trace import tree
from fxlint.trace.arguments import numpy_kind
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Frame, ModuleUse, Mutation, Obstacle
from fxlint.trace.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Instance,
    Method,
    Module,
    Parameter,
    Partial,
    Super,
    Tensor,
    Traced,
    Unknown,
    options,
    text_of,
)
from fxlint.tracer import graph, hierarchy, placeholders, rejections, sequences
from fxlint.tracer.heirs import Heir
from fxlint.tracer.machine import Machine, Node, Tracer

CONTAINER_METHODS = frozenset({"append", "extend", "insert", "update", "items", "keys", "values", "pop"})
_LAYER_WEIGHTS = re.compile(r"(in_proj_)?(weight|bias)(_\w+)?")


def variable(m: Machine, name: str) -> Value:
    frame: Frame | None = m.frame
    while frame:
        if name in frame.locals:
            return m.narrow(frame.locals[name])
        frame = frame.function.closure if frame.function else None
    scope = m.frame.scope
    return global_value(m, scope, name, m.symbols.lookup(scope, name))


def global_value(m: Machine, scope: Scope | None, name: str, found: Value | None) -> Value:
    if isinstance(found, Variable):
        found = _evaluated(m, found, found.scope, found.name, found.expression)
    found = found or Unknown(f"`{name}` could not be resolved")
    if scope and m.tracing and not m.probing:
        return m.given_tracer.global_value(m, scope, name, found)
    return found


def attribute(m: Machine, value: Value, name: str, node: Node) -> Value:
    if not isinstance(value, Either):
        return _attribute(m, value, name, node)
    return m.each(value, lambda base: _attribute(m, base, name, node))


def set_attribute(m: Machine, target: Value, name: str, value: Value, node: Node) -> None:
    def put(base: Value) -> Value:
        if m.given_tracer.assign(m, base, name, value, node):
            return NONE
        if m.tracing:
            if m.caller and base in m.caller.numbers:
                m.caller.give_up()
            m.events.add(Mutation(m.site(node), base, name))
        if isinstance(base, Traced) and not m.probing:
            base.assigned[name] = m.overwritten(base.assigned.get(name), value, base.site.when)
        elif isinstance(base, Instance) and not (m.probing and isinstance(base, Module)):
            kept, old = value, hierarchy.stored(m, base, name)
            if isinstance(base, Module):
                if m.tracing and _is_parameter(base, name, old):
                    rejections.reject(m, Obstacle.PARAMETER, name, options(m.narrow(value)), node)
                    if any(isinstance(option, Traced) for option in options(value)):
                        return NONE
                base.is_inspected |= m.building is not base and m.frame.owner is not base
                hierarchy.note_extended(m, base)
                kept = placeholders.with_named_lookups(m, base, name, value)
                placeholders.adopt(base, name, kept)
            if old and isinstance(kept, Module) and not any(isinstance(option, Module) for option in options(old)):
                del base.attrs[name]  # it takes its place among the children only now
            base.attrs[name] = m.overwritten(old, kept, base.site.when if base.site else ALWAYS)
        return NONE

    m.each(target, put)


def _is_parameter(module: Module, name: str, held: Value | None) -> bool:
    if held:
        return any(isinstance(option, Parameter) for option in options(held))
    return is_layer_weight(module, name)


def is_layer_weight(module: Module, name: str) -> bool:
    return bool(_LAYER_WEIGHTS.fullmatch(name)) and any(map(libraries.has_parameters, module.lineage))


def set_computed_attribute(m: Machine, target: Value, name: Value, value: Value, node: Node) -> None:
    graph.note_may_be_owned([value])
    if text := text_of(name):
        set_attribute(m, target, text, value, node)
    elif isinstance(target, Module) and any(isinstance(option, (Module, Config)) for option in options(value)):
        sequences.store(m, target, name, value, node)


def computed_attribute(m: Machine, value: Value, name: Value, node: Node) -> Value:
    def read(option: Value) -> Value:
        if text := text_of(option):
            return attribute(m, value, text, node)
        if isinstance(value, Module):
            table = hierarchy.members(m, value)
            return sequences.lookup(m, table, option, node) if table.entries else Unknown("its name is computed")
        if isinstance(value, Traced):
            return graph.traced_attribute(m, value, tree.ANY_NAME, node)
        return value if isinstance(value, Unknown) else Config(nullable=True)

    return m.each(name, read)


def _attribute(m: Machine, base: Value, name: str, node: Node) -> Value:
    if isinstance(base, Instance):
        return _instance_attribute(m, base, name, node)
    if isinstance(base, Traced):
        return m.given_tracer.attribute(m, base, name, node) or graph.traced_attribute(m, base, name, node)
    if isinstance(base, (Library, Namespace)):
        scope = m.symbols.project.load(base.importer, base.location) if isinstance(base, Namespace) else None
        return global_value(m, scope, name, m.symbols.member(base, name))
    if isinstance(base, Config):
        return placeholders.attribute_of(m, base, name, node)
    if isinstance(base, Super):
        cls = base.receiver.cls if isinstance(base.receiver, Instance) else None
        return _class_member(m, cls or base.after, name, base.receiver, node, base.after) or Method(base.receiver, name)
    if isinstance(base, Class):
        if name == "apply" and "torch.autograd.Function" in base.lineage:
            return Method(base, name)
        if m.judges_leaves and (text := _names_of(base).get(name)):
            return Const(text)
        return _class_member(m, base, name, None, node) or Config(plain=name == "__name__")
    if isinstance(base, (Tensor, Parameter)) and name in TENSOR_ATTRIBUTES:
        return base if TENSOR_ATTRIBUTES[name] is Kind.TENSOR else Config(plain=True)
    has_methods = name not in TENSOR_ATTRIBUTES and (isinstance(base, Collection) or text_of(base) is not None)
    if has_methods or isinstance(base, (Tensor, Parameter)):
        return Method(base, name)
    return base if isinstance(base, Unknown) else Config(plain=isinstance(base, Const))


def _names_of(cls: Class) -> dict[str, str]:
    return {"__name__": cls.name, "__qualname__": cls.name, "__module__": cls.scope.name}


def _instance_attribute(m: Machine, instance: Instance, name: str, node: Node) -> Value:
    if isinstance(instance, Module) and instance is not m.frame.owner:
        instance.is_inspected = True
        if m.tracing:
            m.events.add(ModuleUse(m.site(node), instance, name))
    if held := current(m, instance, name):
        return m.given_tracer.read(m, held, name, node) if m.tracing and isinstance(instance, Module) else held
    if name == "__class__" and instance.cls:
        return instance.cls
    member = instance.cls and _class_member(m, instance.cls, name, instance, node)
    if member:
        return member
    if isinstance(instance, Module) and (provided := _module_attribute(m, instance, name, node)):
        return provided
    if m.judges_leaves and name == "__module__" and instance.cls:
        return Const(instance.cls.scope.name)
    return declared(m, instance, name, node)


def declared(m: Machine, instance: Instance, name: str, node: Node) -> Value:
    """An attribute that nothing was seen to assign."""
    if (instance, name) not in m.memo:
        field = instance.cls.fields.get(name) if instance.cls else None
        hint = field and read_hint(m.symbols, field[0].annotation, field[1].scope)
        m.memo[instance, name] = guess = placeholders.setting(m, hint, None, node)
        if isinstance(instance, Module):
            placeholders.adopt(instance, name, guess)
    return m.memo[instance, name]


def current(m: Machine, instance: Instance, name: str) -> Value | None:
    """What an attribute of an object holds now, if it was ever assigned."""
    held = hierarchy.stored(m, instance, name)
    if held is None:
        return None
    value = m.narrow(held)
    if not (m.tracing and isinstance(instance, Module) and instance.cls) or instance.is_symbolic:
        return value
    # A model that is exported has been followed from its constructor to that call.
    writers = () if m.capture and m.capture.site else instance.cls.later_writers.get(name, ())
    if (
        writers
        and not instance.built_by.issuperset(writers)
        and all(isinstance(v, (Const, Config)) for v in options(value))
    ):
        # Another method may have changed it since construction.
        plain = all(v.plain if isinstance(v, Config) else v is not NONE for v in options(value))
        kind = numpy_kind(value)  # It has this type for as long as that method has not run.
        changed = Config(Hint(kind, None) if kind else None, plain=plain and not kind, nullable=True, volatile=name)
        changed.holder = (instance, name)
        return m.memo.setdefault((instance, name), changed)
    return value


def _module_attribute(m: Machine, module: Module, name: str, node: Node) -> Value | None:
    if name == "training":
        if m.tracing and not m.probing and (mode := m.asks(Tracer.mode)) is not None:
            return TRUE if mode else FALSE
        if m.caller and m.tracing:
            m.caller.give_up()
        return m.memo.setdefault("training", Config(plain=True, volatile="training"))
    if name == "_modules":
        return sequences.view(m, module, hierarchy.child_table(m, module).entries, node, is_mapping=True)
    if provided := m.given_tracer.module_attribute(m, module, name, node):
        return provided
    is_container = bool(module.lineage & libraries.CONTAINERS)
    if name in libraries.MODULE_METHODS or (is_container and name in CONTAINER_METHODS):
        return Method(module, name)
    if module.library == libraries.COMPILED_MODULE and (original := hierarchy.stored(m, module, "_orig_mod")):
        return m.attribute(original, name, node)
    if is_layer_weight(module, name):
        return graph.parameter_node(m, name, node) if m.tracing else Parameter()
    named = [entry for entry in hierarchy.members(m, module).entries if text_of(entry.key) in (name, None)]
    if named and (any(text_of(entry.key) for entry in named) or not is_container):
        return sequences.lookup(m, Collection("dict", named), Const(name), node)
    return None


def _class_member(
    m: Machine, cls: Class, name: str, receiver: Value | None, node: Node, after: Class | None = None
) -> Value | None:
    found = class_attribute(m, cls, name, after)
    return _bound(m, found, cls, receiver, node) if isinstance(found, Function) and found.owner else found


def class_attribute(m: Machine, cls: Class, name: str, after: Class | None = None) -> Value | None:
    """What a class or its bases define under a name. A method comes unbound."""
    if isinstance(cls, Heir):
        return cls.attribute(name, after)
    definer = cls.definer(name, after)
    if definer is None:
        return None
    if function := definer.own_method(name):
        return function
    statement = definer.bindings[name][-1].statement
    if isinstance(statement, ast.ClassDef):
        return m.symbols.class_of(statement, definer.scope)
    expression = statement.value if isinstance(statement, (ast.Assign, ast.AnnAssign)) else None
    function = definer.own_method(expression.id) if isinstance(expression, ast.Name) else None
    return function or _evaluated(m, (definer, name), definer.scope, name, expression)


def _bound(m: Machine, function: Function, cls: Class, receiver: Value | None, node: Node) -> Value:
    decorators = decorator_names(function.node)
    if "classmethod" in decorators:
        return Partial(function, Arguments([cls], {}))
    if "staticmethod" in decorators or receiver is None:
        return function
    if "property" in decorators or "cached_property" in decorators:
        return m.call(function, Arguments([receiver], {}), node)
    return Partial(function, Arguments([receiver], {}))


def _evaluated(m: Machine, key: object, scope: Scope, name: str, expression: ast.expr | None) -> Value:
    """The value of a global or class attribute, worked out once as at import time."""
    if key not in m.memo:
        m.memo[key] = Config(nullable=True, volatile=name if name in scope.rebound_globals else None)
        if expression is not None and (setting := m.setting_of(scope, expression)):
            m.memo[key] = Config(plain=setting.plain, nullable=setting.nullable)
        elif expression is not None:
            with m.outside_the_trace(ALWAYS):
                m.frame = Frame(scope)
                value = m.eval(expression)
            if not _is_filled_later(value, name, scope):
                m.memo[key] = value
    return m.memo[key]


def _is_filled_later(value: Value, name: str, scope: Scope) -> bool:
    """Whether a global is a table or a registry that holds more than its definition shows."""
    if isinstance(value, Collection):
        return registries.is_changed_in_place(scope, name)
    return type(value) is Instance and registries.is_used_on_import(scope, name)
