"""Conditions on a model's configuration, as reduced, ordered binary decision diagrams.

A *variable* is one question that the source leaves open, such as "is `bias` true?". A *literal* is a variable or its
negation, and a *condition* is any Boolean function of variables. A *node* tests one variable, and leads to one
condition where that is false and another where it is true. Newer variables are tested first, so entering a branch adds
one node on top of the path. Nodes are shared, which makes equal conditions equal integers. The lowest bit negates the
node that the other bits number. The *weight* of a condition is the number of its tests when written out as a tree.

    if bias: y = f(x)                  # runs under `bias`
    if norm and not bias: y = g(x)     # runs under both(norm, negate(bias))

`meet` says that the two calls never both happen, without listing the four configurations.

Diagrams can grow exponentially, so a heavy condition is *abstracted*: a new variable stands for it, and the condition
is kept as that variable's *meaning*. With `v` for `norm and not bias`, `meet(v, bias)` is true, so the tracer may
follow a path that no configuration takes. It never misses one. Before a finding is reported, `is_feasible` searches
for a configuration with the meanings put back: `v` forces `not bias`, which refutes `both(v, bias)`.

Each step of an operation that has not been taken before is charged to the budget.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from functools import reduce

from fxlint.budget import MAX_GUESSES, Budget

Condition = int
Variable = int
NEVER: Condition = 0
ALWAYS: Condition = 1
_BATCH = 32
"""The steps that are charged at once, which spares a call for each."""


def variable_of(literal: Condition) -> Variable:
    return literal >> 1


class Conditions:
    """The diagrams of one trace, and the budget of the work on it."""

    def __init__(self) -> None:
        self.budget = Budget()
        self._cells = array("i", (-1, NEVER, NEVER, -1, ALWAYS, ALWAYS))
        """Three for each condition: the first variable that it tests, and what remains where that is false and true."""
        self._interned: dict[int, Condition] = {}
        self._conjunctions: dict[int, Condition] = {}
        self._meetings: dict[int, bool] = {}
        self.weights = [0]
        self._abstractions: dict[Condition, Condition] = {}
        self._meanings: dict[Variable, Condition | Callable[[], Condition]] = {}
        self._projections: dict[frozenset[Variable], dict[Condition, Condition]] = {}
        self._forced: dict[Condition, list[Condition] | None] = {}

    def renew(self) -> None:
        """Start on a new budget, and free the memory that the last one took."""
        self.budget, self._conjunctions, self._meetings = Budget(), {}, {}

    def fresh(self) -> Condition:
        """A condition independent of all others. It goes on top of the diagram, where it is cheapest."""
        variable = len(self.weights)
        self._cells.fromlist([variable, NEVER, ALWAYS, variable, ALWAYS, NEVER])
        self.weights.append(1)
        return 2 * variable

    def abstracted(self, exact: Condition) -> Condition:
        """The literal that abstracts a condition. It is the same each time."""
        if self.weight(exact) <= 1:
            return exact
        if exact & ~1 not in self._abstractions:
            self._abstractions[exact & ~1] = self.standing_for(exact & ~1)
        return self._abstractions[exact & ~1] ^ (exact & 1)

    def standing_for(self, meaning: Condition | Callable[[], Condition]) -> Condition:
        """A new variable with a meaning, which may be worked out only when a search needs it."""
        literal = self.fresh()
        self._meanings[variable_of(literal)] = meaning
        return literal

    def meaning(self, variable: Variable) -> Condition:
        """The exact condition behind an abstract variable."""
        found = self._meanings[variable]
        if callable(found):
            found = self._meanings[variable] = found()
        return found

    def is_abstract(self, variable: Variable) -> bool:
        """Whether a variable is abstract."""
        return variable in self._meanings

    def node(self, condition: Condition) -> tuple[Variable, Condition, Condition]:
        cells, at = self._cells, 3 * condition
        return cells[at], cells[at + 1], cells[at + 2]

    def weight(self, condition: Condition) -> int:
        """The number of tests that a condition takes when written out as a tree."""
        return self.weights[condition >> 1]

    def negate(self, condition: Condition) -> Condition:
        return condition ^ 1

    def both(self, a: Condition, b: Condition) -> Condition:
        """The conjunction."""
        if a > b:
            a, b = b, a
        if a <= ALWAYS or a == b:
            return b if a else NEVER
        if a ^ 1 == b:
            return NEVER
        key = a << 32 | b
        result = self._conjunctions.get(key)
        if result is None:
            if not len(self._conjunctions) % _BATCH:
                self.budget.spend(_BATCH)
            cells, i, j = self._cells, 3 * a, 3 * b
            variable, other = cells[i], cells[j]
            if variable < other:
                variable, a_low, a_high, b_low, b_high = other, a, a, cells[j + 1], cells[j + 2]
            elif other < variable:
                a_low, a_high, b_low, b_high = cells[i + 1], cells[i + 2], b, b
            else:
                a_low, a_high, b_low, b_high = cells[i + 1], cells[i + 2], cells[j + 1], cells[j + 2]
            # A product with NEVER or ALWAYS is the conjunction, and spares a call.
            low = self.both(a_low, b_low) if a_low > ALWAYS and b_low > ALWAYS else a_low * b_low
            high = self.both(a_high, b_high) if a_high > ALWAYS and b_high > ALWAYS else a_high * b_high
            result = self._conjunctions[key] = low if low == high else self._node(variable, low, high)
        return result

    def meet(self, a: Condition, b: Condition) -> bool:
        """Whether both can hold. One way is enough, which is far cheaper to find than all."""
        if a > b:
            a, b = b, a
        if a <= ALWAYS or a >> 1 == b >> 1:
            return a == ALWAYS or a == b != NEVER
        key = a << 32 | b
        result = self._meetings.get(key)
        if result is None:
            if not len(self._meetings) % _BATCH:
                self.budget.spend(_BATCH)
            cells, i, j = self._cells, 3 * a, 3 * b
            ahead = cells[i] - cells[j]
            a_low, a_high = (a, a) if ahead < 0 else (cells[i + 1], cells[i + 2])
            b_low, b_high = (b, b) if ahead > 0 else (cells[j + 1], cells[j + 2])
            # A product is 0 with NEVER, and is one of its factors with ALWAYS. Both spare a call.
            low, high = a_low * b_low, a_high * b_high
            result = self._meetings[key] = bool(
                (low and low in (a_low, b_low))
                or (high and (high in (a_high, b_high) or self.meet(a_high, b_high)))
                or (low and self.meet(a_low, b_low))
            )
        return result

    def either(self, a: Condition, b: Condition) -> Condition:
        return self.both(a ^ 1, b ^ 1) ^ 1

    def without(self, a: Condition, b: Condition) -> Condition:
        return self.both(a, b ^ 1)

    def implies(self, a: Condition, b: Condition) -> bool:
        return not self.meet(a, b ^ 1)

    def choice(self, test: Condition, then: Condition, otherwise: Condition) -> Condition:
        """The condition that is `then` where a test holds, and `otherwise` where it does not."""
        if test <= ALWAYS or then == otherwise:
            return then if test else otherwise
        if then <= ALWAYS and otherwise <= ALWAYS:
            return test ^ otherwise
        variable = self._cells[3 * test]
        if variable == test >> 1 and self._cells[3 * then] < variable > self._cells[3 * otherwise]:
            return self._node(variable, then, otherwise) if test & 1 else self._node(variable, otherwise, then)
        return self.either(self.both(test, then), self.both(test ^ 1, otherwise))

    def variables(self, condition: Condition) -> Iterator[Variable]:
        """The variable of each node of a condition."""
        pending, seen = [condition >> 1], {0}
        for index in pending:
            if index not in seen:
                seen.add(index)
                variable, low, high = self.node(2 * index)
                pending += (low >> 1, high >> 1)
                yield variable

    def is_feasible(self, condition: Condition) -> bool:
        """Whether a condition can hold, with each abstract variable taken for its meaning."""
        return self.demands(condition, frozenset()) != NEVER

    def demands(self, condition: Condition, variables: frozenset[Variable]) -> Condition:
        """What a condition needs of some variables, when the others may be anything. NEVER if it cannot hold."""
        if condition <= ALWAYS:
            return condition
        if condition not in self._forced:
            tested = list(self.variables(condition))
            self.budget.spend(len(tested))
            is_exact = self._meanings.keys().isdisjoint(tested)
            self._forced[condition] = [] if is_exact else _Search(self).forced(condition)
        forced = self._forced[condition]
        if forced is None or not variables:
            return NEVER if forced is None else ALWAYS
        done = self._projections.setdefault(variables, {NEVER: NEVER, ALWAYS: ALWAYS})
        needed = sorted(each for each in forced if each >> 1 in variables)
        return reduce(self.both, needed, self._projected(condition, variables, done))

    def _projected(
        self, whole: Condition, variables: frozenset[Variable], done: dict[Condition, Condition]
    ) -> Condition:
        """A condition with all other variables quantified away."""
        if whole not in done:
            self.budget.spend(1)
            variable, low, high = self.node(whole)
            low, high = self._projected(low, variables, done), self._projected(high, variables, done)
            done[whole] = self._node(variable, low, high) if variable in variables else self.either(low, high)
        return done[whole]

    def _node(self, variable: Variable, low: Condition, high: Condition) -> Condition:
        if low == high:
            return low
        if low + high == ALWAYS:
            return 2 * variable + low  # A variable has the number of its own node.
        if negated := low & 1:
            low, high = low ^ 1, high ^ 1
        weights = self.weights
        count = 2 * len(weights)
        found = self._interned.setdefault((variable << 30 | low) << 30 | high, count)
        if found == count:
            self._cells.fromlist([variable, low, high, variable, low ^ 1, high ^ 1])
            weights.append(1 + weights[low >> 1] + weights[high >> 1])
        return found | negated


class _Search:
    """Looks for one configuration that satisfies a condition, which is far cheaper than working out all.

    Each guess has a bit, and all that follows from a guess carries that bit. So a dead end tells which guesses led to
    it, and the others are not tried again. A *goal* is a condition that must hold, with the bits that demand it.
    """

    def __init__(self, conditions: Conditions) -> None:
        self._conditions = conditions
        self._chosen: dict[Variable, tuple[bool, int]] = {}
        self._guesses = 0

    def forced(self, condition: Condition) -> list[Condition] | None:
        """The tests that must pass for a condition to hold, or None if it cannot."""
        if self._conflict([(condition, 0)], 1) is not None:
            return None
        return [2 * variable + (not value) for variable, (value, guesses) in self._chosen.items() if not guesses]

    def _conflict(self, goals: list[tuple[Condition, int]], guess: int) -> int | None:
        """The guesses that rule the goals out, if any do. `guess` is the next free bit."""
        conditions, chosen, known = self._conditions, self._chosen, -1
        while known < len(chosen):
            known, waiting = len(chosen), []
            for goal, reasons in goals:
                while goal > ALWAYS:
                    variable, low, high = conditions.node(goal)
                    if variable not in chosen:
                        if low and high:
                            waiting.append((goal, reasons))
                            break
                        goals += self._choose(variable, not low, reasons)
                    value, because = chosen[variable]
                    goal, reasons = high if value else low, reasons | because
                if goal == NEVER:
                    return reasons
            conditions.budget.spend(len(goals))
            goals = waiting
        if not goals or self._guesses >= MAX_GUESSES:
            return None
        self._guesses += 1
        variable, low, high = conditions.node(max(goals)[0])
        first, blamed = conditions.weight(high) <= conditions.weight(low), 0
        for value in (first, not first):
            found = self._conflict([*goals, *self._choose(variable, value, guess)], guess << 1)
            if found is None or not found & guess:
                return found
            blamed |= found ^ guess
            while len(chosen) > known:
                chosen.popitem()
        return blamed

    def _choose(self, variable: Variable, value: bool, reasons: int) -> list[tuple[Condition, int]]:
        """The goals that follow from giving a variable a value."""
        self._chosen[variable] = value, reasons
        if not self._conditions.is_abstract(variable):
            return []
        return [(self._conditions.meaning(variable) ^ (not value), reasons)]


class Translation:
    """Says the conditions of a summary in those of one caller. The summary's own variables become new ones."""

    def __init__(self, source: Conditions, target: Conditions) -> None:
        self.source = source
        self.target = target
        self.known: dict[Variable, Condition] = {}
        self.resolve: Callable[[Variable], Condition | None] | None = None
        """Looks for the caller's counterpart of a variable, for as long as the caller is being traced."""
        self._done: dict[Condition, Condition] = {NEVER: NEVER}

    def __call__(self, condition: Condition) -> Condition:
        plain = condition & ~1
        done = self._done.get(plain)
        if done is None:
            self.target.budget.spend(1)
            variable, low, high = self.source.node(plain)
            if variable == plain >> 1:  # Most are literals.
                done = self._done[plain] = self.variable(variable)
                return done ^ (condition & 1)
            low, high = self(low) if low > ALWAYS else low, self(high) if high > ALWAYS else high
            done = self._done[plain] = self.target.choice(self.variable(variable), high, low)
        return done ^ (condition & 1)

    def variable(self, variable: Variable) -> Condition:
        if variable not in self.known:
            if self.source.is_abstract(variable):
                self.known[variable] = self.target.standing_for(lambda: self(self.source.meaning(variable)))
            else:
                found = self.resolve(variable) if self.resolve else None
                self.known[variable] = self.target.fresh() if found is None else found
        return self.known[variable]
