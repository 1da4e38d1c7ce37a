"""Conditions on configuration, as reduced binary decision diagrams.

The tracer runs both arms of a branch that it cannot settle, each under its condition. Equal conditions
are equal integers, so "can these two calls both happen?" is exact, and costs no enumeration of paths.
The lowest bit of a condition negates the node that the other bits number, which makes negation free.
"""

Condition = int
NEVER: Condition = 0
ALWAYS: Condition = 1
MAX_CONJUNCTIONS = 500_000


class Exhausted(Exception):
    """One model has taken more effort than the limit."""


class Conditions:
    def __init__(self) -> None:
        self._nodes: list[tuple[int, Condition, Condition]] = [(-1, NEVER, NEVER)]
        self._interned: dict[tuple[int, Condition, Condition], Condition] = {}
        self._conjunctions: dict[tuple[Condition, Condition], Condition] = {}
        self._weights = [0]
        self._forgotten = 0

    def __len__(self) -> int:
        """The conjunctions that have been worked out, as a measure of effort."""
        return self._forgotten + len(self._conjunctions)

    def renew(self) -> None:
        """Start on a new allowance of effort, and free the memory that the last one took."""
        self._forgotten = len(self)
        self._conjunctions = {}

    def fresh(self) -> Condition:
        """A condition independent of all others. It goes on top of the diagram, where it is cheapest."""
        return self._node(len(self._nodes), NEVER, ALWAYS)

    def weight(self, condition: Condition) -> int:
        """The number of tests that a condition takes when written out as a tree."""
        return self._weights[condition >> 1]

    def negate(self, condition: Condition) -> Condition:
        return condition ^ 1

    def both(self, a: Condition, b: Condition) -> Condition:
        if a > b:
            a, b = b, a
        if a <= ALWAYS or a == b:
            return b if a else NEVER
        if a ^ 1 == b:
            return NEVER
        result = self._conjunctions.get((a, b))
        if result is None:
            if len(self._conjunctions) > MAX_CONJUNCTIONS:
                raise Exhausted
            a_variable, a_low, a_high = self._nodes[a >> 1]
            b_variable, b_low, b_high = self._nodes[b >> 1]
            a_sign, b_sign, both = a & 1, b & 1, self.both
            if a_variable < b_variable:
                result = self._node(b_variable, both(a, b_low ^ b_sign), both(a, b_high ^ b_sign))
            elif b_variable < a_variable:
                result = self._node(a_variable, both(a_low ^ a_sign, b), both(a_high ^ a_sign, b))
            else:
                low, high = both(a_low ^ a_sign, b_low ^ b_sign), both(a_high ^ a_sign, b_high ^ b_sign)
                result = self._node(a_variable, low, high)
            self._conjunctions[a, b] = result
        return result

    def either(self, a: Condition, b: Condition) -> Condition:
        return self.both(a ^ 1, b ^ 1) ^ 1

    def without(self, a: Condition, b: Condition) -> Condition:
        return self.both(a, b ^ 1)

    def implies(self, a: Condition, b: Condition) -> bool:
        return self.both(a, b ^ 1) == NEVER

    def _node(self, variable: int, low: Condition, high: Condition) -> Condition:
        if low == high:
            return low
        sign = low & 1
        key = (variable, low ^ sign, high ^ sign)
        found = self._interned.get(key)
        if found is None:
            found = self._interned[key] = 2 * len(self._nodes)
            self._nodes.append(key)
            self._weights.append(1 + self._weights[low >> 1] + self._weights[high >> 1])
        return found ^ sign
