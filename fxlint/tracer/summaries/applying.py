"""Turns a summary into values of one caller, as if the call had been entered there."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import reduce
from typing import NamedTuple, TypeVar

from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Function, Value
from fxlint.trace import flow
from fxlint.trace.conditions import ALWAYS, Condition, Translation, Variable, variable_of
from fxlint.trace.record import Frame, Link, Mutation, Site
from fxlint.trace.values import (
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Instance,
    Method,
    Module,
    Op,
    Parameter,
    Partial,
    Summarised,
    Super,
    Tensor,
    Traced,
    Unknown,
    guarded,
    options,
)
from fxlint.tracer import attributes, graph, hierarchy, operators, placeholders
from fxlint.tracer.machine import Node
from fxlint.tracer.summaries.machine import (
    SummarisingMachine,
)
from fxlint.tracer.summaries.summary import Summary

V = TypeVar("V", bound=Value)


class Actual(NamedTuple):
    """What a summary's symbolic arguments and their conditions stand for in one call, in the same order."""

    values: Sequence[Value]
    conditions: Sequence[Condition]
    child: Module | None = None
    """The caller's counterpart of the receiver, where the summary has built its own."""


def applied(m: SummarisingMachine, summary: Summary, actual: Actual, node: Node) -> Value:
    """The result of a call. Its effects take place, and the paths on which it raises end."""
    application, trace = _Application(m, summary, actual, node), summary.trace
    if m.tracing and summary.elements_read and not (actual.child and m.precision.follows_routes):
        application.note_reads()
    result = application.value(summary.result)
    application.take_effect()
    m.approximations |= trace.approximations
    if m.tracing:
        for variable in sorted(summary.outer):
            application.when.variable(variable)
        m.events.add(Link(application.call, trace, application.when, application.actual, actual.child))
        if summary.changes_unknown:
            m.events.add(Mutation(application.call, Unknown("it is changed inside the call")))
        m.has_stopped |= trace.has_demands
        m.attributes_summarised |= summary.reads
        m.doubted += flow.traced_in(map(application.value, summary.doubted))
    else:
        m.limits += trace.limits
    survivors = m.conditions.both(m.path, application.when(summary.exit))
    m.path = m.abstracted_path(survivors, m.path) if m.is_too_heavy(survivors, m.path) else survivors
    application.when.resolve = None
    return m.simplified(m.narrow(result))


class _Application:
    def __init__(self, m: SummarisingMachine, summary: Summary, actual: Actual, node: Node) -> None:
        self.m = m
        self.summary = summary
        self.call = m.site(node)
        self.actual = dict(zip(summary.symbols, actual.values, strict=False))
        self.when = Translation(summary.conditions, m.conditions)
        self.when.resolve = self._counterpart
        for variable, condition in zip(summary.variables, actual.conditions, strict=False):
            self.when.known[variable] = m.conditions.abstracted(condition) if m.is_too_heavy(condition) else condition
        if summary.first_graph:
            self.when.known[variable_of(summary.first_graph)] = m.while_tracing
            m.trace_on()
        self._values = dict(self.actual)
        self._nodes: dict[int, list[Traced]] = {}
        self._repeats = any(loop.repeated for loop in m.loops)
        self._frames = {summary.top: m.frame}
        if actual.child:
            self._values[summary.trace.root] = actual.child

    def take_effect(self) -> None:
        m, summary = self.m, self.summary
        m.assumed += summary.assumed
        writes = [(self.actual[instance], name, self._present(value)) for instance, name, value in summary.writes]
        for instance, name, cases in writes:
            if cases:
                present = reduce(m.conditions.either, (when for when, _ in cases))
                entry, m.path = m.path, m.conditions.both(m.path, present)
                attributes.set_attribute(m, instance, name, m.simplified(m.join(cases)), self.call.node)
                m.path = entry
        for module, entries in summary.new_members:
            hierarchy.note_extended(m, self._same(module))
            members = hierarchy.members(m, self._same(module))
            born = members.site.when if members.site else ALWAYS
            now = ALWAYS if m.path == born else m.path
            members.entries += [
                entry._replace(when=m.conditions.both(now, entry.when), repeated=entry.repeated or self._repeats)
                for entry in self._entries(entries)
            ]
        for symbol, actual in self.actual.items():
            if type(symbol) is not Config or symbol.holder or symbol in summary.changed:
                for option in options(actual):
                    self._learn(symbol, option)

    def note_reads(self) -> None:
        read = Summarised(
            self.summary.trace.name, [self.actual[each] for each in self.summary.elements_read], self.call
        )
        read.data_sources = list(flow.traced_in(read.args))
        self.m.events.add(read)

    def _present(self, value: Value) -> list[tuple[Condition, Value]]:
        cases = [(self.when(when), option) for when, option in guarded(value)]
        return [(when, self.value(option)) for when, option in cases if self.m.possible(when)]

    def _learn(self, symbol: Value, actual: Value) -> None:
        if symbol in self.summary.changed:
            self.m.settings_changed.add(actual)
        if isinstance(symbol, Traced) and isinstance(actual, Traced):
            if symbol.kind is Kind.TENSOR:
                graph.used_as_tensor(actual)
            if actual.kind is Kind.UNKNOWN:
                actual.kind = symbol.kind
            actual.certain, actual.varies = actual.certain or symbol.certain, actual.varies or symbol.varies
        elif isinstance(symbol, (Module, Config, Tensor)) and isinstance(actual, (Module, Config, Tensor)):
            if actual.holder is None and not self.m.tracing:
                actual.holder = self._holder(symbol.holder)
            if isinstance(symbol, Module) and isinstance(actual, Module):
                actual.is_inspected |= symbol.is_inspected
                actual.built_by |= symbol.built_by

    def value(self, value: Value) -> Value:
        found = self._values.get(value)
        if found is None:
            slot = self.summary.slots.get(value)
            if slot is None and type(value) is Const:
                return value
            found = self._values[value] = self._from_slot(value, *slot) if slot else self._copy(value)
        return found

    def _from_slot(self, value: Value, owner: Config | None, key: object) -> Value:
        whole, key = owner and self.value(owner), self._key(key)
        if isinstance(whole, Config) and isinstance(key, str) and isinstance(value, Config):
            return placeholders.attribute_of(self.m, whole, key, self.call.node)
        if whole is None and isinstance(key, tuple) and isinstance(key[0], Instance) and isinstance(key[-1], str):
            cls = key[0].cls
            held = attributes.current(self.m, key[0], key[-1]) or (
                cls and attributes.class_attribute(self.m, cls, key[-1])
            )
            if held and len(key) == 2:
                return held
        place = self.m.memo if whole is None else whole.derived if isinstance(whole, Config) else {}
        return place.get(key) or place.setdefault(key, self._copy(value))

    def _same(self, value: V) -> V:
        return self.value(value)  # type: ignore[return-value]

    def _copy(self, value: Value) -> Value:
        if isinstance(value, Either):
            cases = [(self.when(when), option) for when, option in value.options]
            return self.m.join([(when, self.value(option)) for when, option in cases if when])
        if isinstance(value, Config):
            setting = self._values[value] = Config(value.hint, plain=value.plain, nullable=value.nullable)
            setting.volatile, setting.holder = value.volatile, self._holder(value.holder)
            if value not in self.summary.slots:
                setting.derived = {self._key(key): self.value(part) for key, part in value.derived.items()}
            return setting
        if isinstance(value, Traced):
            return self._node(value)
        if isinstance(value, Collection):
            return self._collection(value, Collection(value.type, []))
        if isinstance(value, Instance):
            return self._object(value)
        if isinstance(value, Tensor):
            # After a stop, a tensor that looks concrete may not be.
            tensor = Tensor(None if self.summary.trace.has_demands else self._site(value.site), value.is_buffer)
            self._values[value] = tensor
            tensor.holder = self._holder(value.holder)
            return tensor
        if isinstance(value, Partial):
            return Partial(self.value(value.callee), self._arguments(value.arguments))
        if isinstance(value, Method):
            return Method(self.value(value.receiver), value.name)
        if isinstance(value, Super):
            return Super(self.value(value.receiver), value.after)
        if isinstance(value, Function) and value.closure:
            function = self._values[value] = Function(value.node, value.scope, value.owner)
            function.closure = self._closure(value.closure)
            return function
        return copy(value) if isinstance(value, (Parameter, Unknown)) else value

    def _node(self, node: Traced) -> Traced:
        sources, among = self.summary.sources(node), self._among
        made = ALWAYS if node.op is Op.CHOICE else self.when(node.site.when)
        site = self.call._replace(when=self.m.conditions.both(self.call.when, made), in_graph=node.site.in_graph)
        result = Summarised(self.summary.trace.name, [*among(sources.any)], site)
        result.data_sources, result.gradient_sources = among(sources.data), among(sources.gradient)
        result.tensor_sources = among(sources.tensor)
        result.kind, result.certain, result.varies, result.hint = node.kind, node.certain, node.varies, node.hint
        result.follows_lookup = node.follows_lookup or any(source.follows_lookup for source in among(sources.any))
        result.is_trained, result.is_open = sources.is_trained, sources.is_open
        self.m.events.add(result)
        return result

    def _among(self, bits: int) -> list[Traced]:
        """The nodes that some of the symbolic arguments stand for."""
        if bits not in self._nodes:
            chosen = (actual for number, actual in enumerate(self.actual.values()) if bits >> number & 1)
            self._nodes[bits] = [each for actual in chosen for each in options(actual) if isinstance(each, Traced)]
        return self._nodes[bits]

    def _collection(self, value: Collection, made: Collection) -> Collection:
        self._values[value] = made
        made.changed, made.missing, made.is_pooled = value.changed, value.missing, value.is_pooled
        made.site, made.entries = self._site(value.site), self._entries(value.entries) if value.entries else []
        made.library = value.library
        made.view_of = value.view_of and self._same(value.view_of)
        return made

    def _entries(self, entries: list[Entry] | tuple[Entry, ...]) -> list[Entry]:
        return [
            Entry(
                self.value(entry.value),
                entry.key and self.value(entry.key),
                when,
                entry.repeated,
                entry.site and self.call,
            )
            for entry in entries
            if (when := self.when(entry.when))
        ]

    def _object(self, value: Instance) -> Instance:
        m = self.m
        made = self._values[value] = type(value)(value.cls, value.library, None)
        made.site = self._site(value.site)
        if isinstance(value, Module) and isinstance(made, Module):
            made.is_lookup, made.is_pending, made.is_changed = value.is_lookup, value.is_pending, value.is_changed
            made.is_inspected, made.built_by = value.is_inspected, set(value.built_by)
            made.repeated = value.repeated or self._repeats or bool(m.building and m.building.repeated)
            made.holder = self._holder(value.holder)
            made.arguments = value.arguments and self._arguments(value.arguments)
            made.built = ALWAYS if value.built == ALWAYS and value.is_pending else self._under_the_call(value.built)
            self._collection(value.members, made.members)
            m.built.append(made)
        for name, held in value.attrs.items():
            if type(held) is not Either and type(own := self.value(held)) is not Either:
                made.attrs[name] = own
                continue
            cases = [(self.when(when), option) for when, option in guarded(held)]
            cases = [case for outer, option in cases if outer for case in self._cases(outer, option)]
            if cases:
                made.attrs[name] = cases[0][1] if cases[0][0] == ALWAYS else Either(cases)
        return made

    def _cases(self, when: Condition, value: Value) -> list[tuple[Condition, Value]]:
        made = self.value(value)
        if not isinstance(made, Either):
            return [(when, made)]
        cases = [(self.m.conditions.both(when, inner), option) for inner, option in made.options]
        return [case for case in cases if case[0]]

    def _arguments(self, arguments: Arguments) -> Arguments:
        made = arguments.mapped(self.value)
        return made._replace(rest=tuple(self._entries(arguments.rest))) if arguments.rest else made

    def _holder(self, holder: tuple[Module, str] | None) -> tuple[Module, str] | None:
        return holder and (self._same(holder[0]), holder[1])

    def _under_the_call(self, condition: Condition) -> Condition:
        return self.m.conditions.both(self.call.when, self.when(condition))

    def _site(self, site: Site | None) -> Site | None:
        if site is None or site.frame is self.summary.top:
            return site and self.call
        frame = self._frame(site.frame)
        if frame is site.frame:  # the top level of a module
            return site._replace(when=self.when(site.when))
        return Site(site.node, frame, self._under_the_call(site.when), self.call.loops, site.in_graph)

    def _frame(self, frame: Frame) -> Frame:
        if frame.caller and frame not in self._frames:
            moved = self._frames[frame] = frame.moved(self._site(frame.caller))
            moved.owner = frame.owner and self.value(frame.owner)
        return self._frames.get(frame, frame)

    def _closure(self, frame: Frame) -> Frame:
        moved = self._frame(frame)
        if moved is not frame and moved.locals is frame.locals:
            moved.locals = {}
            moved.locals.update({name: self.value(value) for name, value in frame.locals.items()})
            moved.function = frame.function and self._same(frame.function)
        return moved

    def _key(self, key: object) -> object:
        if isinstance(key, str):
            return key
        if isinstance(key, (tuple, frozenset)):
            return (tuple if isinstance(key, tuple) else frozenset)(map(self._key, key))
        if isinstance(key, Traced):
            return self.actual.get(key, key)
        return self.value(key) if isinstance(key, Value) else key

    def _counterpart(self, variable: Variable) -> Condition | None:
        """The caller's answer to the question that a variable decides."""
        m, summary = self.m, self.summary
        if summary.graph and variable == variable_of(summary.graph):
            return m.while_tracing
        subject, predicate = summary.questions.get(variable, (None, None))
        if variable not in summary.outer and not isinstance(subject, Config):
            return None
        subject = self._key(subject)
        if not isinstance(subject, Value) or (
            type(subject) is not Config and any(isinstance(option, Traced) for option in options(subject))
        ):
            return m.fact(subject, self._key(predicate))
        if isinstance(predicate, tuple) and predicate[0] == "==":
            is_open = isinstance(subject, (Config, Unknown)) and predicate[1] is not None
            return m.equals(subject, predicate[1]) if is_open else operators.equal(m, subject, Const(predicate[1]))
        if predicate == "true" and not isinstance(subject, Config):
            return operators.truth(m, subject, self.call.node, self.call.node)
        return m.fact(subject, self._key(predicate))
