"""Values for what the source does not supply: arguments known only by annotation, name or default.

A *setting* is any value that a caller could pass to a constructor. For `def __init__(self, body: Block, rate=0.1)`,
`body` is a `Block` that is built from settings in turn, and `rate` is a `Config`: concrete, but not known here.
"""

from __future__ import annotations

from fxlint.index.uses import uses_of
from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.hints import Hint, field_hint
from fxlint.trace import tree
from fxlint.trace.values import (
    NONE,
    Arguments,
    Collection,
    Config,
    Const,
    Entry,
    Module,
    Parameter,
    Partial,
    Tensor,
    Traced,
    Unknown,
    guarded,
    is_none,
    options,
)
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Machine, Node


def setting(m: Machine, hint: Hint | None, default: Value | None, node: Node) -> Value:
    """Any value that a caller could pass to a constructor."""
    if isinstance(default, (Class, Function, Partial)) or (
        isinstance(default, Library) and libraries.is_module_class(default.name)
    ):
        return default
    nullable = bool(hint and hint.optional) or (default is not None and is_none(default))
    value = _described(m, hint, node) if hint else None
    if value is None:
        by_default = isinstance(default, Const) and default.value is not None
        plain = hint.is_plain if hint else by_default
        return Config(hint, plain=plain, nullable=nullable or (hint is None and default is None))
    return m.any_of([NONE, value]) if nullable else value


def attribute_of(m: Machine, config: Config, name: str, node: Node) -> Value:
    if name not in config.derived:
        config.derived[name] = _part(m, config, field_hint(m.symbols, config.hint, name), node)
    return config.derived[name]


def item_of(m: Machine, config: Config, index: Value, node: Node) -> Value:
    if isinstance(index, Collection):
        return Config(config.hint, plain=config.plain, volatile=config.volatile)
    key = ("item", index.value if isinstance(index, Const) else index)
    if key not in config.derived:
        config.derived[key] = _part(m, config, config.hint and config.hint.element, node)
    return config.derived[key]


def element_of(m: Machine, config: Config, node: Node) -> Value:
    if config.hint and config.hint.name == "dict":
        return config.derived.setdefault(("key",), Config(plain=True))
    return item_of(m, config, NONE, node)


def as_module(config: Config) -> Module | None:
    """The module that a called setting stands for, if a module holds it and it is not declared a function."""
    if config.holder is None or (config.hint and config.hint.name in ("Callable", "type")):
        return None
    module = config.derived.setdefault(("module",), Module(None, None, None))
    assert isinstance(module, Module)
    module.holder = config.holder
    return module


def adopt(parent: Module, name: str, value: Value) -> None:
    """Note where a value is first kept."""
    for option in options(value):
        if isinstance(option, (Module, Config, Tensor, Parameter)) and option.holder is None and option is not parent:
            option.holder = (parent, name)


def with_named_lookups(m: Machine, parent: Module, name: str, value: Value) -> Value:
    """Where its type is unknown, take an attribute for a lookup, or a container of them, by its name."""
    if parent.cls is None or not m.symbols.references.names_lookup(name):
        return value
    single = m.symbols.references.is_lookup_name(name.lstrip("_"))
    if isinstance(value, Module) and value.lineage & libraries.CONTAINERS:
        members = hierarchy.members(m, value)
        members.entries = [
            entry._replace(value=_as_lookup(m, entry.value, entry.repeated)) for entry in members.entries
        ]
        return value
    is_called = any(call.endswith(f".{name}") for cls in parent.cls.mro for call in uses_of(cls.node).calls)
    return _as_lookup(m, value, False) if single and is_called else value


def _as_lookup(m: Machine, value: Value, repeated: bool) -> Value:
    def replaced(option: Value) -> Value:
        unresolved = isinstance(option, (Config, Unknown)) or (isinstance(option, Module) and option.is_opaque)
        if not unresolved:
            return option
        lookup = Module(None, None, None)
        lookup.is_lookup, lookup.repeated = True, repeated
        if isinstance(option, Config) and option.nullable:
            absent = m.equals(option, None)
            return m.join([(absent, NONE), (m.conditions.negate(absent), lookup)])
        return lookup

    return m.join((when, replaced(option)) for when, option in guarded(value))


def _part(m: Machine, whole: Config, hint: Hint | None, node: Node) -> Value:
    part = setting(m, hint, None, node)
    if isinstance(part, Config):
        part.plain, part.volatile = part.plain or whole.plain, whole.volatile
        part.holder = whole.holder and (whole.holder[0], f"{whole.holder[1]}.{tree.ANY_NAME}")
    return part


def _described(m: Machine, hint: Hint, node: Node) -> Value | None:
    """The module, tensor or collection of modules that an annotation describes."""
    if hint.cls and hint.cls.is_module:
        m.assumed.append(hint.cls)
        return m.call(m.substitute(hint.cls), Arguments([], {}, open=True), node)
    if hint.name == libraries.MODULE:
        return Module(None, None, m.site(node))
    if libraries.is_module_class(hint.name):
        return m.call(Library(hint.name), Arguments([], {}, open=True), node)
    if hint.kind is Kind.TENSOR:
        return Tensor(m.site(node))
    if hint.name == "union":
        lookups = [member for member in hint.args if member.name in libraries.LOOKUPS]
        return _described(m, lookups[0], node) if lookups else None
    element = _described(m, hint.element, node) if hint.element else None
    if element is None or isinstance(element, Traced):
        return None
    if isinstance(element, Module):
        element.repeated = True
    if hint.name == "dict":
        return Collection("dict", [Entry(element, Config(plain=True), repeated=True)])
    return Collection("list", [Entry(element, repeated=True)])
