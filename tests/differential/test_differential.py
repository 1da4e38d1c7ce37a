"""A quick seeded slice of the differential test, and checks that the referee can tell right from wrong."""

from importlib.util import find_spec

import pytest

from differential.comparison import compare
from differential.grammar import STAGES, Model, generate, write_models
from differential.rulings import Referee

SLICE = [*range(60), 77, 479, 1054, 1848]
"""The first models, and one for each kind of disagreement that the full run has turned up."""
needs_torchrec = pytest.mark.skipif(find_spec("torchrec") is None, reason="TorchRec is not installed")

TEMPLATE = """
import torch
from torchrec import EmbeddingBagCollection, KeyedJaggedTensor

from batches import ROWS, bag_tables, random_batch


class Offset(torch.nn.Module):
    def forward(self, kjt):
        return KeyedJaggedTensor(kjt.keys(), (kjt.values() + 1) % ROWS, lengths=kjt.lengths())


class Ranker(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = Offset()
        self.ebc = EmbeddingBagCollection(bag_tables("table"))

    def forward(self, batch):
        pooled = {pooled}
        return pooled.sum(), pooled


build = Ranker


def inputs(batch_size):
    return (random_batch(batch_size),)
"""


@pytest.fixture(scope="module")
def referee(tmp_path_factory):
    with Referee(tmp_path_factory.mktemp("rulings")) as running:
        yield running


@pytest.fixture
def rule_on(referee, tmp_path):
    def rule_on(pooled):
        model = Model(0, "ranker", {"ranker.py": TEMPLATE.format(pooled=pooled)}, [], "Ranker", "Ranker")
        write_models([model], tmp_path)
        return referee.judge(tmp_path, model)

    return rule_on


def test_a_seed_always_gives_the_same_model():
    assert generate(7) == generate(7)
    assert generate(7).files != generate(8).files


def test_two_thousand_seeds_use_every_construct():
    used = {name for seed in range(2000) for name in generate(seed).constructs}
    assert {construct.name for stage in STAGES for construct in stage.constructs} <= used


@needs_torchrec
@pytest.mark.parametrize(
    ("pooled", "verdict"),
    [
        ("self.ebc(self.offset(batch.ids)).values()", "ok"),
        ("self.ebc(self.offset.forward(batch.ids)).values()", "not pipelined"),
        ("self.ebc(self.offset(batch.ids)).values() + self.offset(batch.spare).values().sum()", "wrong result"),
        ("self.ebc(batch.ids).values() + self.ebc(batch.spare).values()", "crash"),
        ("self.ebc(batch.ids).values() / len(batch.labels)", "trace error"),
        ("self.ebc(batch.ids).values() * len(self._modules)", "fragile"),
        ("self.ebc(batch.absent).values()", "does not run"),
    ],
)
def test_the_referee_gives_each_verdict(rule_on, pooled, verdict):
    assert rule_on(pooled).verdict == verdict


@needs_torchrec
def test_the_referee_tells_a_right_fix_from_a_wrong_one(rule_on):
    defective = rule_on("self.ebc(self.offset.forward(batch.ids)).values()")
    repaired = rule_on("self.ebc(self.offset(batch.ids)).values()")
    assert repaired.eager_changes(defective) == []
    assert defective.is_worse_than(repaired)
    assert not repaired.is_worse_than(defective)
    assert rule_on("self.ebc(batch.ids).values()").eager_changes(defective) == ["outputs", "gradients"]


@needs_torchrec
def test_fxlint_agrees_with_the_real_pipeline(referee, tmp_path):
    report = compare([generate(seed) for seed in SLICE], tmp_path, referee)
    assert [f"seed {model.seed}: {kind}: {detail}" for kind, model, detail in report.disagreements] == []
    assert report.counts["safe fixes: fully repaired"] > 0
