"""In front of a lookup, a repair has to end as a postproc that the real train pipeline runs early."""

from importlib.util import find_spec
from textwrap import indent

import pytest
from differential.grammar import Model, write_models
from differential.rulings import Referee

import fxlint

SOURCE = """\
import torch
from torch import nn
from torchrec import EmbeddingBagCollection, KeyedJaggedTensor

from batches import Batch, bag_tables, random_batch


def with_ids(kjt, ids):
    return KeyedJaggedTensor(kjt.keys(), ids, lengths=kjt.lengths())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.ebc = EmbeddingBagCollection(bag_tables("a"))
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, batch: Batch):
        kjt = batch.ids
{steps}
        scores = pooled.sum(1) * self.scale
        return scores.sum(), scores


def build():
    return Model()


def inputs(batch_size):
    return (random_batch(batch_size),)
"""
LOOKUP = "\npooled = self.ebc(kjt).values()"
REPAIRED = {
    "branch": "if kjt.values().numel() > 3:\n    kjt = with_ids(kjt, kjt.values() % 5)" + LOOKUP,
    "maximum": "kjt = with_ids(kjt, kjt.values() % max(batch.labels.size(0), 4))" + LOOKUP,
    "item_assignment": "ids = kjt.values().clone()\nids[ids > 5] = 0\nkjt = with_ids(kjt, ids)" + LOOKUP,
    "behind_the_lookup": LOOKUP + "\nif pooled.size(0) > 3:\n    pooled = pooled * 2",
}
DECLINED = {
    "hide the lookup": "pooled = self.ebc(kjt).values() if batch.labels.size(0) > 3 else batch.labels",
    "changes the batch": "kjt.values()[0] = 1" + LOOKUP,
    "postproc cannot be given": "if self.scale.sum() > 0:\n    kjt = with_ids(kjt, kjt.values() % 5)" + LOOKUP,
}


def source_of(steps):
    return SOURCE.format(steps=indent(steps, " " * 8))


def written(name, steps, folder):
    model = Model(0, name, {f"{name}.py": source_of(steps)}, [], "Model", "Model")
    write_models([model], folder)
    (folder / "pyproject.toml").write_text("[tool.fxlint]\n")
    return model


@pytest.fixture(scope="module")
def referee(tmp_path_factory):
    if find_spec("torchrec") is None:
        pytest.skip("TorchRec is not installed")
    with Referee(tmp_path_factory.mktemp("rulings")) as started:
        yield started


@pytest.mark.parametrize("name", REPAIRED)
def test_the_lookup_ends_up_pipelined(name, referee, tmp_path):
    model = written(name, REPAIRED[name], tmp_path)
    before = referee.judge(tmp_path, model)
    assert fxlint.fix_paths(tmp_path / f"{name}.py", unsafe_fixes=True).remaining == []
    after = referee.judge(tmp_path, model)
    assert (before.verdict, after.verdict) == ("trace error", "ok"), (before, after)
    assert after.eager_changes(before) == []


@pytest.mark.parametrize("reason", DECLINED)
def test_what_could_not_be_pipelined_is_declined(reason, tmp_path):
    written("model", DECLINED[reason], tmp_path)
    findings = fxlint.check_paths(tmp_path / "model.py", select=["FX2"])
    assert findings and all(reason in finding.declined for finding in findings), findings
