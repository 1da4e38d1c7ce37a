"""What the CUDA path relies on, as far as the CPU and the meta device can show it. `test_gpu.py` has the rest."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest

from fxlint.errors import UsageError
from fxlint.verify.device_choice import chosen_device, visible_from
from fxlint.verify.protocol import Conditions, Job, Project, Recipe
from verify import gpu_summary
from verify.dense_models import SMALL
from verify.sparse_models import DATA, FIXED, REMAPPED
from verify.support import (
    Verification,
    checks,
    compare_versions,
    edited,
    fxlint,
    needs_torch,
    needs_torchrec,
    write_project,
)

if find_spec("torch"):
    import torch

    from fxlint.verify.worker.pickling import for_device
    from fxlint.verify.worker.subject import Subject
    from fxlint.verify.worker.values import Call, keeps_lengths_on_cpu, kept_on_device, moved

    META = torch.device("meta")

_LISTS_A_GPU = """\
import importlib.util

if importlib.util.find_spec("fxlint.verify.worker.startup"):
    from fxlint.verify.worker import startup

    startup.count_gpus = lambda: 1
"""


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("wanted", "ranks", "gpus", "device"),
    [("auto", 1, 0, "cpu"), ("auto", 2, 1, "cpu"), ("auto", 2, 2, "cuda:0"), ("cuda:1", 1, 2, "cuda:1")],
)
def test_the_choice_of_device(wanted, ranks, gpus, device):
    assert chosen_device(wanted, ranks, gpus) == device


def test_too_few_gpus_are_an_error_that_names_the_cpu():
    with pytest.raises(UsageError, match="--device cpu"):
        chosen_device("cuda:1", 2, 2)


def test_the_chosen_gpu_becomes_the_first():
    assert visible_from("cuda:0", 3, {}) == {}
    assert visible_from("cuda:1", 3, {}) == {"CUDA_VISIBLE_DEVICES": "1,2"}
    assert visible_from("cuda:1", 2, {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"}) == {"CUDA_VISIBLE_DEVICES": "GPU-b"}


@needs_torch
def test_auto_falls_back_where_a_listed_gpu_cannot_be_opened(tmp_path):
    write_project(tmp_path, {"small.py": SMALL, "driver/sitecustomize.py": _LISTS_A_GPU})
    hidden = {"PYTHONPATH": str(tmp_path / "driver"), "CUDA_VISIBLE_DEVICES": ""}
    run = Verification(tmp_path, "small.py", device="auto", env=hidden)
    assert (run["small"]["status"], run["small"]["device"]) == ("passed", "cpu")
    assert "the GPU cannot be used" in run.stderr
    assert "--device cpu" in fxlint(tmp_path, "verify", "small.py", "--device", "cuda", env=hidden).stderr


@needs_torch
@pytest.mark.parametrize(
    "setting", ["torch.set_float32_matmul_precision('high')", "torch.backends.fp32_precision = 'tf32'"]
)
def test_strict_settings_undo_the_users(setting):
    assert (
        python(f"""
import torch
from fxlint.verify.worker.devices import make_cuda_deterministic
{setting}
make_cuda_deterministic()
cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
assert torch.get_float32_matmul_precision() == "highest"
assert "tf32" not in (cuda.matmul.fp32_precision, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision)
assert not (cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled() or cuda.cudnn_sdp_enabled())
print(torch.are_deterministic_algorithms_enabled(), torch.utils.deterministic.fill_uninitialized_memory)
""")
        == "True False\n"
    )


@needs_torch
def test_recorded_constructor_arguments_follow_the_device():
    class Scaled(torch.nn.Module):
        def __init__(self, scales, device, name):
            pass

    (scales, device, name), _ = for_device(Scaled, Call(([torch.ones(2)], "cpu", "cpu"), {}), META)
    assert (scales[0].device, device, name) == (META, "meta", "cpu")


@needs_torch
def test_lengths_can_stay_on_the_cpu():
    keeps_lengths_on_cpu.set()
    rows, lengths = moved((torch.ones(2, 3), torch.tensor([3, 2])), META)
    keeps_lengths_on_cpu.clear()
    assert (rows.device.type, lengths.device.type) == ("meta", "cpu")


@needs_torchrec
def test_a_nested_batch_moves_itself_under_the_pipeline():
    from torchrec.streamable import Pipelineable

    from fxlint.verify.worker.adapter import Arguments

    class Batch(Pipelineable):
        def __init__(self, rows, sizes):
            self.rows, self.sizes = rows, sizes

        def to(self, device, non_blocking):
            return Batch(self.rows.to(device), self.sizes)

        def record_stream(self, stream):
            pass

    (held,) = Arguments(Call(([Batch(torch.ones(2), torch.ones(2))],), {})).to(META).args[0]
    assert (held.rows.device.type, held.sizes.device.type) == ("meta", "cpu")


@needs_torch
def test_results_are_kept_without_a_copy_to_the_host():
    assert kept_on_device({"loss": torch.ones(2, device=META)})["loss"].is_meta


def subject_on_meta(folder, source, origin, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    file = write_project(folder, {f"{folder.name}.py": source}).resolve() / f"{folder.name}.py"
    recipe = Recipe(origin, str(file), "Small", f"{file}:build", f"{file}:inputs")
    subject = Subject(Job(recipe, Project(str(file.parent)), replace(Conditions(), device="cpu"), str(folder)))
    subject.device = META
    return subject


@needs_torch
def test_a_factory_is_told_the_device(tmp_path, monkeypatch):
    told = edited(SMALL, "build():\n    return Small()", "build(device):\n    return nn.ReLU(device.type == 'meta')")
    assert subject_on_meta(tmp_path, told, "factory", monkeypatch).build().inplace


@needs_torch
def test_inputs_are_guessed_on_the_cpu(tmp_path, monkeypatch):
    picky = edited(
        SMALL, "        return self.layer", "        assert x.is_cpu and len(x) > 1\n        return self.layer"
    )
    subject = subject_on_meta(tmp_path, picky, "inferred", monkeypatch)
    guess = Subject(subject.job).working_guess()
    subject.job = replace(subject.job, conditions=replace(subject.job.conditions, guess=guess))
    assert [len(call.args[0]) for call in subject.calls()] == [4, 7, 16]


@needs_torch
def test_a_result_in_float32_gets_the_tolerance_of_its_autocast(tmp_path):
    def casting(product):
        forward = f"        with torch.autocast('cpu', torch.bfloat16):\n            x = self.layer({product})\n"
        return edited(SMALL, "        return self.layer(x)", forward + "        return x.float()")

    plain = (edited(SMALL, "r(x)", "r(x * 3)"), edited(SMALL, "r(x)", "r(x * 3.01)"))
    reordered = edited(casting("x"), "self.layer(x)", "self.layer(x * 3) / 3 + self.layer.bias.bfloat16() * 2 / 3")
    versions = {"reordered": (casting("x"), reordered), "wrong": (casting("x"), casting("x * 2")), "plain": plain}
    run = compare_versions(tmp_path, versions)
    assert [run[name]["status"] for name in versions] == ["passed", "failed", "failed"], run["reordered"]["reason"]
    assert checks(run["reordered"])["outputs"]["max_abs_diff"] > 1e-4


@needs_torch
def test_a_default_device_of_the_users_does_not_drop_gradients():
    from fxlint.verify.worker.observe import weighted_sum

    output = torch.ones(2, requires_grad=True)
    with META:
        assert weighted_sum({"output": output}).is_cpu


@needs_torch
def test_jobs_can_import_everything_for_themselves(tmp_path):
    model = SMALL + "import os\nassert __import__('pkg').PID == os.getpid()\n"
    files = {"pkg/__init__.py": "import os\nPID = os.getpid()\n", "pkg/small.py": model}
    assert Verification(write_project(tmp_path, files, "share-imports = false"))["small"]["status"] == "passed"


@needs_torchrec
def test_managed_collisions_on_two_ranks_are_compared_with_the_sharded_model(tmp_path):
    on_the_cpu_too = """
from torchrec.distributed import mc_embeddingbag
sharder = mc_embeddingbag.ManagedCollisionEmbeddingBagCollectionSharder
sharder.sharding_types, sharder.compute_kernels = lambda *_, **__: ["row_wise"], lambda *_, **__: ["fused"]
"""
    write_project(tmp_path, {"shop_data.py": DATA, "remapped.py": REMAPPED + on_the_cpu_too})
    model = Verification(tmp_path, "remapped.py", "--world-size", 2)["remapped"]
    assert model["status"] == "passed", model["reason"]
    assert "unpipelined outputs on 2 ranks" in checks(model)["pipeline"]["detail"]


@needs_torch
def test_backward_runs_where_its_lines_are_seen():
    from fxlint.verify.worker.observe import Case, Depth, observe

    model, threaded = torch.nn.Linear(2, 2), []
    model.weight.register_hook(lambda _: threaded.append(torch.autograd.is_multithreading_enabled()))
    observe(model, model, Call((torch.ones(1, 2),), {}), Case(True, 0), Depth.INPUTS, torch.device("cpu"))
    assert threaded == [False]


@needs_torch
def test_a_mode_without_a_backward_pass_leaves_the_other_its_gradients(tmp_path):
    changes_its_own_output = "        x = self.layer(x).exp()\n        return x if self.training else x.add_(1)"
    model = edited(SMALL, "        return self.layer(x).squeeze(1)", changes_its_own_output)
    run = compare_versions(tmp_path, {"same": (model, model), "cut": (model, edited(model, "r(x)", "r(x.detach())"))})
    assert checks(run["cut"])["gradients"]["status"] == "failed"
    assert "in train mode only" in checks(run["same"])["gradients"]["detail"]


@needs_torchrec
def test_steps_are_timed_on_large_batches_without_reseeding(tmp_path):
    watched = (
        edited(FIXED, "        logits =", "        SIZES.append(batch.dense.size(0))\n        logits =")
        + "SIZES = []\n"
    )
    write_project(tmp_path, {"shop_data.py": DATA, "fixed.py": watched})
    printed = python(
        """
import os, sys, torch
from fxlint.verify.protocol import *
from fxlint.verify.worker import eager, timing
file = os.path.realpath("fixed.py")
recipe, here = Recipe("factory", file, "", f"{file}:build", f"{file}:inputs"), os.path.dirname(file)
job = Job(recipe, Project(here), Conditions(device="cpu"), here, rendezvous=f"{here}/store")
eager.run_original(job, Outcome())
sizes = sys.modules["fixed"].SIZES
for time in (timing.time_eager, timing.time_pipeline):
    seeds, manual_seed, outcome = [], torch.manual_seed, Outcome()
    torch.manual_seed = lambda seed: seeds.append(seed) or manual_seed(seed)
    time(job, outcome)
    print(outcome.step_time.milliseconds > 0, outcome.step_time.batch_size, sizes[-1], len(seeds) < timing.STEPS)
    torch.manual_seed = manual_seed
""",
        cwd=tmp_path,
    )
    assert printed.splitlines() == ["True 256 256 True"] * 2


@needs_torchrec
def test_a_pipeline_that_is_stale_on_purpose_is_compared_in_its_first_step(tmp_path):
    own = """\
        from torchrec.distributed import TrainPipelineSparseDist

        class Stale(TrainPipelineSparseDist):
            def __init__(self, *args, start_batch=900, **options):
                assert start_batch == 0
                super().__init__(*args, **options)
        """
    write_project(tmp_path, {"shop_data.py": DATA, "fixed.py": FIXED, "own.py": own}, 'pipeline = "own:Stale"')
    (training,) = (each for each in Verification(tmp_path, "fixed.py")["fixed"]["checks"] if each["name"] == "training")
    assert training["status"] == "passed" and "stale by design" in training["detail"]


@needs_torch
def test_the_gpu_script_does_not_pass_without_one(tmp_path, pytestconfig):
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "PYTHON": sys.executable}
    done = subprocess.run([pytestconfig.rootpath / "scripts/gpu"], cwd=tmp_path, env=hidden, capture_output=True)
    report = (tmp_path / "gpu-report.md").read_text()
    assert done.returncode == 2 and f"torch {torch.__version__}" in report and "finds no GPU" in report


@pytest.mark.parametrize(
    ("outcome", "words"),
    [("", "shown"), ('<skipped message="needs 2 GPUs"/>', "NOT SHOWN: needs 2 GPUs"), ("<failure/>", "FAILED")],
)
def test_the_gpu_report_claims_only_what_was_used(tmp_path, outcome, words):
    results = tmp_path / "results.xml"
    results.write_text(f'<testsuite><testcase name="test_the_pipeline_runs_over_nccl">{outcome}</testcase></testsuite>')
    lines = gpu_summary.lines(results)
    assert f"NCCL under the train pipeline: {words}" in lines
    assert "The train pipeline on real streams: NOT SHOWN: its test did not run" in lines


_TIMES_ON_THE_CPU = """
import copy, sys
from fxlint.cli import main
from fxlint.verify.model_run import ModelRun

choose = ModelRun._timing_job

def as_on_a_gpu(run, fit):
    run = copy.copy(run)
    run._device = "cuda:0"
    return choose(run, fit)

ModelRun._timing_job = as_on_a_gpu
sys.argv[1:] = "verify --device cpu --world-size 2 --output-format json --against ../before".split()
main()
"""


@needs_torchrec
def test_timing_decides_no_verdict(tmp_path):
    on_large_batches = "        if torch.is_tensor(x) and len(x) > 99:\n            {}\n        return self.layer"
    files = {
        "shop_data.py": DATA,
        "fixed.py": FIXED,
        "refuses.py": edited(SMALL, "        return self.layer", on_large_batches.format("raise MemoryError")),
        "dies.py": edited(SMALL, "        return self.layer", on_large_batches.format("__import__('os').abort()")),
    }
    write_project(tmp_path / "before", files)
    models = json.loads(python(_TIMES_ON_THE_CPU, cwd=write_project(tmp_path / "after", files)))
    seen = {Path(m["filename"]).stem: (m["status"], m["step_batch_size"], bool(m["step_ms_before"])) for m in models}
    assert seen == {"fixed": ("passed", 256, True), "refuses": ("passed", 4, True), "dies": ("passed", None, False)}
