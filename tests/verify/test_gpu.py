"""Verification on a real GPU."""

import subprocess
import sys

import pytest
from stages.cases import CASES

from verify import dense_models, sparse_models
from verify.support import (
    Verification,
    checks,
    compare_versions,
    edited,
    failed_checks,
    fxlint,
    needs_torch,
    needs_torchrec,
    write_project,
)

pytestmark = [pytest.mark.gpu, needs_torch]

_FORWARD = "        return self.layer(x)"
_SETTINGS_ARE_STRICT = """\
        assert next(self.parameters()).is_cuda and torch.are_deterministic_algorithms_enabled()
        assert not (torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)
"""


@pytest.fixture(scope="module")
def gpus():
    count = int(subprocess.check_output([sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]))
    return count or pytest.skip("torch finds no CUDA device")


@pytest.fixture(scope="module")
def dense(gpus, tmp_path_factory):
    small = dense_models.SMALL
    turns_tf32_on = edited(small, "import nn\n", "import nn\ntorch.backends.cuda.matmul.allow_tf32 = True\n")
    versions = {
        **{name: dense_models.WRONG[name][1] for name in ("detach", "only_in_train_mode", "left_on_the_cpu")},
        "right": dense_models.RIGHT["sum_reordered"],
        "settings": (small, edited(turns_tf32_on, _FORWARD, _SETTINGS_ARE_STRICT + _FORWARD)),
        "too_large": (small, edited(small, _FORWARD, "        x.new_empty(1 << 40)\n" + _FORWARD)),
    }
    return compare_versions(tmp_path_factory.mktemp("gpu"), versions, "--stages", 2, device="auto")


def test_auto_takes_the_gpu_and_times_a_step(dense):
    model = dense["right"]
    assert (model["status"], model["device"]) == ("passed", "cuda:0"), model["reason"]
    assert model["step_ms"] > 0 and model["step_ms_before"] > 0
    assert "fake-cuda" not in checks(model)


def test_settings_are_deterministic_and_tf32_is_off(dense):
    assert dense["settings"]["status"] == "passed", dense["settings"]["reason"]


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("detach", "gradients"),
        ("only_in_train_mode", "outputs"),
        ("left_on_the_cpu", "outputs"),
        ("too_large", "memory"),
    ],
)
def test_wrong_rewrite_is_caught(dense, name, check):
    assert check in failed_checks(dense[name])


def test_a_gpu_is_chosen_by_its_number(gpus, tmp_path):
    write_project(tmp_path, {"small.py": dense_models.SMALL})
    model = Verification(tmp_path, device=f"cuda:{gpus - 1}")["small"]
    assert (model["status"], model["device"]) == ("passed", f"cuda:{gpus - 1}")
    assert fxlint(tmp_path, "verify", "--device", f"cuda:{gpus}").returncode == 2


@needs_torchrec
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_pipeline_runs_on_real_streams_over_nccl(gpus, tmp_path, ranks):
    if gpus < ranks:
        pytest.skip(f"needs {ranks} GPUs")
    versions = {
        "right": (sparse_models.RANKER, sparse_models.FIXED),
        "shared": (sparse_models.RANKER, sparse_models.SHARED),
    }
    shared = {"shop_data.py": sparse_models.DATA}
    run = compare_versions(tmp_path, versions, "--world-size", ranks, shared=shared, device="cuda")
    assert run["right"]["status"] == "passed", run["right"]["reason"]
    assert run["right"]["step_ms"] > 0 and run["right"]["step_ms_before"] > 0
    assert "pipeline" in failed_checks(run["shared"])


def test_stages_run_over_nccl(gpus, tmp_path):
    if gpus < 2:
        pytest.skip("needs 2 GPUs")
    files = {f"{name}.py": CASES[name].source() for name in ("plain", "tied")}
    run = Verification(write_project(tmp_path, files), device="cuda")
    assert run["plain"]["status"] == "passed", run["plain"]["reason"]
    assert failed_checks(run["tied"]) == ["schedule"]


def test_stages_that_outnumber_the_gpus_still_run(gpus, tmp_path):
    if gpus > 2:
        pytest.skip("needs at most 2 GPUs")
    run = Verification(write_project(tmp_path, {"skip.py": CASES["skip with one reader"].source()}), device="auto")
    assert run["skip"]["status"] == "passed", run["skip"]["reason"]
