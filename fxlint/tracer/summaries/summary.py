"""What is kept of a summarised call: its result, its effects on the caller's objects, and its trace."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Variable
from fxlint.trace import flow
from fxlint.trace.conditions import variable_of
from fxlint.trace.record import Frame, Trace, take_apart
from fxlint.trace.values import Config, Const, Entry, Instance, Module, Traced
from fxlint.tracer.heirs import Heir
from fxlint.tracer.machine import Machine
from fxlint.tracer.summaries.caller import StandIns


class Sources(NamedTuple):
    """The stand-ins that a node depends on, as bits by their numbers."""

    any: int = 0
    data: int = 0
    gradient: int = 0
    is_trained: bool = False


class Summary:
    trace: Trace

    def __init__(self, m: Machine, stand_ins: StandIns, top: Frame, result: Value) -> None:
        self.result = result
        self.exit = m.path
        """The condition under which the call returns."""
        self.top = top
        """The frame that stands for the caller's."""
        self.conditions = m.conditions
        self.graph = m.graph
        self.questions = m.questions
        self.assumed = m.assumed
        self.keywords_wanted = m.keywords_wanted
        self.has_veils = m.has_veils
        self.doubted = flow.deciding_inputs(m.doubted)
        self.stand_ins = stand_ins.values
        self.numbers = stand_ins.numbers
        self.variables = stand_ins.variables
        self.writes: list[tuple[Instance, str, Value]] = []
        self.new_members: list[tuple[Module, list[Entry]]] = []
        self.exposes_inputs = False
        """Whether it returns a part of an argument, or hands one to a leaf. Either may lead to a change of it."""
        self.doubts = 0
        """How many calls deep tracing stops at a value that only the caller can show to be a Proxy, or 0."""
        self.changes: set[flow.Place] = set()
        self.lookups_read: set[flow.Place] = set()
        """For a child that holds lookups, the parts of its inputs that it changes in place, and that they read."""
        self.reads = {name for _, name in stand_ins.attributes}
        self.slots: dict[Value, tuple[Config | None, object]] = {}
        """The values that the caller would have found as well: where it keeps them, in its memo or in a setting."""
        for value in self.stand_ins:
            self._note_parts(value)
            self._note_effects(value, stand_ins)
        for key, value in m.memo.items():
            self._note_slot(value, None, key)
        self.filled = [
            key[1] for key, value in m.memo.items() if isinstance(key, tuple) and value in m.settings_changed
        ]
        """The attributes that it took for settings and changed in place."""
        self.changed = m.settings_changed
        self.outer = frozenset(
            [*self.variables, *(each for each, (subject, _) in m.questions.items() if self.is_outer(subject))]
            + ([variable_of(m.graph)] if m.graph else [])
        )

    def release(self) -> None:
        self.trace.release()
        take_apart([], (each for each in self.stand_ins if isinstance(each, Instance)))

    def is_outer(self, key: object) -> bool:
        """Whether a value, or a key made of values, has a counterpart in the caller."""
        if isinstance(key, (tuple, frozenset)):
            return all(map(self.is_outer, key))
        is_static = isinstance(key, (Const, Library, Class, Function, Variable)) or not isinstance(key, Value)
        return is_static or key in self.numbers or key in self.slots

    @cached_property
    def elements_read(self) -> list[Value]:
        """The stand-ins whose elements it looks at, whether or not that goes into its result."""
        read = {source for node in self.trace.all(Traced) for source in flow.data_sources(node)}
        return [stand_in for stand_in in self.stand_ins if stand_in in read]

    @cached_property
    def _sources(self) -> dict[Traced, Sources]:
        return {}

    def sources(self, node: Traced) -> Sources:
        known, pending = self._sources, [node]
        while pending:
            each = pending[-1]
            inputs = [] if each in known else list(flow.traced_in(each.inputs))
            if missing := [source for source in inputs if source not in known and source not in pending[-50:]]:
                pending += missing
            elif pending.pop() not in known:
                known[each] = self._combined(each, inputs)
        return known[node]

    def _combined(self, node: Traced, inputs: list[Traced]) -> Sources:
        if node in self.numbers:
            return Sources(*[1 << self.numbers[node]] * 3, False)  # type: ignore[call-arg, arg-type]
        any_, data, gradient, is_trained = 0, 0, 0, flow.is_gradient_origin(node)
        for source in inputs:
            any_ |= self._sources.get(source, Sources()).any
        for source in flow.data_sources(node):
            data |= self._sources.get(source, Sources()).data
        for source in flow.gradient_sources(node):
            found = self._sources.get(source, Sources())
            gradient, is_trained = gradient | found.gradient, is_trained or found.is_trained
        return Sources(any_, data, gradient, is_trained)

    def _note_slot(self, value: Value, owner: Config | None, key: object) -> None:
        if not self.is_outer(value) and self.is_outer(key):
            self.slots[value] = (owner, key)
            self._note_parts(value)

    def _note_parts(self, value: Value) -> None:
        if isinstance(value, Config):
            for key, part in value.derived.items():
                self._note_slot(part, value, key)

    def _note_effects(self, value: Value, stand_ins: StandIns) -> None:
        if isinstance(value, Heir):
            value.detach()
        if isinstance(value, Instance):
            old = stand_ins.attributes
            self.writes += [
                (value, name, new) for name, new in value.attrs.items() if new is not old.get((value, name))
            ]
        if isinstance(value, Module) and (
            new := value.members.entries[len(stand_ins.entries.get(value.members, ())) :]
        ):
            self.new_members.append((value, new))
