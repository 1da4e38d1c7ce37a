"""What is kept of a summarised call: its result, its effects on the caller's objects, and its trace."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Variable
from fxlint.trace import flow
from fxlint.trace.conditions import variable_of
from fxlint.trace.record import Frame, Trace
from fxlint.trace.values import Config, Const, Entry, Instance, Module, Op, Summarised, Traced, options
from fxlint.tracer import graph
from fxlint.tracer.heirs import Heir
from fxlint.tracer.machine import Machine
from fxlint.tracer.summaries.machine import Routes
from fxlint.tracer.summaries.symbolic import SymbolicArguments


class Sources(NamedTuple):
    """The symbolic arguments that a node depends on, as bits by their numbers."""

    any: int = 0
    data: int = 0
    gradient: int = 0
    tensor: int = 0
    is_trained: bool = False
    is_open: bool = False
    """Whether it is not sure to be a Proxy, and knowing the arguments or the constructor's might make it so."""


class Summary:
    trace: Trace

    def __init__(self, m: Machine, symbols: SymbolicArguments, top: Frame, result: Value) -> None:
        self.result = result
        self.exit = m.path
        """The condition under which the call returns."""
        self.top = top
        """The frame that stands for the caller's."""
        self.conditions = m.conditions
        self.graph = m.graph
        self.first_graph = m.first_graph
        self.questions = m.questions
        self.assumed = m.assumed
        self.symbols = symbols.values
        self.numbers = symbols.numbers
        self.variables = symbols.variables
        self.writes: list[tuple[Instance, str, Value]] = []
        self.new_members: list[tuple[Module, list[Entry]]] = []
        self.changed = m.settings_changed
        self.reads = {name for _, name in symbols.attributes}
        self.changes_unknown = False
        """Whether it changes an object that may be anybody's. A fix that moves the call has to know."""
        self.exposes_inputs = False
        """Whether it returns a part of an argument, or hands one to a leaf. Either may lead to a change of it."""
        self.doubted: list[Traced] = []
        """The arguments and results at which tracing stops, if the caller should show them to be Proxies."""
        self.lacks_a_stop = False
        """Whether it has itself shown that of a value that one of its own summaries doubted."""
        self.minds_stops = False
        """For a child, whether it takes a value for concrete, which after a stop in the caller it may not be."""
        self.routes = Routes()
        self.interface: object = None
        """For a child that holds lookups, all of it that can bear on its parent's findings."""
        self.slots: dict[Value, tuple[Config | None, object]] = {}
        """The values that the caller would have found as well: where it keeps them, in its memo or in a setting."""
        for value in self.symbols:
            self._note_parts(value)
            self._note_effects(value, symbols)
        for key, value in m.memo.items():
            self._note_slot(value, None, key)
        decided = (each for each, (subject, _) in m.questions.items() if self.is_outer(subject))
        graphs = (variable_of(each) for each in (m.first_graph, m.graph) if each)
        self.outer = frozenset([*self.variables, *decided, *graphs])
        """The variables of the conditions that a caller decides."""
        self._sources: dict[Value, Sources] = {}

    def is_outer(self, key: object) -> bool:
        """Whether a value, or a key made of values, has a counterpart in the caller."""
        if isinstance(key, (tuple, frozenset)):
            return all(map(self.is_outer, key))
        is_static = isinstance(key, (Const, Library, Class, Function, Variable)) or not isinstance(key, Value)
        return is_static or key in self.numbers or key in self.slots

    @cached_property
    def elements_read(self) -> list[Value]:
        """The symbolic arguments whose elements it looks at, whether or not that goes into its result."""
        read = {source for node in self.trace.all(Traced) for source in flow.data_sources(node)}
        return [symbol for symbol in self.symbols if symbol in read]

    def sources(self, node: Traced) -> Sources:
        known, pending, opened = self._sources, [node], set()
        while pending:  # A chain of nodes may be longer than Python's stack is deep.
            each = pending.pop()
            if each in known:
                continue
            inputs = flow.traced_in(each.inputs)
            if each in opened:
                known[each] = self._combined(each, inputs)
            else:
                opened.add(each)
                pending += [each, *(source for source in inputs if source not in opened)]
        return known[node]

    def _combined(self, node: Traced, inputs: list[Traced]) -> Sources:
        if node in self.numbers:
            bit = 1 << self.numbers[node]
            return Sources(bit, bit, bit, bit, is_open=not node.certain)
        any_ = data = gradient = tensor = 0
        is_trained, is_open = flow.is_gradient_origin(node), _calls_a_setting(node)
        for each in self._known(inputs):
            any_, is_open = any_ | each.any, is_open or each.is_open
        for each in self._known(flow.data_sources(node)):
            data |= each.data
        for each in self._known(flow.gradient_sources(node)):
            gradient, is_trained = gradient | each.gradient, is_trained or each.is_trained
        if node.kind is Kind.UNKNOWN:
            for each in self._known(option for source in graph.tensor_sources(node) for option in options(source)):
                tensor |= each.tensor
        return Sources(any_, data, gradient, tensor, is_trained, is_open and not node.certain)

    def _known(self, values: Iterable[Value]) -> list[Sources]:
        return [self._sources[value] for value in values if value in self._sources]

    def _note_slot(self, value: Value, owner: Config | None, key: object) -> None:
        if not self.is_outer(value) and self.is_outer(key):
            self.slots[value] = (owner, key)
            self._note_parts(value)

    def _note_parts(self, value: Value) -> None:
        if isinstance(value, Config):
            for key, part in value.derived.items():
                self._note_slot(part, value, key)

    def _note_effects(self, value: Value, symbols: SymbolicArguments) -> None:
        if isinstance(value, Heir):
            value.detach()
        if isinstance(value, Instance):
            old = symbols.attributes
            self.writes += [
                (value, name, new) for name, new in value.attrs.items() if new is not old.get((value, name))
            ]
        if isinstance(value, Module) and (new := value.members.entries[len(symbols.entries.get(value.members, ())) :]):
            self.new_members.append((value, new))


def _calls_a_setting(node: Traced) -> bool:
    if isinstance(node, Summarised):
        return node.is_open
    return node.module.is_opaque if node.op is Op.MODULE else node.op is Op.OPAQUE and node.name == "call"
