"""The state of the static tracer, and its operations on values that depend on conditions.

Execution is predicated: `path` is the condition under which the current statement runs, both arms of an
undecided branch run in turn, and an assignment only replaces a value where `path` holds.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fxlint.budget import MAX_NESTED_COLLECTIONS, STATEMENT
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.program.symbols import Symbols
from fxlint.source.scope import Scope
from fxlint.trace.conditions import ALWAYS, NEVER, Condition, Conditions, Variable, variable_of
from fxlint.trace.record import (
    Demand,
    Frame,
    Log,
    Loop,
    Need,
    Obstacle,
    Part,
    Raised,
    Site,
    Target,
    TypeTest,
)
from fxlint.trace.staging import Mark, SplitPoint, Staging, Treatment
from fxlint.trace.values import (
    FALSE,
    TRUE,
    Arguments,
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Module,
    Op,
    Traced,
    Unknown,
    guarded,
    is_data,
    is_none,
    narrowed,
    options,
)
from fxlint.tracer.coarsening import MAX_SETTINGS, pooled
from fxlint.tracer.real.behaviour import Habit, Precision, Tracer

if TYPE_CHECKING:
    from fxlint.tracer.summaries.assumptions import HolderCall
    from fxlint.tracer.summaries.caller import Caller
    from fxlint.tracer.summaries.store import Record, Summaries
    from fxlint.tracer.summaries.summary import Summary

T = TypeVar("T")
MAX_UNROLLED = 200
"""The entries that are copied or looped over one by one. More are taken together."""

_new_tuple = tuple.__new__
"""Twice as fast as calling a named tuple's class, and sites are made at every step."""
Node = ast.expr | ast.stmt


class Sharing(NamedTuple):
    """Which calls of a `forward` a summary may stand for. Constructors always use them."""

    functions: bool = True
    holders: bool = True
    """Children that hold lookups."""
    hopeful: bool = True
    """Children whose own traces leave something open, in the hope that it will not matter here."""
    state: frozenset[str] = frozenset()
    """The attributes that `forward` changes, whose every read has to be seen."""
    after_lookups: int = 0
    """The lookups to call first, because the routes to them have to be seen node by node."""


NO_SHARING = Sharing(functions=False, holders=False, hopeful=False)


def _is_about_data(need: Need, value: Value) -> bool:
    """Whether even a fake tensor, which has a size, cannot answer."""
    assert isinstance(value, Traced)
    if need in (Need.LENGTH, Need.ITERATION, Need.STAR):
        return value.selection is not None and value.kind is Kind.TENSOR
    return value.kind in (Kind.TENSOR, Kind.NUMBER) or (value.kind is Kind.UNKNOWN and value.op is not Op.MODULE)


class Machine(ABC):
    def __init__(self, summaries: Summaries, scope: Scope, tracer: Tracer, precision: Precision | None = None) -> None:
        self.summaries = summaries
        self.symbols: Symbols = summaries.symbols
        self.scope = scope
        self.given_tracer = tracer
        self.root: Module | None = None
        self.target: Target | None = None
        self.origin: Node = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        """The definition that is being summarised."""
        self.is_outermost = False
        self.is_in_builder = False
        self.judges_leaves = False
        """Whether a project's `is_leaf_module` is being run, on modules of which all is known."""
        self.does_bookkeeping = False
        self.fakes_tensors = False
        """Whether it serves torch.export, under which sizes are known and only data are not."""
        self.staging: Staging | None = None
        self.marks: list[Mark] = []
        self.split_points: dict[Module, list[SplitPoint]] = {}
        self.precision = precision or tracer.precision
        self.sharing = Sharing()
        self.caller: Caller | None = None
        """What a summary asks about the place of its call. All that it learns there becomes part of its key."""
        self.making: frozenset[object] = frozenset()
        """The functions and classes whose summaries are waiting for this machine."""
        self.used: dict[Record[object], int] = {}
        """The summaries that it has used, directly or not, with the work that each counts for."""
        self.height = 0
        """How deeply those are nested."""
        self.inlining = 0
        """Above 0 where no call in which tracing stops may be summarised."""
        self.lookups_called = 0
        self.parts: dict[Part, None] = {}
        self.holder_calls: list[HolderCall] = []
        self.doubtful_calls: dict[Summary, int] = {}
        """The summaries with doubts that were called, each with the depth of its first call."""
        self.doubted: list[Traced] = []
        """What children were given in the hope that it is never shown to be a Proxy, which would stop their traces."""
        self.has_veils = False
        """Whether a child has given a result that only entering it would show."""
        self.looked_behind_a_veil = False
        self.attributes_summarised: set[str] = set()
        """The attributes that summarised methods have read."""
        self.exposes_inputs = False
        self.settings_changed: set[Value] = set()
        self.has_stopped = False
        """Whether Python has asked a Proxy for its value, so that what looks concrete since may not be."""
        self.keywords_wanted: set[str] = set()
        """The names that were looked for among keyword arguments that are not known."""
        self.insides: dict[Traced, Log] = {}
        self.limits: list[str] = []
        self.conditions = Conditions()
        self.events = Log()
        self.frame: Frame = Frame(scope)
        self.path: Condition = ALWAYS
        self.floor: Condition = ALWAYS
        """All the paths that are still alive in the current function."""
        self.loops: tuple[Loop, ...] = ()
        self.jumps: list[list[Condition]] = []
        """For each enclosing loop, the conditions under which it was broken out of and continued."""
        self.tracing = False
        self.probing = False
        """Whether a leaf is being entered to learn its effects."""
        self.wrapper: Function | None = None
        """The decorator's wrapper that is being run."""
        self.catching = 0
        self.building: Module | None = None
        self.substitutes: dict[Class, Class] = {}
        """For a class that an annotation names, the subclass to assume."""
        self.assumed: list[Class] = []
        """The classes that were instantiated because an annotation names them."""
        self.built: list[Module] = []
        self.frames: list[Frame] = []
        self.memo: dict[object, Value] = {}
        self.last_raise: Site | None = None
        self.failed_test: TypeTest | None = None
        """The latest test that a Proxy fails and the value that it stands for would pass."""
        self.discarded: ast.expr | None = None
        """The latest expression that a constructor evaluates only for its effects."""
        self.facts: dict[tuple[object, object], Condition] = {}
        self.questions: dict[Variable, tuple[object, object]] = {}
        """The subject and predicate that each variable of a fact decides."""
        self.graph: Condition | None = None

    @abstractmethod
    def eval(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments, node: Node) -> Value: ...

    @abstractmethod
    def attribute(self, value: Value, name: str, node: Node) -> Value: ...

    @abstractmethod
    def ready(self, module: Module) -> Module:
        """A module whose constructor has run."""

    def intercept(self, callee: Value, arguments: Arguments, node: Node) -> Value | None:
        """The result of a call in a builder, where that is not to be made in the usual way."""
        return None

    def set_variable(self, name: Value, value: Value) -> None:
        """An assignment to `os.environ`, which only counts in a builder."""
        return

    def step(self) -> None:
        self.summaries.steps += 1
        self.conditions.budget.spend(STATEMENT)

    @property
    def tracer(self) -> Tracer:
        """A summary that asks for the whole tracer serves no other. `has` and `refuses` ask for less."""
        return self.caller.tracer() if self.caller else self.given_tracer

    def has(self, what: Habit | Need | Obstacle) -> bool:
        if self.caller:
            return self.caller.has(what)
        return what in self.given_tracer.habits or what in self.given_tracer.refusals

    def asks(self, question: Callable[..., T], *details: str) -> T:
        """The tracer's answer to one of its methods. A summary that asks serves every tracer that answers alike."""
        return self.caller.asks(question, *details) if self.caller else question(self.given_tracer, *details)

    def keeps_whole(self, function: str) -> bool:
        """Whether the target names a function, by its dotted name, as a leaf."""
        return self.has(Habit.NAMES_FUNCTIONS) and self.asks(Tracer.names_leaf, function)

    def refuses(self, what: Need | Obstacle) -> bool:
        """Whether the trace stops at something that happens now."""
        return self.in_graph and not self.catching and self.has(what)

    def substitute(self, cls: Class) -> Class:
        return self.caller.substitute(cls) if self.caller else self.substitutes.get(cls, cls)

    @contextmanager
    def outside_the_trace(self, path: Condition) -> Iterator[None]:
        """Run code that really ran earlier, such as a constructor, and then go on as before."""
        saved = (self.frame, self.path, self.floor, self.loops, self.jumps, self.tracing, self.events, self.building)
        self.path, self.floor, self.loops, self.jumps, self.tracing = path, path, (), [], False
        self.events = Log()
        try:
            yield
        finally:
            self.frame, self.path, self.floor, self.loops, self.jumps, self.tracing, self.events, self.building = saved

    def site(self, node: Node) -> Site:
        in_graph = self.tracing and (self.graph is None or self.conditions.meet(self.path, self.graph))
        return _new_tuple(Site, (node, self.frame, self.path, self.loops, in_graph))

    @property
    def while_tracing(self) -> Condition:
        """Holds for the tracer and not for the running model, as `is_fx_tracing()` does."""
        if self.graph is None:
            self.graph = self.conditions.fresh()
        return self.graph

    @property
    def in_graph(self) -> bool:
        return self.tracing and (self.graph is None or self.possible(self.graph))

    @property
    def graph_path(self) -> Condition:
        return self.conditions.both(self.path, self.graph) if self.graph else self.path

    def possible(self, condition: Condition) -> bool:
        return self.conditions.meet(self.path, condition)

    def certain(self, condition: Condition) -> bool:
        return self.conditions.implies(self.path, condition)

    def fact(self, subject: object, predicate: object) -> Condition:
        """An undecided condition that is the same each time it is asked for."""
        key = (subject, predicate)
        if key not in self.facts:
            self.facts[key] = self._deciding(key)
        return self.facts[key]

    def equals(self, subject: Value, constant: object) -> Condition:
        """Like `fact`, and false for all but one constant at a time."""
        key = (subject, ("==", constant))
        if key not in self.facts:
            taken = self.facts.get((subject, "taken"), NEVER)
            self.facts[key] = self.conditions.without(self._deciding(key), taken)
            self.facts[subject, "taken"] = self.conditions.either(taken, self.facts[key])
        return self.facts[key]

    def _deciding(self, question: tuple[object, object]) -> Condition:
        literal = self.conditions.fresh()
        self.questions[variable_of(literal)] = question
        return literal

    def boolean(self, condition: Condition) -> Value:
        if condition <= ALWAYS:
            return TRUE if condition else FALSE
        return Either([(condition, TRUE), (self.conditions.negate(condition), FALSE)])

    def demand(self, need: Need, value: Value, node: Node, parent: ast.AST) -> None:
        """Note that tracing stops, where the value is a Proxy."""
        for when, option in guarded(value) if self.tracing else ():
            is_proxy = isinstance(option, Traced) and option.site.in_graph and self.refuses(need)
            is_proxy = is_proxy and (not self.fakes_tensors or _is_about_data(need, option))
            if is_proxy and isinstance(option, Traced) and (met := self.when_met(option, when)):
                self.has_stopped = True
                self.events.add(Demand(self.site(node), need, option, parent, met))

    def mark(self, subject: Value, treatment: Treatment, node: Node) -> None:
        if self.fakes_tensors:
            self.marks += [Mark(self.site(node), each, treatment) for each in options(subject)]

    def when_met(self, value: Traced, when: Condition = ALWAYS) -> Condition:
        made = ALWAYS if value.op is Op.CHOICE else value.site.when
        return self.conditions.both(self.conditions.both(self.graph_path, when), made)

    def survive_type_test(self, entry: Condition, survivors: Condition) -> None:
        """Where only the trace has raised, note it and trace on, so that later defects are found too."""
        meet, graph = self.conditions.meet, self.graph
        if graph and self.last_raise and survivors and meet(entry, graph) and not meet(survivors, graph):
            if self.failed_test and not self.catching:
                self.events.add(Raised(self.last_raise, self.failed_test))
            self.graph = self.last_raise = self.failed_test = None

    def require(self, holds: Condition, node: Node) -> Condition:
        """The paths that pass an assertion."""
        passing = self.conditions.both(self.path, holds)
        if self.in_graph and passing != self.path:
            self.last_raise = self.site(node)
            self.survive_type_test(self.path, passing)
        return passing

    def narrow(self, value: Value, path: Condition | None = None) -> Value:
        """A value without the options that the current path rules out."""
        if not isinstance(value, Either):
            return value
        return narrowed(self.conditions, value, self.path if path is None else path)

    def join(self, results: Iterable[tuple[Condition, Value]]) -> Value:
        both, found = self.conditions.both, []
        for outer, value in results:
            if isinstance(value, Either):
                found += [(when, option) for inner, option in value.options if (when := both(outer, inner))]
            elif outer:
                found.append((outer, value))
        if len(found) > 1:
            found = pooled(self, found)
        if len(found) > 1:
            return Either(found)
        return found[0][1] if found else Unknown("every path to it raises")

    def any_of(self, values: Sequence[Value]) -> Value:
        """One of the values, with nothing known about which."""
        if len(values) <= 1:
            return values[0] if values else Config()
        return self.join(zip(self.shares(self.conditions.fresh() for _ in values[1:]), values, strict=True))

    def typical(self, entries: Sequence[Entry]) -> Value:
        """A value that stands for any one of the entries."""
        values = list(dict.fromkeys(entry.value for entry in entries))
        if len(values) > 1 and all(isinstance(value, (Const, Config)) for value in values):
            return Config(plain=all(isinstance(value, Const) for value in values))
        if len(values) > MAX_SETTINGS:
            each = dict.fromkeys(option for value in values for option in options(value))
            values = [value for _, value in pooled(self, [(ALWAYS, option) for option in each])]
        return self.any_of(values)

    def collapsed(self, entries: Sequence[Entry]) -> Entry:
        """One entry that stands for all."""
        keys = [Entry(entry.key) for entry in entries if entry.key]
        when = reduce(self.some, (entry.when for entry in entries))
        return Entry(self.typical(entries), self.typical(keys) if keys else None, when, True, entries[-1].site)

    def bounded(self, entries: list[Entry]) -> list[Entry]:
        return entries if len(entries) <= MAX_UNROLLED else [self.collapsed(entries)]

    def overwritten(self, old: Value | None, new: Value, alive: Condition) -> Value:
        """What a slot holds after an assignment on the current path, when `alive` are the paths that read it."""
        if self.path == alive:
            return new
        if old is None:
            return Either([(self.conditions.both(self.path, when), v) for when, v in guarded(new)])
        return self.join([(self.path, new), (self.conditions.negate(self.path), self.simplified(old))])

    def is_registry(self, entries: Sequence[Entry], key: Value) -> bool:
        """Whether a key that is not known selects among more entries than are worth following."""
        return (
            not self.precision.follows_routes and len(entries) > MAX_SETTINGS and not isinstance(key, (Const, Traced))
        )

    def is_too_fine(self, condition: Condition, context: Condition = ALWAYS) -> bool:
        weights = self.conditions.weights
        return weights[condition >> 1] > self.precision.weight + weights[context >> 1]

    def some(self, a: Condition, b: Condition) -> Condition:
        """Either condition, blurred where that is too intricate to keep."""
        if not (a and b):
            return a or b
        result = self.conditions.either(a, b)
        return (
            self.conditions.blurred(result) if self.is_too_fine(result, self.path) and self._is_open(result) else result
        )

    def _is_open(self, condition: Condition) -> bool:
        return self.possible(condition) and self.possible(self.conditions.negate(condition))

    def shares(self, choices: Iterable[Condition]) -> list[Condition]:
        """For each choice the condition that it is the first to hold, and then that none does."""
        found, rest = [], ALWAYS
        for choice in choices:
            found.append(self.conditions.both(rest, choice))
            rest = self.conditions.without(rest, choice)
        return [*found, rest]

    def simplified(self, value: Value) -> Value:
        """A value whose conditions are blurred, if they had grown too intricate."""
        if isinstance(value, Either) and any(self.is_too_fine(when, self.path) for when, _ in value.options):
            return self.blurred(value)
        return value

    def blurred(self, value: Value) -> Value:
        if not isinstance(value, Either):
            return value
        shares = self.shares(self.conditions.blurred(when) for when, _ in value.options[:-1])
        return self.join(zip(shares, options(value), strict=True))

    def blurred_path(self, path: Condition, within: Condition = ALWAYS) -> Condition:
        """A simple condition for a path, that still tells the trace from the running model."""
        simple = self.conditions.both(within, self.conditions.blurred(path))
        only_running = self.graph is not None and not self.conditions.meet(path, self.graph)
        return self.conditions.without(simple, self.while_tracing) if only_running else simple

    def where(self, value: Value, test: Callable[[Value], Condition]) -> Condition:
        """The condition under which a test holds of a value."""
        if not isinstance(value, Either):
            return test(value)
        answers = [(when, test(option)) for when, option in value.options if self.possible(when)]
        if len({answer for _, answer in answers}) == 1:
            return answers[0][1]
        return reduce(self.some, (self.conditions.both(when, answer) for when, answer in answers), NEVER)

    def present(self, value: Value) -> Condition:
        """The condition under which an attribute has been assigned any of its options."""
        return reduce(self.some, (when for when, _ in guarded(value) if self.possible(when)), NEVER)

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Act on each option of a value under its condition. An option of None would raise, and is skipped."""
        if isinstance(value, Either):
            value = self.simplified(self.narrow(value))
        if not isinstance(value, Either):
            return action(value)
        entry, raised, results = self.path, NEVER, []
        for when, option in value.options:
            if not is_none(option):
                self.path = start = self.conditions.both(entry, when)
                result = action(option)
                results.append((self.path, result))
                raised = self.conditions.either(raised, self.conditions.without(start, self.path))
        self.path = self.conditions.without(entry, raised)
        self.conditions.budget.spend(len(results))
        return self.simplified(self.join(results))

    def branch(self, condition: Condition, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        entry = self.path
        taken = self.conditions.both(entry, condition)
        if taken == entry:
            return then()
        if taken == NEVER:
            return otherwise()
        skipped = self.conditions.without(entry, condition)
        if self.is_too_fine(taken, entry) or self.is_too_fine(skipped, entry):
            condition = self.conditions.blurred(condition)
            taken, skipped = self.conditions.both(entry, condition), self.conditions.without(entry, condition)
        self.path = taken
        first = then()
        after_first = self.path
        self.path = skipped
        second = otherwise()
        after_second = self.path
        unchanged = after_first == taken and after_second == skipped
        self.path = entry if unchanged else self.conditions.either(after_first, after_second)
        return first if first is second else self.join([(after_first, first), (after_second, second)])

    def snapshot(self, value: Value, path: Condition, depth: int = MAX_NESTED_COLLECTIONS) -> Value:
        """A value as it is now on `path`, safe from later changes to its collections."""
        value = self.narrow(value, path)
        if isinstance(value, Either) and any(isinstance(option, Collection) for option in options(value)):
            return Either([(when, self.snapshot(option, path, depth)) for when, option in value.options])
        if not isinstance(value, Collection):
            return value
        if not depth:
            self.limits += [f"the limit of {MAX_NESTED_COLLECTIONS} nested collections"] * (not is_data(value))
            return Unknown("it is nested too deeply")
        entries = [
            Entry(self.snapshot(e.value, path, depth - 1), e.key, e.when, e.repeated, e.site)
            for e in value.entries
            if self.conditions.meet(path, e.when)
        ]
        copy = Collection(value.type, entries, value.site)
        copy.changed = value.changed
        return copy
