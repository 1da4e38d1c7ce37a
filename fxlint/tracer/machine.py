"""The state of the static tracer, and its operations on values that depend on conditions.

Execution is predicated: `path` is the condition under which the current statement runs, both arms of an
undecided branch run in turn, and an assignment only replaces a value where `path` holds.
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from fxlint.program.definitions import Value
from fxlint.program.symbols import Symbols
from fxlint.source.scope import Scope
from fxlint.trace.conditions import ALWAYS, NEVER, Condition, Conditions, Exhausted
from fxlint.trace.record import Demand, Events, Frame, Loop, Need, Raised, Site, TracerName, TypeTest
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
    Traced,
    Unknown,
    is_none,
    options,
)
from fxlint.tracer.coarsening import MAX_OPTIONS, MAX_TRACED_OPTIONS, coarsened, pooled

MAX_STEPS = 400_000
MAX_WEIGHT = {"torchrec": 1000, "fx": 16}
"""What one construct may add to the weight of a condition, before it is traded for a coarser one."""

Node = ast.expr | ast.stmt


class Machine(ABC):
    def __init__(self, symbols: Symbols, scope: Scope, tracer: TracerName) -> None:
        self.symbols = symbols
        self.tracer = tracer
        self.conditions = Conditions()
        self.events = Events()
        self.frame = Frame(scope)
        self.path: Condition = ALWAYS
        self.floor: Condition = ALWAYS
        """All the paths that are still alive in the current function."""
        self.loops: tuple[Loop, ...] = ()
        self.jumps: list[list[Condition]] = []
        """For each enclosing loop, the conditions under which it was broken out of and continued."""
        self.tracing = False
        self.probing = False
        """Whether a leaf is being entered to learn its effects."""
        self.catching = 0
        self.building: Module | None = None
        self.substitutes: dict[Value, Value] = {}
        """For a class that an annotation names, the subclass to assume."""
        self.assumed: list[Value] = []
        """The classes that were instantiated because an annotation names them."""
        self.built: list[Module] = []
        self.memo: dict[object, Value] = {}
        self.repeats: dict[object, list[Value]] = {}
        """The results of costly calls, by what was known of their arguments."""
        self.counts: Counter[object] = Counter()
        self.last_raise: Site | None = None
        self.failed_test: TypeTest | None = None
        """The latest test that a Proxy fails and the value that it stands for would pass."""
        self.discarded: ast.expr | None = None
        """The latest expression that a constructor evaluates only for its effects."""
        self.steps = 0
        self._facts: dict[tuple[object, object], Condition] = {}
        self._graph: Condition | None = None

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

    def step(self) -> None:
        self.steps += 1
        if self.steps > MAX_STEPS:
            raise Exhausted

    @contextmanager
    def outside_the_trace(self, path: Condition) -> Iterator[None]:
        """Run code that really ran earlier, such as a constructor, and then go on as before."""
        saved = (self.frame, self.path, self.floor, self.loops, self.jumps, self.tracing, self.events, self.building)
        self.path, self.floor, self.loops, self.jumps, self.tracing = path, path, (), [], False
        self.events = Events()
        try:
            yield
        finally:
            self.frame, self.path, self.floor, self.loops, self.jumps, self.tracing, self.events, self.building = saved

    def site(self, node: Node) -> Site:
        return Site(node, self.frame, self.path, self.loops, self.in_graph)

    @property
    def while_tracing(self) -> Condition:
        """Holds for the tracer and not for the running model, as `is_fx_tracing()` does."""
        if self._graph is None:
            self._graph = self.conditions.fresh()
        return self._graph

    @property
    def in_graph(self) -> bool:
        return self.tracing and (self._graph is None or self.possible(self._graph))

    @property
    def graph_path(self) -> Condition:
        return self.conditions.both(self.path, self._graph or ALWAYS)

    def possible(self, condition: Condition) -> bool:
        return self.conditions.both(self.path, condition) != NEVER

    def certain(self, condition: Condition) -> bool:
        return self.conditions.implies(self.path, condition)

    def fact(self, subject: object, predicate: object) -> Condition:
        """An undecided condition that is the same each time it is asked for."""
        key = (subject, predicate)
        if key not in self._facts:
            self._facts[key] = self.conditions.fresh()
        return self._facts[key]

    def equals(self, subject: Value, constant: object) -> Condition:
        """Like `fact`, and false for all but one constant at a time."""
        key = (subject, ("==", constant))
        if key not in self._facts:
            taken = self._facts.get((subject, "taken"), NEVER)
            self._facts[key] = self.conditions.without(self.conditions.fresh(), taken)
            self._facts[subject, "taken"] = self.conditions.either(taken, self._facts[key])
        return self._facts[key]

    def boolean(self, condition: Condition) -> Value:
        if condition <= ALWAYS:
            return TRUE if condition else FALSE
        return Either([(condition, TRUE), (self.conditions.negate(condition), FALSE)])

    def demand(self, need: Need, value: Traced, node: Node, parent: ast.AST) -> None:
        if self.in_graph and value.site.in_graph and not self.catching:
            self.events.add(Demand(self.site(node), need, value, parent))

    def survive_type_test(self, entry: Condition, survivors: Condition) -> None:
        """Where only the trace has raised, note it and trace on, so that later defects are found too."""
        both, graph = self.conditions.both, self._graph
        if graph and self.last_raise and survivors and both(entry, graph) and not both(survivors, graph):
            if self.failed_test and not self.catching:
                self.events.add(Raised(self.last_raise, self.failed_test))
            self._graph = self.last_raise = self.failed_test = None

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
        both, path = self.conditions.both, self.path if path is None else path
        alive = [option for option in value.options if both(path, option[0])]
        if len(alive) > 1:
            return value if len(alive) == len(value.options) else Either(alive)
        return alive[0][1] if alive else Unknown("it is not set on this path")

    def join(self, results: Iterable[tuple[Condition, Value]]) -> Value:
        merged: dict[object, tuple[Condition, Value]] = {}
        for outer, value in results:
            for inner, option in value.options if isinstance(value, Either) else [(ALWAYS, value)]:
                if when := self.conditions.both(outer, inner):
                    key = (type(option.value), option.value) if isinstance(option, Const) else option
                    merged[key] = (self.conditions.either(merged[key][0], when) if key in merged else when, option)
        found = list(merged.values())
        if len(found) > MAX_TRACED_OPTIONS and self.tracer == "fx":
            found = pooled(self.conditions, found)
        if len(found) > MAX_OPTIONS[self.tracer]:
            found = coarsened(self.conditions, found, self.tracer)
        if len(found) > 1:
            return Either(found)
        return found[0][1] if found else Unknown("every path to it raises")

    def any_of(self, values: Sequence[Value]) -> Value:
        """One of the values, with nothing known about which."""
        return self.join(zip(self.shares(len(values)), values, strict=True)) if values else Config()

    def overwritten(self, old: Value | None, new: Value, alive: Condition) -> Value:
        """What a slot holds after an assignment on the current path, when `alive` are the paths that read it."""
        if self.path == alive:
            return new
        if old is None:
            return Either([(self.conditions.both(self.path, when), v) for when, v in self.guarded(new)])
        return self.join([(self.path, new), (self.conditions.negate(self.path), self.simplified(old))])

    def is_registry(self, entries: Sequence[Entry], key: Value) -> bool:
        """Whether a key that is not known selects among more entries than are worth following."""
        return self.tracer == "fx" and len(entries) > MAX_OPTIONS["fx"] and not isinstance(key, Const | Traced)

    def is_too_fine(self, condition: Condition, context: Condition = ALWAYS) -> bool:
        return self.conditions.weight(condition) > MAX_WEIGHT[self.tracer] + self.conditions.weight(context)

    def some(self, a: Condition, b: Condition) -> Condition:
        """Either condition, or an undecided one where that is too intricate to keep."""
        result = self.conditions.either(a, b)
        return self.fact(result, "holds") if self.is_too_fine(result, self.path) and self._is_open(result) else result

    def _is_open(self, condition: Condition) -> bool:
        return self.possible(condition) and self.possible(self.conditions.negate(condition))

    def shares(self, count: int) -> list[Condition]:
        """Undecided conditions, of which exactly one holds."""
        found, rest = [], ALWAYS
        for _ in range(count - 1):
            choice = self.conditions.fresh()
            found.append(self.conditions.both(rest, choice))
            rest = self.conditions.without(rest, choice)
        return [*found, rest][:count]

    def simplified(self, value: Value) -> Value:
        """A value that has forgotten when it is which option, if that had grown too intricate."""
        if isinstance(value, Either) and any(self.is_too_fine(when, self.path) for when, _ in value.options):
            return self.any_of(options(value))
        return value

    def guarded(self, value: Value) -> list[tuple[Condition, Value]]:
        return value.options if isinstance(value, Either) else [(ALWAYS, value)]

    def where(self, value: Value, test: Callable[[Value], Condition]) -> Condition:
        """The condition under which a test holds of a value."""
        if not isinstance(value, Either):
            return test(value)
        result = NEVER
        for when, option in value.options:
            if self.possible(when):
                result = self.conditions.either(result, self.conditions.both(when, test(option)))
        return self.some(result, NEVER)

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Act on each option of a value under its condition. An option of None would raise, and is skipped."""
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
        return self.join(results)

    def branch(self, condition: Condition, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        entry = self.path
        taken = self.conditions.both(entry, condition)
        if taken == entry:
            return then()
        if taken == NEVER:
            return otherwise()
        skipped = self.conditions.without(entry, condition)
        if self.is_too_fine(taken, entry) or self.is_too_fine(skipped, entry):
            condition = self.conditions.fresh()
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

    def snapshot(self, value: Value, path: Condition, depth: int = 6) -> Value:
        """A value as it is now on `path`, safe from later changes to its collections."""
        value = self.narrow(value, path)
        if isinstance(value, Either) and any(isinstance(option, Collection) for option in options(value)):
            return Either([(when, self.snapshot(option, path, depth)) for when, option in value.options])
        if not isinstance(value, Collection):
            return value
        if not depth:
            return Unknown("it is nested too deeply")
        entries = [
            Entry(self.snapshot(e.value, path, depth - 1), e.key, e.when, e.repeated, e.site)
            for e in value.entries
            if self.conditions.both(path, e.when)
        ]
        copy = Collection(value.type, entries, value.site)
        copy.changed = value.changed
        return copy
