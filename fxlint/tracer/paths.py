"""Predicated execution: the path that the tracer is on, and the values that depend on conditions.

The *path* is the condition under which the current statement runs. Both arms of an undecided branch run in turn, and
an assignment replaces a value only where the path holds. A *fact* is a variable that stands for one undecided question,
so two tests of one setting agree. To *abstract* a condition is to let one new variable stand for it.

    y = x                 # path: always    y is x
    if self.flag:         # the fact f: `self.flag` is true
        y = None          # path: f         y is Either(f: None, not f: x)
    if not self.flag:
        y.size(0)         # path: not f     y narrows to x
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from fxlint.budget import (
    MAX_NESTED_COLLECTIONS,
    MAX_SETTINGS,
    MAX_UNROLLED,
    WEIGHT_OF_KINDS,
    WEIGHT_OF_ROUTES,
)
from fxlint.program.definitions import Value
from fxlint.trace.conditions import ALWAYS, NEVER, Condition, Conditions, Variable, variable_of
from fxlint.trace.values import (
    FALSE,
    TRUE,
    Collection,
    Config,
    Const,
    Either,
    Entry,
    Traced,
    Unknown,
    guarded,
    is_data,
    is_none,
    narrowed,
    options,
)


class Precision(NamedTuple):
    """How much the static tracer keeps apart. Less is cheaper, and changes which questions can be answered."""

    follows_routes: bool
    """Whether it matters which node a value is, and not only what kind."""
    weight: int
    """What one construct may add to the weight of a condition, before that is abstracted."""
    runs_foreign_code: bool = False
    """Whether it goes into an installed library that knows nothing of torch, and is only given data."""
    follows_registries: bool = False
    """Whether a key that is not known stands for each entry of a large table, such as one of activations by name."""


KINDS = Precision(follows_routes=False, weight=WEIGHT_OF_KINDS)
ROUTES = Precision(follows_routes=True, weight=WEIGHT_OF_ROUTES, runs_foreign_code=True, follows_registries=True)
LAYERS = Precision(follows_routes=True, weight=WEIGHT_OF_ROUTES)


class Paths(ABC):
    """The current path of one trace, and the operations on values that depend on it."""

    def __init__(self, precision: Precision) -> None:
        self.precision = precision
        self.conditions = Conditions()
        self.path: Condition = ALWAYS
        self.floor: Condition = ALWAYS
        """All the paths that are still alive in the current function."""
        self.facts: dict[tuple[object, object], Condition] = {}
        self.questions: dict[Variable, tuple[object, object]] = {}
        """The subject and predicate that each variable of a fact decides."""
        self.graph: Condition | None = None
        """`while_tracing`, once something has asked for it."""
        self.limits: list[str] = []

    @abstractmethod
    def pooled(self, found: list[tuple[Condition, Value]]) -> list[tuple[Condition, Value]]:
        """The options of a value, with those that behave alike taken together."""

    @abstractmethod
    def approximate(self, limit: str, *, is_loss: bool = True) -> Unknown:
        """Note that a limit, named as a noun phrase, costs precision here. Returns a value to go on with."""

    @property
    def while_tracing(self) -> Condition:
        """Holds for the tracer and not for the running model, as `is_fx_tracing()` does."""
        if self.graph is None:
            self.graph = self.conditions.fresh()
        return self.graph

    @property
    def graph_path(self) -> Condition:
        return self.conditions.both(self.path, self.graph) if self.graph else self.path

    def possible(self, condition: Condition) -> bool:
        return bool(self.path) if condition == ALWAYS else self.conditions.meet(self.path, condition)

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

    def narrow(self, value: Value, path: Condition | None = None) -> Value:
        """A value without the options that the current path rules out."""
        if type(value) is not Either:
            return value
        return narrowed(self.conditions, value, self.path if path is None else path)

    def join(self, results: Iterable[tuple[Condition, Value]]) -> Value:
        """One value that is each result under its condition. The conditions exclude each other."""
        both, found = self.conditions.both, []
        for outer, value in results:
            if isinstance(value, Either):
                found += [(when, option) for inner, option in value.options if (when := both(outer, inner))]
            elif outer:
                found.append((outer, value))
        if len(found) > 1:
            found = self.pooled(found)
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
            values = [value for _, value in self.pooled([(ALWAYS, option) for option in each])]
        return self.any_of(values)

    def collapsed(self, entries: Sequence[Entry]) -> Entry:
        """One entry that stands for all."""
        keys = [Entry(entry.key) for entry in entries if entry.key]
        when = reduce(self.some, (entry.when for entry in entries))
        return Entry(self.typical(entries), self.typical(keys) if keys else None, when, True, entries[-1].site)

    def bounded(self, entries: list[Entry]) -> list[Entry]:
        """The entries, or one for all if there are too many."""
        if len(entries) <= MAX_UNROLLED:
            return entries
        self.approximate(f"the limit of {MAX_UNROLLED} entries of one collection", is_loss=False)
        return [self.collapsed(entries)]

    def overwritten(self, old: Value | None, new: Value, alive: Condition) -> Value:
        """What a slot holds after an assignment on the current path, when `alive` are the paths that read it."""
        if self.path == alive:
            return new
        if old is None:
            return Either([(self.conditions.both(self.path, when), v) for when, v in guarded(new)])
        return self.join([(self.path, new), (self.conditions.negate(self.path), self.simplified(old))])

    def is_registry(self, entries: Sequence[Entry], key: Value) -> bool:
        """Whether a key that is not known selects among more entries than are worth following."""
        is_large = len(entries) > MAX_SETTINGS and not self.precision.follows_registries
        return is_large and not isinstance(key, (Const, Traced))

    def is_too_heavy(self, condition: Condition, context: Condition = ALWAYS) -> bool:
        """Whether a condition outweighs the one that it was built on by enough to be abstracted."""
        weights = self.conditions.weights
        return weights[condition >> 1] > self.precision.weight + weights[context >> 1]

    def some(self, a: Condition, b: Condition) -> Condition:
        """Either condition, abstracted where that is too intricate to keep."""
        if not (a and b):
            return a or b
        result = self.conditions.either(a, b)
        return (
            self.conditions.abstracted(result)
            if self.is_too_heavy(result, self.path) and self._is_open(result)
            else result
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
        """A value whose conditions are abstracted, if they had grown too intricate."""
        if isinstance(value, Either):
            for when, _ in value.options:
                if self.is_too_heavy(when, self.path):
                    return self.abstracted(value)
        return value

    def abstracted(self, value: Value) -> Value:
        """A value with the condition of each option abstracted."""
        if not isinstance(value, Either):
            return value
        shares = self.shares(self.conditions.abstracted(when) for when, _ in value.options[:-1])
        return self.join(zip(shares, options(value), strict=True))

    def abstracted_path(self, path: Condition, within: Condition = ALWAYS) -> Condition:
        """A simple condition for a path, that still tells the trace from the running model."""
        simple = self.conditions.both(within, self.conditions.abstracted(path))
        only_running = self.graph is not None and not self.conditions.meet(path, self.graph)
        return self.conditions.without(simple, self.while_tracing) if only_running else simple

    def where(self, value: Value, test: Callable[[Value], Condition]) -> Condition:
        """The condition under which a test holds of a value."""
        if not isinstance(value, Either):
            return test(value)
        answers = [(when, test(option)) for when, option in value.options if self.possible(when)]
        if len({answer for _, answer in answers}) == 1:
            return answers[0][1]
        result = NEVER
        for when, answer in answers:
            if answer:
                result = self.some(result, self.conditions.both(when, answer))
        return result

    def present(self, value: Value) -> Condition:
        """The condition under which an attribute has been assigned any of its options."""
        if not isinstance(value, Either):
            return ALWAYS if self.path else NEVER
        return reduce(self.some, (when for when, _ in value.options if self.possible(when)), NEVER)

    def each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        """Act on each option of a value under its condition. An option of None would raise, and is skipped."""
        if type(value) is not Either or type(value := self.simplified(self.narrow(value))) is not Either:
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
        """The result of running each arm that the path allows. The path goes on where either arm ends."""
        entry = self.path
        taken = self.conditions.both(entry, condition)
        if taken == entry:
            return then()
        if taken == NEVER:
            return otherwise()
        skipped = self.conditions.without(entry, condition)
        if self.is_too_heavy(taken, entry) or self.is_too_heavy(skipped, entry):
            condition = self.conditions.abstracted(condition)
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
            limit = f"the limit of {MAX_NESTED_COLLECTIONS} nested collections"
            if not is_data(value):
                self.limits.append(limit)
            return self.approximate(limit)
        self.conditions.budget.spend(len(value.entries))
        entries = [
            Entry(self.snapshot(e.value, path, depth - 1), e.key, e.when, e.repeated, e.site)
            for e in value.entries
            if self.conditions.meet(path, e.when)
        ]
        copy = Collection(value.type, entries, value.site)
        copy.changed, copy.library = value.changed, value.library
        return copy
