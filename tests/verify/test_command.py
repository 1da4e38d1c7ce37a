"""`fxlint verify`: where models come from, what is skipped, and what happens to workers that go wrong."""

import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest

from verify.dense_models import SMALL, TOWER
from verify.support import (
    Verification,
    checks,
    contents,
    edited,
    failed_checks,
    fxlint,
    is_running,
    needs_torch,
    write_project,
)

pytestmark = needs_torch

_FORWARD = "        return self.layer(x)"
_NO_FACTORIES = SMALL[: SMALL.index("def build")]

INFERRED = """\
import torch
from torch import nn


class Cell(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(width, width, 1)

    def forward(self, x):
        return self.conv(x)


class Pictures(nn.Module):
    def __init__(self, channels=3):
        super().__init__()
        self.cell = Cell(channels)

    def forward(self, x):
        return self.cell(x).mean((2, 3))


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(11, 4)
        self.out = nn.LazyLinear(2)

    def forward(self, tokens: torch.Tensor):
        return self.out(self.embed(tokens)).sum(1)


class NeedsWidth(nn.Module):
    def __init__(self, width):
        super().__init__()

    def forward(self, x):
        return x


class Pool:
    pass


class NotAModule(Pool):
    def forward(self, x):
        return x
"""


def doing(statement):
    return edited(
        SMALL,
        "import torch\n",
        "import os, subprocess, time\nimport torch\n",
        _FORWARD,
        f"        {statement}\n{_FORWARD}",
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    files = {
        "good.py": TOWER,
        "untraceable.py": edited(TOWER, "x.size(0)", "len(x)"),
        "bad_wrap.py": edited(SMALL, "import nn\n", "import nn\ntorch.fx.wrap('missing')\n"),
        "noisy.py": doing("x = x + os.urandom(1)[0]"),
        "all_nan.py": doing("x = x * float('nan')"),
        "mixes_rows.py": doing("x = x - x.mean(0)"),
        "talks.py": doing("print('[red]noise')"),
        "escapes.py": edited(SMALL, "return Small()", "raise ValueError('[bold]\\x1b[2J')"),
        "exits.py": "import sys\nsys.exit(3)\n" + SMALL,
        "unparsable.py": "def build(:\n",
        "inferred.py": INFERRED,
        "src/shop/__init__.py": "",
        "src/shop/parts.py": _NO_FACTORIES,
        "src/shop/net.py": "from .parts import Small\n\nclass Net(Small):\n    pass\n",
        "tests/factories.py": "import torch\nfrom shop.net import Net\nmake = Net\n"
        "def batch(size):\n    return {'x': torch.ones(size, 4)}\n",
    }
    config = 'models = [{build = "tests.factories:make", inputs = "tests/factories.py:batch", name = "net"}]'
    return write_project(tmp_path_factory.mktemp("project"), files, config)


@pytest.fixture(scope="module")
def alone(project):
    before = contents(project)
    run = Verification(project, "--stages", 2)
    assert contents(project) == before
    return run


def test_alone_it_confirms_that_a_model_traces(alone, project):
    assert (alone["good"]["status"], alone["good"]["filename"]) == ("passed", str(project / "good.py"))
    assert alone["talks"]["static"] == {"agrees": True, "findings": [], "lookups": {}}
    assert alone["untraceable"]["static"]["agrees"]
    assert [finding["code"][:3] for finding in alone["untraceable"]["static"]["findings"]] == ["FX1", "FX2"]
    assert failed_checks(alone["untraceable"]) == ["trace"]
    assert alone.exit_code == 1
    assert "Verifying on cpu" in alone.stderr and "good.py: Tower passed" in alone.stderr


def test_a_bad_wrap_fails_only_its_own_model(alone):
    assert failed_checks(alone["bad_wrap"]) == ["trace"]
    assert alone["talks"]["status"] == "passed"


def test_a_nondeterministic_model_is_called_that(alone):
    assert alone["noisy"]["status"] == "skipped"
    assert "nondeterministic" in alone["noisy"]["reason"]


def test_outputs_that_are_all_nan_verify_nothing(alone):
    assert alone["all_nan"]["status"] == "skipped"


def test_stages_are_compared_only_where_rows_are_independent(alone):
    assert checks(alone["good"])["stages"]["status"] == "passed"
    assert checks(alone["mixes_rows"])["stages"]["detail"] == "the model does not treat rows independently"


def test_a_file_that_cannot_be_loaded_fails(alone):
    assert alone["exits"]["reason"] == "run: SystemExit: 3"
    assert failed_checks(alone["unparsable"]) == ["parse"]


def test_configured_factories_stand_for_the_classes_that_they_build(alone):
    assert alone["factories"]["status"] == "passed"
    assert not [model for model in alone.models if "shop" in model["filename"]]


def test_simple_models_are_inferred_and_others_say_what_to_add(alone):
    inferred = {model["model"]: model["status"] for model in alone.models if model["source"] == "inferred"}
    assert inferred == {"Pictures": "passed", "Words": "passed", "NeedsWidth": "skipped", "unparsable": "failed"}
    assert "needs `width`" in alone["NeedsWidth"]["reason"]
    assert "fxlint record" in alone["NeedsWidth"]["reason"]


def test_text_shows_control_characters_and_markup_as_text(project):
    done = fxlint(project, "verify", "escapes.py", "talks.py", "--device", "cpu")
    assert "ValueError: [bold]\\x1b[2J" in done.stdout
    assert "noise" not in done.stdout + done.stderr
    assert done.stdout.endswith("1 passed, 1 failed, 0 skipped.\n")


def test_exit_codes_count_skips(project):
    assert Verification(project, "inferred.py").exit_code == 0
    assert Verification(project, "inferred.py", "--require-verified").exit_code == 1
    assert Verification(project, "noisy.py").exit_code == 1


def test_workers_that_go_wrong_are_ended_and_the_others_go_on(tmp_path):
    child = tmp_path / "child"
    files = {
        "hangs.py": doing(
            f"open({str(child)!r}, 'w').write(str(subprocess.Popen(['sleep', '600']).pid)); time.sleep(600)"
        ),
        "crashes.py": doing("os.abort()"),
        "killed.py": doing("os.kill(os.getpid(), 9)"),
        "too_large.py": doing("torch.empty(1 << 56)"),
        "works.py": SMALL,
    }
    run = Verification(write_project(tmp_path, files), "--timeout", 6)
    assert run["hangs"]["reason"] == "timeout: the worker for `run` was ended after 6 s"
    assert "time.sleep" in files["hangs.py"].splitlines()[checks(run["hangs"])["timeout"]["location"]["row"] - 1]
    assert not is_running(child.read_text())
    assert "crashed with signal 6" in run["crashes"]["reason"]
    assert "out of memory" in run["killed"]["reason"]
    assert failed_checks(run["too_large"]) == ["memory"]
    assert run["works"]["status"] == "passed"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_ended_run_leaves_no_worker_and_no_folder(tmp_path, ending):
    worker, scratch = tmp_path / "worker", tmp_path / "scratch"
    scratch.mkdir()
    hangs = doing(f"open({str(worker)!r}, 'w').write(str(os.getpid())); time.sleep(600)")
    with subprocess.Popen(
        [sys.executable, "-m", "fxlint", "verify", "--device", "cpu"],
        cwd=write_project(tmp_path / "project", {"hangs.py": hangs}),
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (worker.exists() and worker.read_text()):
            time.sleep(0.1)
        process.send_signal(ending)
    assert process.returncode == 130
    assert not is_running(worker.read_text())
    assert list(scratch.glob("fxlint-*")) == []


def test_a_killed_parent_is_replaced_and_its_job_is_run_again(tmp_path):
    marker = repr(str(tmp_path / "done"))
    once = f"os.path.exists({marker}) or (os.mkdir({marker}), os.kill(os.getppid(), 9))"
    files = {"a.py": doing(once), "b.py": SMALL}
    run = Verification(write_project(tmp_path, files), "--workers", 1)
    assert (tmp_path / "done").exists()
    assert [model["status"] for model in run.models] == ["passed", "passed"]


def test_the_users_interpreter_need_not_have_fxlint(tmp_path):
    environment = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    source = SMALL + f"\nimport sys\nassert sys.prefix == {str(environment)!r}\n"
    project = write_project(tmp_path / "project", {"small.py": source})
    without_torch = fxlint(project, "verify", "--python", environment, env={"PYTHONPATH": ""})
    assert without_torch.returncode == 2
    assert "No module named 'torch'" in without_torch.stderr

    (packages,) = environment.glob("lib/python*/site-packages")
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.suffix != ".pth" and not any(name in entry.name for name in ("fxlint", "click", "libcst", "rich")):
            os.symlink(entry, packages / entry.name)
    assert Verification(project, "--python", environment / "bin" / "python")["small"]["status"] == "passed"


def test_cuda_without_a_gpu_is_an_error_and_auto_says_what_it_took(tmp_path):
    write_project(tmp_path, {"small.py": SMALL})
    no_gpu = {"CUDA_VISIBLE_DEVICES": ""}
    done = fxlint(tmp_path, "verify", "--device", "cuda", env=no_gpu)
    assert (done.returncode, done.stdout) == (2, "")
    assert "needs a GPU" in done.stderr
    assert "Verifying on cpu (no GPU was found)" in fxlint(tmp_path, "verify", env=no_gpu).stderr


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ("world_size = 2", [], "unknown key `world_size`. Did you mean `world-size`?"),
        ("rtol = -1", [], "`rtol` must be a number from 0 up"),
        ("batch-sizes = []", [], "`batch-sizes` must be a list"),
        ('models = [{build = "a:b"}]', [], "model 1 lacks `inputs`"),
        ('models = [{build = "a.b", inputs = "a:c"}]', [], "`build` must be of the form"),
        ('models = [{build = "a.py:b", inputs = "a.py:c"}]', [], "`a.py:b` does not exist"),
        ("", ["--device", "gpu"], "`--device` must be"),
        ("", ["--stages", "1"], "`--stages` must be a whole number from 2 up"),
        ("", ["--against", "nowhere"], "neither a folder nor a git revision"),
        ("", ["missing.py"], "missing.py"),
    ],
)
def test_a_mistake_in_use_is_named(tmp_path, config, arguments, message):
    done = fxlint(write_project(tmp_path, {}, config), "verify", *arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_fxlint_itself_never_imports_torch():
    code = "import sys, fxlint.verify.gate, fxlint.verify.command, fxlint.verify.record; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
