"""Describes a caller's values by their kinds, and answers what a summary asks about them.

An outline is a hashable tuple that starts with its form. Values and conditions that have an identity are numbered
in the order in which they are met, so that the summary's stand-ins can be traded back for them.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Container, Iterator, Sequence
from functools import reduce
from typing import Any

from fxlint.budget import MAX_KEY_ENTRIES, MAX_NESTED_COLLECTIONS
from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.source.scope import Scope
from fxlint.trace.conditions import ALWAYS, Condition
from fxlint.trace.record import Need, Obstacle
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
    Veiled,
    is_data,
    is_none,
    options,
    text_of,
)
from fxlint.tracer import attributes, hierarchy
from fxlint.tracer.heirs import Ancestry, Heir
from fxlint.tracer.machine import Habit, Machine

Outline = tuple[Any, ...]
Question = tuple[Any, ...]
UNFIT: Outline = ("unfit",)
_SETTING: Outline = ("config", None, True, None, False)
_ANY_DATA: Outline = ("config", None, False, None, False)


class Unfit(Exception):
    """More matters about a value than an outline can say, so the call has to be entered."""


class Outliner:
    def __init__(self, m: Machine) -> None:
        self.m = m
        self.values: list[Value] = []
        self.conditions: list[Condition] = []
        self.answers: dict[Question, Outline] = {}
        self.is_for_constructor = not m.tracing
        self.has_objects = False
        self.buffers: set[str] = set()
        self._numbers: dict[object, int] = {}

    def arguments(self, arguments: Arguments, method_of: Class | None = None, typed: Container[str] = ()) -> Outline:
        """Raises Unfit. The receiver of a method is described as any subclass of the class that defines it.

        `typed` are the keywords that the callee annotates, and whose annotations here say nothing more.
        """
        positional = tuple(
            self.outline(value, heir_of=None if index else method_of)
            for index, value in enumerate(arguments.positional)
        )
        keywords = tuple((name, self.outline(v, is_typed=name in typed)) for name, v in arguments.keywords.items())
        return positional, keywords, arguments.open, self._entries(arguments.rest, MAX_NESTED_COLLECTIONS)

    def answer(self, question: Question) -> Outline:
        if question not in self.answers:
            try:
                self.answers[question] = getattr(self, f"_ask_{question[0]}")(*question[1:])
            except Unfit:
                self.answers[question] = UNFIT
        return self.answers[question]

    def outline(
        self, value: Value, depth: int = MAX_NESTED_COLLECTIONS, heir_of: Class | None = None, is_typed: bool = False
    ) -> Outline:
        if isinstance(value, Either):
            return self._alternatives(value, depth, is_typed)
        if isinstance(value, Const) and not (isinstance(value.value, str) and " " in value.value):
            return "const", type(value.value), value.value
        if isinstance(value, Const) or _only_formats_a_message(value):
            return self._numbered(value) or _SETTING
        if isinstance(value, Library):
            return "library", value.name
        if isinstance(value, Class):
            return self._class(value, heir_of)
        if isinstance(value, Function) and value.closure is None:
            return "static", value
        if isinstance(value, Partial):
            return "partial", self.outline(value.callee), self.arguments(value.arguments)
        return self._numbered(value) or self._simple(value, is_typed) or self._compound(value, depth, heir_of)

    def _alternatives(self, either: Either, depth: int, is_typed: bool) -> Outline:
        """Options that would be described alike are one, and their order says nothing."""
        m = self.m
        value = m.narrow(either, m.graph_path if m.tracing else m.path)
        if m.failed_test and value is not either and all(isinstance(each, Const) for each in options(either)):
            raise Unfit  # It may be the answer to a type test, on which the callee raises in the trace alone.
        if not isinstance(value, Either):
            return self.outline(value, depth, is_typed=is_typed)
        settings = [each for each in options(value) if isinstance(each, (Const, Config))]
        setting = self._setting(settings, is_typed) if len(settings) > 1 and not _is_finite(settings) else None
        groups: dict[object, list[tuple[Condition, Value]]] = {}
        for when, option in value.options:
            key = (setting if isinstance(option, (Const, Config)) else None) or self._simple(option, is_typed)
            groups.setdefault(key or option, []).append((when, option))
        ordered = sorted(groups.items(), key=lambda group: _rank(group[1][0][1]))
        whens = tuple(self._when(reduce(m.some, (when for when, _ in group))) for _, group in ordered[:-1])
        outlines = tuple(
            self._numbered(Either(group), key=(*(option for _, option in group),)) or key
            if len(group) > 1 and isinstance(key, tuple)
            else self.outline(group[0][1], depth, is_typed=is_typed)
            for key, group in ordered
        )
        return ("either", whens, outlines) if whens else outlines[0]

    def _numbered(self, value: Value, key: object = None) -> Outline | None:
        """None the first time, when the value gets its number."""
        number = self._numbers.setdefault(key or value, len(self.values))
        if number < len(self.values):
            return "same", number
        self.values.append(value)
        return None

    def _simple(self, value: Value, is_typed: bool) -> Outline | None:
        if isinstance(value, Traced):
            return self._traced(value)
        if isinstance(value, Config):
            return self._setting([value], is_typed)
        if isinstance(value, Tensor):
            self.buffers.update(value.holder[1:] if value.holder else ())
            return "tensor", value.is_buffer, value.holder is not None
        if isinstance(value, Parameter):
            return ("parameter",)
        self.m.looked_behind_a_veil |= isinstance(value, Veiled)
        return ("unknown", value.reason) if isinstance(value, Unknown) else None

    def _setting(self, values: Sequence[Const | Config], is_typed: bool) -> Outline:
        """Its stand-in may always be None. That is settled, like every test of it, when the summary is applied."""
        settings = [value for value in values if isinstance(value, Config)]
        volatile = next((setting.volatile for setting in settings if setting.volatile), None)
        if all(setting.plain for setting in settings):
            return "config", None, True, volatile, False
        hint = settings[0].hint if len(values) == 1 and not is_typed else None
        if hint and hint.cls and not (hint.cls.is_module or self.m.tracing or self.m.precision.follows_routes):
            hint = None  # each subclass tends to have a class of its own for its configuration
        is_held = not self.is_for_constructor and any(setting.holder for setting in settings)
        return "config", hint and hint.unwritten, False, volatile, is_held

    def _compound(self, value: Value, depth: int, heir_of: Class | None) -> Outline:
        if isinstance(value, Collection) and self.is_for_constructor and self._is_any_settings(value):
            return _ANY_DATA
        if isinstance(value, Collection) and depth and value.view_of is None:
            return "collection", value.type, value.missing, value.is_pooled, self._entries(value.entries, depth - 1)
        if isinstance(value, Instance):
            return self._object(value, depth, heir_of)
        raise Unfit

    def _is_any_settings(self, collection: Collection) -> bool:
        """Whether a list says no more than a setting would. The length of one matters to the names of children."""
        entries = collection.entries
        is_opaque = all(isinstance(entry.value, Config) and not entry.value.plain for entry in entries)
        return collection.type == "list" and is_opaque and any(e.repeated or self.m.tracing for e in entries)

    def _traced(self, node: Traced) -> Outline:
        is_dict_view = node.op is Op.METHOD and node.name in ("items", "keys", "values") and node.kind is Kind.UNKNOWN
        if node.assigned or is_dict_view or not (node.site.in_graph and self.m.tracing):
            raise Unfit
        is_bare_input = node.op is Op.INPUT and node.hint is None
        is_property = node.op is Op.ATTRIBUTE and (node.kind is Kind.OTHER or node.name == "layout")
        op, name = (node.op, node.name) if is_property else (Op.INPUT if is_bare_input else Op.ARGUMENT, "argument")
        hint = node.hint.unwritten if node.hint and node.kind is not Kind.TENSOR else None
        return "traced", op, name, node.kind, node.certain, node.varies, hint

    def _class(self, cls: Class, heir_of: Class | None) -> Outline:
        base = heir_of if heir_of and cls.derives_from(heir_of) else cls.base if isinstance(cls, Heir) else None
        if base is None:
            return "static", cls
        ancestry = Ancestry(base, cls.lineage, cls.is_fully_known, cls.is_module)
        return self._numbered(cls, key=(cls,)) or ("heir", ancestry)

    def _object(self, instance: Instance, depth: int, heir_of: Class | None) -> Outline:
        self.has_objects = True
        is_generic = heir_of is not None and not heir_of.is_record  # Such a method knows none of the fields.
        if instance.cls and instance.cls.is_record and not isinstance(instance, Module) and not is_generic:
            if not depth:
                raise Unfit
            fields = tuple((name, self.outline(value, depth - 1)) for name, value in instance.attrs.items())
            return "record", instance.cls.actual(), fields
        cls = instance.cls and self._class(instance.cls, heir_of)
        if not isinstance(instance, Module):
            return "object", cls, instance.library
        if self.m.tracing and (instance.is_lookup or _is_reported_where_built(instance, heir_of is not None)):
            raise Unfit
        flags = instance.is_lookup, instance.repeated, instance.is_extended, instance.is_given_code
        is_held, is_building = instance.holder is not None, instance is self.m.building
        if not self.m.tracing:
            return (
                "module",
                cls,
                instance.library,
                (*flags[:2], False, False),
                (),
                is_held and not is_building,
                is_building,
            )
        is_receiver = heir_of is not None
        given = () if is_receiver else instance.given_classes
        return "module", cls, instance.library, flags, given, is_held or is_receiver, False

    def _entries(self, entries: list[Entry] | tuple[Entry, ...], depth: int) -> Outline:
        if len(entries) > MAX_KEY_ENTRIES:
            raise Unfit
        return tuple(
            (self._when(e.when), e.key and self.outline(e.key, depth), self.outline(e.value, depth), e.repeated)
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

    def _instance(self, number: int) -> Instance:
        found = self.values[number]
        assert isinstance(found, Instance)
        return found

    def _module(self, number: int) -> Module:
        found = self.values[number]
        assert isinstance(found, Module)
        return found

    def _real_class(self, number: int) -> Class:
        found = self.values[number]
        assert isinstance(found, Class)
        return found

    def _ask_attribute(self, number: int, name: str) -> Outline:
        m, instance = self.m, self._instance(number)
        held, value = hierarchy.stored(m, instance, name), attributes.current(m, instance, name)
        if held and value:
            present = m.present(held)
            if m.tracing and isinstance(instance, Module) and m.conditions.implies(instance.built, present):
                present = ALWAYS  # Where it is missing, the constructor raised.
            return self._when(present), self.outline(value)
        cls = instance.cls
        if cls and not instance.is_stand_in and name in cls.fields and not cls.definer(name):
            # Only its annotation tells of it, which may be that of a subclass.
            return False, self.outline(attributes.declared(m, instance, name, cls.node))
        return ()

    def _ask_members(self, number: int) -> Outline:
        return self._entries(hierarchy.members(self.m, self._module(number)).entries, MAX_NESTED_COLLECTIONS)

    def _ask_children(self, number: int) -> Outline:
        held = hierarchy.with_children(self.m, self._module(number)).attrs.items()
        return ("names", *(name for name, value in held if any(isinstance(each, Module) for each in options(value))))

    def _ask_entered(self, number: int) -> Outline:
        m, module = self.m, self._module(number)
        if m.precision.follows_routes and hierarchy.holds_lookup(m, module):
            raise Unfit
        return (hierarchy.is_entered(m, module),)

    def _ask_holds(self, number: int) -> Outline:
        return (hierarchy.holds_lookup(self.m, self._module(number)),)

    def _ask_member(self, number: int, name: str, after: Class | None) -> Outline:
        found = attributes.class_attribute(self.m, self._real_class(number), name, after)
        if found is None:
            return ()
        # Subclasses differ in their class constants above all. Tests of one are settled when the summary is applied.
        if not (self.m.tracing or self.m.precision.follows_routes) and is_data(found) and not isinstance(found, Either):
            return self._numbered(found, key=(number, name, after)) or _ANY_DATA
        return self.outline(found)

    def _ask_method(self, number: int, name: str, after: Class | None) -> Outline:
        found = self._real_class(number).method(name, after)
        return ("static", found) if found else ()

    def _ask_derives(self, number: int, base: Class) -> Outline:
        return "const", bool, self._real_class(number).derives_from(base)

    def _ask_actual(self, number: int) -> Outline:
        return "static", self._real_class(number).actual()

    def _ask_substitute(self, cls: Class) -> Outline:
        return (self.m.substitute(cls),)

    def _ask_stopped(self) -> Outline:
        m = self.m
        return (m.has_stopped or (m.caller is not None and m.caller.has_stopped()),)

    def _ask_tracer(self) -> Outline:
        return (self.m.tracer,)

    def _ask_setting(self, question: Callable[..., object], *details: str) -> Outline:
        return (self.m.asks(question, *details),)

    def _ask_has(self, what: Habit | Need | Obstacle) -> Outline:
        return (self.m.has(what),)


def scopes_in(outline: object) -> Iterator[Scope]:
    """The modules that define the classes and functions in an outline."""
    pending = [outline]
    for each in pending:
        if isinstance(each, tuple):
            pending += each
        elif isinstance(each, (Class, Function)):
            yield each.scope


def _is_reported_where_built(module: Module, is_receiver: bool) -> bool:
    """A stop at a call of an einops layer, or of a module that no other holds, points at the place that made it."""
    site = module.site
    is_loose = site is not None and (site.in_graph or (module.holder is None and isinstance(site.node, ast.Call)))
    return module.library in libraries.EINOPS_LAYERS or (is_loose and not is_receiver)


def _only_formats_a_message(value: Value) -> bool:
    node = value.node if isinstance(value, Function) else None
    return isinstance(node, ast.Lambda) and not node.args.args and isinstance(node.body, (ast.JoinedStr, ast.Constant))


def _is_finite(settings: Sequence[Value]) -> bool:
    """Whether some options are all names, which a callee may look up."""
    return all(is_none(each) or text_of(each) for each in settings)


def _rank(value: Value) -> tuple[str, str]:
    detail = value.kind.value if isinstance(value, Traced) else value.type_name if type(value) is Instance else ""
    return "Config" if isinstance(value, Const) else type(value).__name__, detail
