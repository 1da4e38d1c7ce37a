"""How work is dealt to worker processes."""

import random
from multiprocessing import get_context

import pytest

from fxlint.engine.shares import Shares


@pytest.mark.parametrize("seed", range(20))
def test_each_item_is_taken_once_whoever_asks(seed):
    chance = random.Random(seed)
    count, workers = chance.randrange(60), chance.randint(1, 8)
    shares = Shares(count, workers, get_context("spawn"))
    present = [shares.join() for _ in range(chance.randint(1, workers))]
    assert sorted(shares.take(chance.choice(present)) for _ in range(count)) == list(range(count))


def test_a_worker_keeps_to_its_run_and_then_halves_another():
    shares = Shares(8, 2, get_context("spawn"))
    assert [shares.take(0) for _ in range(6)] == [0, 1, 2, 3, 6, 7]
    assert [shares.take(1) for _ in range(2)] == [4, 5]
