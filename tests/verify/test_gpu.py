"""Verification on a real GPU."""

import subprocess
import sys

import pytest
from stages.cases import CASES

from verify import dense_models, sparse_models
from verify.describe_gpu import why_torchrec_is_left_out
from verify.support import (
    Verification,
    checks,
    compare_versions,
    edited,
    failed_checks,
    fxlint,
    needs_torch,
    write_project,
)

pytestmark = [pytest.mark.gpu, needs_torch]

needs_torchrec = pytest.mark.skipif(bool(why_torchrec_is_left_out()), reason=why_torchrec_is_left_out())

_FORWARD = "        return self.layer(x)"
_SETTINGS_ARE_STRICT = """\
        assert next(self.parameters()).is_cuda and torch.are_deterministic_algorithms_enabled()
        assert not (torch.backends.cuda.matmul.allow_tf32 or torch.backends.cudnn.allow_tf32)
"""
_RECURRENT = edited(
    dense_models.SMALL,
    "        self.layer =",
    "        self.memory = nn.GRU(4, 4)\n        self.layer =",
    "layer(x)",
    "layer(self.memory(x)[0])",
)
_ON_THE_CARD_BY_DEFAULT = edited(dense_models.SMALL, "import nn\n", "import nn\ntorch.set_default_device('cuda')\n")
_FITS_SMALL_BATCHES = edited(
    dense_models.SMALL,
    _FORWARD,
    "        x.new_empty((x.size(0) // 99 << 40) * torch.is_grad_enabled())\n" + _FORWARD,
)
_LARGE = edited(
    dense_models.SMALL,
    "        self.layer =",
    "        self.wide = nn.Sequential(nn.Linear(4, 8192), nn.Linear(8192, 8192), nn.Linear(8192, 4))\n"
    "        self.layer =",
    "layer(x)",
    "layer(self.wide(x))",
)
_INPUTS_ON_THE_CARD = edited(dense_models.SMALL, "(batch_size, 4)", "(batch_size, 4, device='cuda')")
_AUTOCAST = edited(
    dense_models.SMALL,
    _FORWARD,
    "        with torch.autocast('cuda', torch.bfloat16):\n"
    "            x = self.layer(x).float().expand(-1, 4)\n"
    "        return x[:, :1]",
)


@pytest.fixture(scope="module")
def gpus():
    count = int(subprocess.check_output([sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]))
    return count or pytest.skip("torch finds no CUDA device")


@pytest.fixture
def two_gpus(gpus):
    if gpus < 2:
        pytest.skip("needs 2 GPUs")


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


@pytest.fixture(scope="module")
def habits(gpus, tmp_path_factory):
    """Models that are written as people write them for a GPU."""
    versions = {
        "recurrent": (_RECURRENT, _RECURRENT + "\n"),
        "recurrent_detached": (_RECURRENT, edited(_RECURRENT, "[0])", "[0].detach())")),
        "default_device": (_ON_THE_CARD_BY_DEFAULT, _ON_THE_CARD_BY_DEFAULT + "\n"),
        "default_device_detached": (_ON_THE_CARD_BY_DEFAULT, edited(_ON_THE_CARD_BY_DEFAULT, "r(x)", "r(x.detach())")),
        "fits_small_batches": (_FITS_SMALL_BATCHES, _FITS_SMALL_BATCHES + "\n"),
        "autocast": (_AUTOCAST, _AUTOCAST + "\n"),
        "large": (_LARGE, _LARGE + "\n"),
        "inputs_on_the_card": (_INPUTS_ON_THE_CARD, _INPUTS_ON_THE_CARD + "\n"),
    }
    return compare_versions(tmp_path_factory.mktemp("habits"), versions, device="cuda")


def test_auto_takes_the_gpu_and_times_a_step(dense):
    model = dense["right"]
    assert (model["status"], model["device"]) == ("passed", "cuda:0"), model["reason"]
    assert model["step_ms"] > 0 and model["step_ms_before"] > 0
    assert model["step_batch_size"] == 256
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


@pytest.mark.parametrize(
    "name", ["recurrent", "default_device", "fits_small_batches", "autocast", "large", "inputs_on_the_card"]
)
def test_a_sound_change_passes_with_its_gradients(habits, name):
    assert habits[name]["status"] == "passed", habits[name]["reason"]
    assert checks(habits[name])["gradients"]["status"] == "passed"


@pytest.mark.parametrize("name", ["recurrent_detached", "default_device_detached"])
def test_a_lost_gradient_is_caught(habits, name):
    assert "gradients" in failed_checks(habits[name])


def test_a_batch_that_does_not_fit_is_timed_on_a_smaller_one(habits):
    assert habits["fits_small_batches"]["step_batch_size"] == 4


def test_a_run_on_the_cpu_sees_no_gpu(gpus, tmp_path):
    chooses = "        self.k = torch.ones(1, device='cuda' if torch.cuda.is_available() else 'cpu')\n"
    model = edited(
        dense_models.SMALL, "        self.layer =", chooses + "        self.layer =", "r(x)", "r(x * self.one)"
    )
    run = Verification(write_project(tmp_path, {"small.py": model}), device="cpu")
    assert run["small"]["status"] == "passed", run["small"]["reason"]


def test_inputs_are_guessed_for_a_model_that_looks_for_a_gpu(gpus, tmp_path):
    model = edited(
        dense_models.SMALL.partition("def build")[0],
        "import nn\n",
        "import nn\nONE = torch.ones(1, device='cuda' if torch.cuda.is_available() else 'cpu')\n",
        "r(x)",
        "r(x * ONE)",
    )
    run = Verification(write_project(tmp_path, {"small.py": model}), device="cuda")
    assert (run["small"]["status"], run["small"]["source"]) == ("passed", "inferred"), run["small"]["reason"]


def test_a_gpu_is_chosen_by_its_number(gpus, tmp_path):
    write_project(tmp_path, {"small.py": dense_models.SMALL})
    model = Verification(tmp_path, device=f"cuda:{gpus - 1}")["small"]
    assert (model["status"], model["device"]) == ("passed", f"cuda:{gpus - 1}")
    assert fxlint(tmp_path, "verify", "--device", f"cuda:{gpus}").returncode == 2


@needs_torchrec
def test_the_pipeline_runs_on_real_streams(gpus, tmp_path):
    _compare_under_the_pipeline(tmp_path, ranks=1)


@needs_torchrec
def test_the_pipeline_runs_over_nccl(two_gpus, tmp_path):
    """With one rank, TorchRec skips its all-to-all calls."""
    _compare_under_the_pipeline(tmp_path, ranks=2)


@needs_torchrec
@pytest.mark.parametrize("ranks", [1, 2])
def test_managed_collisions_are_sharded(gpus, tmp_path, ranks):
    if gpus < ranks:
        pytest.skip(f"needs {ranks} GPUs")
    write_project(tmp_path, {"shop_data.py": sparse_models.DATA, "remapped.py": sparse_models.REMAPPED})
    model = Verification(tmp_path, "remapped.py", "--world-size", ranks, device="cuda")["remapped"]
    assert model["status"] == "passed", model["reason"]


@needs_torchrec
def test_the_users_own_trainer_is_watched_on_real_streams(gpus, tmp_path):
    ranker = edited(sparse_models.RANKER, "IDS, inputs, tables", "IDS, tables")
    write_project(
        tmp_path, {"shop_data.py": sparse_models.DATA, "ranker.py": ranker, "train.py": sparse_models.TRAINER}
    )
    done = fxlint(tmp_path, "--fix", "--verify", "--device", "cuda", "--steps", 20, "--run", "python train.py")
    assert done.returncode == 0 and "0 of 2 before, 2 of 2 after" in done.stderr, done.stdout + done.stderr


def _compare_under_the_pipeline(tmp_path, ranks):
    versions = {
        "right": (sparse_models.RANKER, sparse_models.FIXED),
        "shared": (sparse_models.RANKER, sparse_models.SHARED),
    }
    shared = {"shop_data.py": sparse_models.DATA}
    run = compare_versions(tmp_path, versions, "--world-size", ranks, shared=shared, device="cuda")
    assert run["right"]["status"] == "passed", run["right"]["reason"]
    assert run["right"]["step_ms"] > 0 and run["right"]["step_ms_before"] > 0
    assert "pipeline" in failed_checks(run["shared"])


@needs_torchrec
def test_a_fix_is_verified_on_inputs_that_are_made_on_the_gpu(gpus, tmp_path):
    data = edited(sparse_models.DATA, "ids(batch_size)),)", "ids(batch_size)).to('cuda'),)")
    write_project(tmp_path, {"shop_data.py": data, "ranker.py": sparse_models.RANKER})
    done = fxlint(tmp_path, "--fix", "--verify", "--device", "cuda")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "0 of 2 before, 2 of 2 after" in done.stderr and "step time" in done.stderr


def test_stages_run_over_nccl(two_gpus, tmp_path):
    files = {f"{name}.py": CASES[name].source() for name in ("plain", "tied")}
    run = Verification(write_project(tmp_path, files), device="cuda")
    assert run["plain"]["status"] == "passed", run["plain"]["reason"]
    assert failed_checks(run["tied"]) == ["schedule"]


def test_stages_that_outnumber_the_gpus_still_run(gpus, tmp_path):
    if gpus > 2:
        pytest.skip("needs at most 2 GPUs")
    run = Verification(write_project(tmp_path, {"skip.py": CASES["skip with one reader"].source()}), device="auto")
    assert run["skip"]["status"] == "passed", run["skip"]["reason"]
