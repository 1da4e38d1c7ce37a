"""The real DistributedModelParallel and train pipelines: ranks, pipeline classes and inferred batches."""

import pytest

from verify.sparse_models import DATA, FIXED, RANKER, SHARED
from verify.support import (
    Verification,
    checks,
    compare_versions,
    edited,
    failed_checks,
    fxlint,
    needs_torchrec,
    write_project,
)

pytestmark = needs_torchrec

_SHARED_FILES = {"shop_data.py": DATA}

WITHOUT_FACTORIES = """\
import torch
from shop_data import Batch, tables
from torch import nn
from torchrec import KeyedJaggedTensor


class TwoArguments(nn.Module):
    def __init__(self):
        super().__init__()
        self.lookup = tables("a")
        self.dense = nn.Linear(5, 16)

    def forward(self, dense: torch.Tensor, ids: KeyedJaggedTensor):
        return (self.dense(dense) * self.lookup(ids).values()).sum(1)


class OneBatch(nn.Module):
    def __init__(self):
        super().__init__()
        self.lookup = tables("a", "cpu")
        self.dense = nn.Linear(8, 16)

    def forward(self, batch: Batch):
        return self.dense(batch.dense) + self.lookup(batch.seen).values()
"""


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    files = {
        **_SHARED_FILES,
        "wrapped.py": RANKER,
        "fixed.py": FIXED,
        "shared.py": SHARED,
        "bare.py": WITHOUT_FACTORIES,
    }
    return Verification(write_project(tmp_path_factory.mktemp("alone"), files))


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    on_second_rank = (
        "        if torch.distributed.is_initialized() and torch.distributed.get_rank() == 1:\n            {}\n"
    )
    body = "        return rehash(kjt, salt)\n"
    versions = {
        "right": (RANKER, FIXED),
        "shared": (RANKER, SHARED),
        "rank_dies": (RANKER, edited(FIXED, body, on_second_rank.format("__import__('os').abort()") + body)),
        "rank_differs": (RANKER, edited(FIXED, body, on_second_rank.format("salt += 1") + body)),
    }
    return compare_versions(tmp_path_factory.mktemp("ranks"), versions, "--world-size", 2, shared=_SHARED_FILES)


def test_alone_it_confirms_that_lookups_are_pipelined(alone):
    assert alone["fixed"]["status"] == "passed"
    assert alone["wrapped"]["reason"] == "lookups: pipelined: 0 of 2; not `seen`, `bought`"
    assert failed_checks(alone["shared"]) == ["pipeline", "training"]


@pytest.mark.parametrize("name", ["TwoArguments", "OneBatch"])
def test_ids_are_inferred_from_the_tables(alone, name):
    assert (alone[name]["status"], alone[name]["source"]) == ("passed", "inferred"), alone[name]["reason"]
    assert checks(alone[name])["lookups"]["detail"] == "pipelined: 1 of 1"


def test_two_ranks_train_like_the_original(two_ranks):
    assert two_ranks["right"]["status"] == "passed", two_ranks["right"]["reason"]
    assert checks(two_ranks["right"])["pipeline"]["detail"].count("on 2 ranks") == 1
    assert checks(two_ranks["right"])["training"]["detail"].startswith(
        "losses and weights match the unpipelined original"
    )
    assert failed_checks(two_ranks["shared"]) == ["pipeline", "training"]


def test_a_fault_on_one_rank_is_reported(two_ranks):
    assert "crashed with signal 6" in two_ranks["rank_dies"]["reason"]
    assert failed_checks(two_ranks["rank_differs"]) == ["training"]


def test_the_pipeline_class_and_its_options_can_be_chosen(tmp_path):
    own = "from torchrec.distributed import TrainPipelineSparseDist\n\nclass Own(TrainPipelineSparseDist):\n    pass\n"
    config = 'pipeline = "own:Own"\npipeline-options = {pipeline_postproc = false}'
    model = Verification(write_project(tmp_path, {**_SHARED_FILES, "fixed.py": FIXED, "own.py": own}, config))["fixed"]
    assert checks(model)["pipeline"]["detail"].startswith("Own gives the eager outputs")
    assert failed_checks(model) == ["lookups"]


def test_a_pipeline_that_needs_a_gpu_is_an_error_and_no_models_fault(tmp_path):
    done = fxlint(
        write_project(tmp_path, {}), "verify", "--device", "cpu", "--pipeline", "PrefetchTrainPipelineSparseDist"
    )
    assert done.returncode == 2
    assert "does not run even a plain model on cpu" in done.stderr


def test_an_unknown_pipeline_class_is_an_error(tmp_path):
    done = fxlint(write_project(tmp_path, {}), "verify", "--device", "cpu", "--pipeline", "SparseDist")
    assert done.returncode == 2
    assert "TorchRec has no pipeline `SparseDist`" in done.stderr and "TrainPipelineSparseDist" in done.stderr
