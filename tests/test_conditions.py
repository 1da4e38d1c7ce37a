"""The decision diagrams agree with truth tables."""

import random

from fxlint.trace.conditions import ALWAYS, NEVER, Conditions

VARIABLES = 4
ROWS = frozenset(range(2**VARIABLES))


def test_equal_truth_tables_are_equal_conditions():
    rng, conditions = random.Random(0), Conditions()
    known = {frozenset(): NEVER, ROWS: ALWAYS}
    known |= {frozenset(row for row in ROWS if row >> bit & 1): conditions.fresh() for bit in range(VARIABLES)}
    for _ in range(2000):
        (left, a), (right, b) = rng.sample(list(known.items()), 2)
        results = {
            left & right: conditions.both(a, b),
            left | right: conditions.either(a, b),
            left - right: conditions.without(a, b),
            ROWS - left: conditions.negate(a),
        }
        assert all(known.setdefault(table, condition) == condition for table, condition in results.items())
        assert conditions.implies(a, b) == (left <= right)
        assert conditions.meet(a, b) == bool(left & right)
    assert len(set(known.values())) == len(known) > 1000
