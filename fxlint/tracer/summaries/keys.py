"""Describes a caller's values by their kinds, and answers what a summary asks about them.

A key is a hashable tuple that starts with its form. It holds all that the tracer could learn from the value without
asking a question. Values and conditions that have an identity are numbered in the order in which they are met, so
that the symbolic arguments can be traded back for them. The key of `(x, x, None if flag else 2)` is, in short:

    (("traced", TENSOR), ("same", 0), ("either", one open condition, (("const", None), ("const", 2))))
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from types import NoneType
from typing import Any

from fxlint.budget import MAX_KEY_ENTRIES, MAX_NESTED_COLLECTIONS
from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.binding import bind, parameters_by_name
from fxlint.program.classes import Class, decorator_names
from fxlint.program.definitions import Function, Library, Value
from fxlint.store import Answer
from fxlint.trace.conditions import ALWAYS, Condition, variable_of
from fxlint.trace.values import (
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Instance,
    Module,
    Op,
    Parameter,
    Partial,
    Tensor,
    Traced,
    Unknown,
    options,
)
from fxlint.tracer import attributes, hierarchy
from fxlint.tracer.heirs import Ancestry, Heir
from fxlint.tracer.summaries.machine import (
    Key,
    SummarisingMachine,
)

Question = tuple[Any, ...]
"""The name of one of `Describer`'s `_ask_` methods, and its arguments."""
NO_KEY: Key = ("none",)
_PLAIN = frozenset({str, bool, int, NoneType})
_BINDING_DECORATORS = frozenset({"staticmethod", "classmethod", "property"})


class Indescribable(Exception):
    """More matters about a value than a key can say, so the call has to be entered."""


class Describer:
    """Makes the keys for one call."""

    def __init__(self, m: SummarisingMachine) -> None:
        self.m = m
        self.values: list[Value] = []
        self.conditions: list[Condition] = []
        self.answers: dict[Question, Key] = {}
        self.is_for_constructor = not m.tracing
        self.has_objects = False
        self.buffers: set[str] = set()
        """The names of the attributes that hold the real tensors among the values."""
        self._numbers: dict[object, int] = {}

    def call(self, function: Function | None, arguments: Arguments, skipped: int) -> Key:
        """The key of the arguments after the first `skipped`. All the ways to write one call have the same."""
        return self._arguments(_by_keyword(function, arguments, skipped) if function else arguments)

    def answer(self, question: Question) -> Key:
        if question not in self.answers:
            try:
                self.answers[question] = getattr(self, f"_ask_{question[0]}")(*question[1:])
            except Indescribable:
                self.answers[question] = NO_KEY
        return self.answers[question]

    def key(self, value: Value, depth: int = MAX_NESTED_COLLECTIONS, heir_of: Class | None = None) -> Key:
        """Raises Indescribable. With `heir_of`, the value's class is described as any subclass of that one."""
        if isinstance(value, Either):
            return self._alternatives(value, depth)
        if isinstance(value, Const):
            return "const", type(value.value), value.value
        if isinstance(value, Library):
            return "library", value.name
        if isinstance(value, Class):
            return self._class(value, heir_of)
        if isinstance(value, Function) and value.closure is None:
            return "static", value
        if isinstance(value, Partial):
            return "partial", self.key(value.callee), self._arguments(value.arguments)
        return self._numbered(value) or self._simple(value) or self._compound(value, depth, heir_of)

    def _arguments(self, arguments: Arguments) -> Key:
        positional = tuple(map(self.key, arguments.positional))
        keywords = tuple((name, self.key(value)) for name, value in arguments.keywords.items())
        return positional, keywords, arguments.open, self._entries(arguments.rest, MAX_NESTED_COLLECTIONS)

    def _alternatives(self, either: Either, depth: int) -> Key:
        """Options with equal keys are one, and their order says nothing."""
        m = self.m
        value = m.narrow(either, m.graph_path if m.tracing else m.path)
        if m.failed_test and m.graph and _tells_the_trace(m, either, m.graph):
            raise Indescribable  # It may be the answer to a type test, on which the callee raises in the trace alone.
        if not isinstance(value, Either):
            return self.key(value, depth)
        groups: dict[object, list[tuple[Condition, Value]]] = {}
        for when, option in value.options:
            groups.setdefault(self._simple(option) or option, []).append((when, option))
        ordered = sorted(groups.items(), key=lambda group: _rank(group[1][0][1]))
        whens = tuple(self._when(reduce(m.some, (when for when, _ in group))) for _, group in ordered[:-1])
        keys = []
        for shared, group in ordered:
            if len(group) > 1 and isinstance(shared, tuple):
                keys.append(self._numbered(Either(group), tuple(option for _, option in group)) or shared)
            else:
                keys.append(self.key(group[0][1], depth))
        return ("either", whens, tuple(keys)) if whens else keys[0]

    def _numbered(self, value: Value, identity: object = None) -> Key | None:
        """None the first time, when the value gets its number."""
        number = self._numbers.setdefault(identity or value, len(self.values))
        if number < len(self.values):
            return "same", number
        self.values.append(value)
        return None

    def _simple(self, value: Value) -> Key | None:
        if isinstance(value, Traced):
            return self._traced(value)
        if isinstance(value, Config):
            # Its symbol may always be None. That is settled, like every test of it, when the summary is applied.
            is_held = value.holder is not None and not self.is_for_constructor
            return "config", value.hint and value.hint.unwritten, value.plain, value.volatile, is_held
        if isinstance(value, Tensor):
            if value.holder:
                self.buffers.add(value.holder[1])
            return "tensor", value.is_buffer, value.holder is not None
        if isinstance(value, Parameter):
            if value.site and not value.holder:
                raise Indescribable  # The callee may be the one that registers it.
            return "parameter", value.holder is not None
        return ("unknown", value.reason) if isinstance(value, Unknown) else None

    def _compound(self, value: Value, depth: int, heir_of: Class | None) -> Key:
        if isinstance(value, Collection) and depth and value.view_of is None and not value.library:
            return "collection", value.type, value.missing, value.is_pooled, self._entries(value.entries, depth - 1)
        if isinstance(value, Instance):
            return self._object(value, depth, heir_of)
        raise Indescribable

    def _traced(self, node: Traced) -> Key:
        is_dict_view = node.op is Op.METHOD and node.name in ("items", "keys", "values") and node.kind is Kind.UNKNOWN
        if node.assigned or is_dict_view or not (node.site.in_graph and self.m.tracing):
            raise Indescribable
        is_bare_input = node.op is Op.INPUT and node.hint is None
        is_property = node.op is Op.ATTRIBUTE and (node.kind is Kind.OTHER or node.name == "layout")
        op, name = (node.op, node.name) if is_property else (Op.INPUT if is_bare_input else Op.ARGUMENT, "argument")
        hint = node.hint.unwritten if node.hint and node.kind is not Kind.TENSOR else None
        return "traced", op, name, node.kind, node.certain, node.varies, hint

    def _class(self, cls: Class, heir_of: Class | None) -> Key:
        base = heir_of if heir_of and cls.derives_from(heir_of) else cls.base if isinstance(cls, Heir) else None
        if base is None:
            return "static", cls
        ancestry = Ancestry(base, cls.lineage, cls.is_fully_known, cls.is_module)
        return self._numbered(cls, (cls,)) or ("heir", ancestry)

    def _object(self, instance: Instance, depth: int, heir_of: Class | None) -> Key:
        self.has_objects = True
        is_generic = heir_of is not None and not heir_of.is_record  # Such a method knows none of the fields.
        if instance.cls and instance.cls.is_record and not isinstance(instance, Module) and not is_generic:
            if not depth:
                raise Indescribable
            fields = tuple((name, self.key(value, depth - 1)) for name, value in instance.attrs.items())
            return "record", instance.cls.actual(), fields
        cls = instance.cls and self._class(instance.cls, heir_of)
        if not isinstance(instance, Module):
            return "object", cls, instance.library
        is_receiver, is_building = heir_of is not None, instance is self.m.building and not self.m.tracing
        if self.m.tracing and (instance.is_lookup or _is_reported_where_built(instance, is_receiver)):
            raise Indescribable
        is_held = (instance.holder is not None and not is_building) or (is_receiver and self.m.tracing)
        return "module", cls, instance.library, instance.is_lookup, instance.repeated, is_held, is_building

    def _entries(self, entries: Sequence[Entry], depth: int) -> Key:
        if len(entries) > MAX_KEY_ENTRIES:
            raise Indescribable
        return tuple(
            (self._when(e.when), e.key and self.key(e.key, depth), self.key(e.value, depth), e.repeated)
            for e in entries
            if self.m.possible(e.when)
        )

    def _when(self, condition: Condition) -> bool:
        """Whether a condition is open. If so it gets a number."""
        m = self.m
        if condition == ALWAYS or m.conditions.implies(m.graph_path if m.tracing else m.path, condition):
            return False
        self.conditions.append(condition)
        return True

    def _value(self, number: int) -> Any:
        """The object, module or class that a question is about."""
        return self.values[number]

    def _ask_attribute(self, number: int, name: str) -> Key:
        m, instance = self.m, self._value(number)
        held = hierarchy.stored(m, instance, name)
        if held and (value := attributes.current(m, instance, name)):
            present = m.present(held)
            if m.tracing and isinstance(instance, Module) and m.conditions.implies(instance.built, present):
                present = ALWAYS  # Where it is missing, the constructor raised.
            return self._when(present), self.key(value)
        cls = instance.cls
        if cls and not instance.is_symbolic and name in cls.fields and not cls.definer(name):
            # Only its annotation tells of it, which may be that of a subclass.
            return False, self.key(attributes.declared(m, instance, name, cls.node))
        return ()

    def _ask_members(self, number: int) -> Key:
        return self._entries(hierarchy.members(self.m, self._value(number)).entries, MAX_NESTED_COLLECTIONS)

    def _ask_children(self, number: int) -> Key:
        held = hierarchy.with_children(self.m, self._value(number)).attrs.items()
        return ("names", *(name for name, value in held if any(isinstance(each, Module) for each in options(value))))

    def _ask_entered(self, number: int) -> Key:
        m, module = self.m, self._value(number)
        if m.precision.follows_routes and hierarchy.holds_lookup(m, module):
            raise Indescribable
        return (hierarchy.is_entered(m, module),)

    def _ask_holds(self, number: int) -> Key:
        return (hierarchy.holds_lookup(self.m, self._value(number)),)

    def _ask_ordinary(self, number: int) -> Key:
        return (self.m.is_ordinary(self._value(number)),)

    def _ask_member(self, number: int, name: str, after: Class | None) -> Key:
        found = attributes.class_attribute(self.m, self._value(number), name, after)
        return self.key(found) if found else ()

    def _ask_derives(self, number: int, base: Class) -> Key:
        return "const", bool, self._value(number).derives_from(base)

    def _ask_actual(self, number: int) -> Key:
        return "static", self._value(number).actual()

    def _ask_substitute(self, cls: Class) -> Key:
        return (self.m.substitute(cls),)

    def _ask_stopped(self) -> Key:
        return (self.m.follows_a_stop(),)

    def _ask_tracer(self, question: Callable[..., object], *details: Hashable) -> Key:
        return (self.m.asks(question, *details),)


def origins_in(key: object) -> Iterator[Answer]:
    """The answers of the store that made the classes and functions in a key."""
    pending = [key]
    for each in pending:
        if type(each) in _PLAIN:
            continue
        if isinstance(each, tuple):
            pending += each
        elif isinstance(each, (Class, Function)) and each.origin:
            yield each.origin


def _tells_the_trace(m: SummarisingMachine, either: Either, graph: Condition) -> bool:
    """Whether a value is one of some constants, which may be another for the trace than for the running model."""
    if not all(isinstance(each, Const) for each in options(either)):
        return False
    return any(variable_of(graph) in m.conditions.variables(when) for when, _ in either.options)


def _by_keyword(function: Function, arguments: Arguments, skipped: int) -> Arguments:
    """Arguments by keyword and in order, without those that equal their defaults, where the callee cannot tell."""
    signature = function.node.args
    bound = bind(signature, arguments.positional, arguments.keywords, skipped)
    is_positional = bound.extra or arguments.rest or len(signature.posonlyargs) > skipped
    if is_positional or not _BINDING_DECORATORS.issuperset(decorator_names(function.node)):
        return arguments
    parameters = parameters_by_name(signature)
    given = {
        name: value
        for name, value in bound.given.items()
        if arguments.open or not _is_written_as(value, parameters[name].default)
    }
    return Arguments([], given | bound.extra_keywords, arguments.open)


def _is_written_as(value: Value, default: ast.expr | None) -> bool:
    return isinstance(value, Const) and isinstance(default, ast.Constant) and repr(default.value) == repr(value.value)


def _is_reported_where_built(module: Module, is_receiver: bool) -> bool:
    """A stop at a call of an einops layer, or of a module that no other holds, points at the place that made it."""
    site = module.site
    is_loose = site is not None and (site.in_graph or (module.holder is None and isinstance(site.node, ast.Call)))
    return module.library in libraries.EINOPS_LAYERS or (is_loose and not is_receiver)


def _rank(value: Value) -> tuple[str, str]:
    if isinstance(value, Const):
        return "Const", repr(value.value)
    detail = value.kind.value if isinstance(value, Traced) else value.type_name if type(value) is Instance else ""
    return type(value).__name__, detail
