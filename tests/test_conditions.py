"""The decision diagrams agree with truth tables."""

import random

import pytest

from fxlint.budget import Exhausted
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


def test_an_abstract_variable_is_judged_by_its_meaning():
    conditions = Conditions()
    bias, norm = conditions.fresh(), conditions.fresh()
    abstract = conditions.abstracted(conditions.without(norm, bias))
    assert conditions.meet(abstract, bias)
    assert not conditions.is_feasible(conditions.both(abstract, bias))
    assert conditions.is_feasible(conditions.both(abstract, norm))


def test_the_search_never_refutes_a_condition_that_can_hold():
    rng, conditions = random.Random(1), Conditions()
    known = [(frozenset(row for row in ROWS if row >> bit & 1), conditions.fresh()) for bit in range(VARIABLES)]
    refuted = 0
    for _ in range(1000):
        (left, a), (right, b) = rng.sample(known, 2)
        table, condition = rng.choice(
            [(left | right, conditions.either(a, b)), (left - right, conditions.without(a, b))]
        )
        if not conditions.is_feasible(condition):
            assert not table
            refuted += condition != NEVER
        elif table:
            known.append((table, conditions.abstracted(condition)))
    assert refuted > 50


def test_the_search_is_charged_to_the_budget():
    conditions = Conditions()
    chain = conditions.fresh()
    for _ in range(500):
        chain = conditions.abstracted(conditions.both(chain, conditions.fresh()))
    conditions.renew()
    conditions.budget.limit = 400
    with pytest.raises(Exhausted):
        conditions.is_feasible(chain)
