"""Conditions on configuration, as reduced binary decision diagrams.

The tracer runs both arms of a branch that it cannot settle, each under its condition. Equal conditions
are equal integers, so "can these two calls both happen?" is exact, and costs no enumeration of paths.
"""

Condition = int
NEVER: Condition = 0
ALWAYS: Condition = 1


class Conditions:
    def __init__(self) -> None:
        self._nodes: list[tuple[int, Condition, Condition]] = [(-1, NEVER, NEVER), (-1, ALWAYS, ALWAYS)]
        self._interned: dict[tuple[int, Condition, Condition], Condition] = {}
        self._conjunctions: dict[tuple[Condition, Condition], Condition] = {}
        self._negations: dict[Condition, Condition] = {NEVER: ALWAYS, ALWAYS: NEVER}

    def __len__(self) -> int:
        return len(self._conjunctions)

    def fresh(self) -> Condition:
        """A condition independent of all others. It goes on top of the diagram, where it is cheapest."""
        return self._node(len(self._nodes), NEVER, ALWAYS)

    def negate(self, condition: Condition) -> Condition:
        result = self._negations.get(condition)
        if result is None:
            variable, low, high = self._nodes[condition]
            result = self._negations[condition] = self._node(variable, self.negate(low), self.negate(high))
            self._negations[result] = condition
        return result

    def both(self, a: Condition, b: Condition) -> Condition:
        if a > b:
            a, b = b, a
        if a <= ALWAYS or a == b:
            return b if a else NEVER
        result = self._conjunctions.get((a, b))
        if result is None:
            a_variable, a_low, a_high = self._nodes[a]
            b_variable, b_low, b_high = self._nodes[b]
            if a_variable < b_variable:
                a_low = a_high = a
            elif b_variable < a_variable:
                b_low = b_high = b
            result = self._node(max(a_variable, b_variable), self.both(a_low, b_low), self.both(a_high, b_high))
            self._conjunctions[a, b] = result
        return result

    def either(self, a: Condition, b: Condition) -> Condition:
        if a == NEVER or b == NEVER:
            return a or b
        return self.negate(self.both(self.negate(a), self.negate(b)))

    def without(self, a: Condition, b: Condition) -> Condition:
        return self.both(a, self.negate(b))

    def implies(self, a: Condition, b: Condition) -> bool:
        return b in (a, ALWAYS) or self.both(a, b) == a

    def _node(self, variable: int, low: Condition, high: Condition) -> Condition:
        if low == high:
            return low
        key = (variable, low, high)
        found = self._interned.get(key)
        if found is None:
            found = self._interned[key] = len(self._nodes)
            self._nodes.append(key)
        return found
