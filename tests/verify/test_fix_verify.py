"""`fxlint --fix --verify` from end to end, with the real rules, on TorchRec's own models among others."""

import re
import sys

import pytest

from verify.sparse_models import DATA, RANKER
from verify.support import fxlint, needs_torch, needs_torchrec, write_project

DLRM = """\
import torch
from shop_data import IDS, Batch, inputs, tables
from torch import nn
from torchrec import KeyedJaggedTensor
from torchrec.models.dlrm import DLRM


@torch.fx.wrap
def mirror(kjt: KeyedJaggedTensor) -> KeyedJaggedTensor:
    return KeyedJaggedTensor(kjt.keys(), IDS - 1 - kjt.values(), lengths=kjt.lengths())


class MirroredDLRM(nn.Module):
    def __init__(self):
        super().__init__()
        self.dlrm = DLRM(tables("t"), 8, [16, 8], [16, 1])

    def forward(self, batch: Batch):
        logits = self.dlrm(batch.dense, mirror(batch.seen))
        return logits.square().mean(), logits


def build():
    return MirroredDLRM()
"""

SPARSE_NN = """\
import dataclasses

import torch
from torchrec import EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.distributed.test_utils.test_model import ModelInput, TestSparseNN

TABLES = [EmbeddingBagConfig(30, 8, name=f"table_{i}", feature_names=[f"feature_{i}"]) for i in range(2)]
WEIGHTED = [EmbeddingBagConfig(30, 8, name="weighted_table", feature_names=["weighted_feature"])]


@torch.fx.wrap
def fold(batch: ModelInput) -> ModelInput:
    ids = batch.idlist_features
    folded = KeyedJaggedTensor(ids.keys(), ids.values() % 11, lengths=ids.lengths())
    return dataclasses.replace(batch, idlist_features=folded)


class FoldingSparseNN(TestSparseNN):
    def forward(self, input: ModelInput):
        input = fold(input)
        return self.dense_forward(input, self.sparse_forward(input))


def build():
    return FoldingSparseNN(TABLES, weighted_tables=WEIGHTED, sparse_device=torch.device("meta"))


def inputs(batch_size):
    return (ModelInput.generate(batch_size, 1, 10, TABLES, WEIGHTED)[0],)
"""

STACK = """\
from torch import nn


class Stack(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.hidden = nn.Linear(width, width)
        self.act = nn.ReLU()

    def forward(self, x):
        for layer in self.children():
            x = layer(x)
        return x
"""

_MODELS = {"ranker.py": RANKER, "mirrored.py": DLRM, "folding.py": SPARSE_NN}


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    folder = write_project(tmp_path_factory.mktemp("fixed"), {"shop_data.py": DATA, **_MODELS})
    flagged = fxlint(folder, "--output-format", "concise")
    return folder, flagged, fxlint(folder, "--fix", "--verify", "--device", "cpu", "--output-format", "json")


@needs_torchrec
@pytest.mark.parametrize(("file", "lookups"), [("ranker.py", 2), ("mirrored.py", 1), ("folding.py", 2)])
def test_a_wrapped_function_is_flagged_fixed_and_verified_as_pipelined(fixed, file, lookups):
    folder, flagged, done = fixed
    assert re.search(rf"^{file}:\d+:\d+: FX101", flagged.stdout, re.MULTILINE)
    (report,) = [block for block in done.stderr.split("\n\n") if block.startswith(file)]
    assert " passed (factory, cpu)" in report
    assert f"pipelined: 0 of {lookups} before, {lookups} of {lookups} after" in report
    assert (folder / file).read_text() != _MODELS[file]


@needs_torchrec
def test_standard_output_holds_only_what_remains(fixed):
    assert (fixed[2].returncode, fixed[2].stdout.strip()) == (0, "[]")


@needs_torch
def test_a_fix_is_written_only_once_a_recording_lets_it_be_verified(tmp_path):
    script = "import torch\nfrom stack import Stack\nStack(3)(torch.randn(2, 3))\n"
    write_project(tmp_path, {"stack.py": STACK, "train.py": script})
    arguments = ("--fix", "--unsafe-fixes", "--verify", "--device", "cpu")
    unverified = fxlint(tmp_path, *arguments)
    assert (unverified.returncode, (tmp_path / "stack.py").read_text()) == (1, STACK)
    assert "FX103 fix not written, unverified" in unverified.stderr

    assert fxlint(tmp_path, "record", "--", sys.executable, "train.py").returncode == 0
    verified = fxlint(tmp_path, *arguments)
    assert verified.returncode == 0, verified.stderr
    assert "self.children()" not in (tmp_path / "stack.py").read_text()
