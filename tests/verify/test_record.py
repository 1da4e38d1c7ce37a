"""`fxlint record`, and the replay of what it keeps."""

import json
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from fxlint.verify.recordings import FORMAT_VERSION, MAX_RECORDING_BYTES, RecordingError, read_manifest, read_pickles
from verify.sparse_models import DATA, FIXED, RANKER
from verify.support import Verification, checks, edited, fxlint, needs_torch, needs_torchrec, write_project

SAMPLES = Path(__file__).parent / "recorded"
BASKET = (SAMPLES / "v1" / "basket.py").read_text()

LIBRARY = """\
from torch import nn


class Wide(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(width, 2)

    def forward(self, x):
        return self.layer(x.view(x.size(0), -1, self.layer.in_features)).mean(1)


class Custom(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.activation = activation

    def forward(self, x):
        return self.activation(x)
"""

TESTS = """\
import copy
import inspect
import pickle

import pytest
import torch
from nets.library import Custom, Wide


def test_large_batch():
    Wide(1024)(torch.randn(2048, 1024))


@pytest.mark.parametrize("width", range(2, 9))
def test_wide(width):
    model = Wide(width)
    with pytest.raises(RuntimeError):
        model(torch.ones(4, width + 1))
    torch.fx.symbolic_trace(torch.nn.Sequential(model))
    assert pickle.loads(pickle.dumps(copy.deepcopy(model))).layer.in_features == width
    assert list(inspect.signature(Wide).parameters) == ["width"]
    assert model(torch.randn(4, width)).shape == (4, 2)


def test_custom():
    Custom(lambda x: x)(torch.ones(2))
"""


def recordings(folder):
    return sorted((folder / ".fxlint" / "recordings").glob("*.zip"))


def changed_copy(folder, copy, file, *replacements):
    shutil.copytree(folder, copy)
    (copy / file).write_text(edited((folder / file).read_text(), *replacements))
    return copy


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    files = {"nets/__init__.py": "", "nets/library.py": LIBRARY, "tests/test_nets.py": TESTS, "basket.py": BASKET}
    folder = write_project(tmp_path_factory.mktemp("recorded"), files)
    tests = fxlint(folder, "record", "--", sys.executable, "-m", "pytest", "-q", "tests")
    script = fxlint(folder, "record", sys.executable, "basket.py")
    assert (tests.returncode, script.returncode) == (0, 0), tests.stdout + script.stderr
    return folder, tests


@needs_torch
def test_the_command_runs_as_usual_and_what_is_kept_is_bounded(recorded):
    folder, tests = recorded
    assert "9 passed" in tests.stdout
    names = [read_manifest(path).name for path in recordings(folder)]
    assert names == ["Custom", "Pricer", "Scale", *["Wide"] * 4]
    assert [len(read_pickles(path)[1]) for path in recordings(folder)] == [0, 3, 3, 1, 1, 1, 1]
    assert max(path.stat().st_size for path in recordings(folder)) < 1 << 20


@needs_torch
def test_recordings_replay_against_changed_code(recorded, tmp_path):
    folder, tests = recorded
    after = changed_copy(folder, tmp_path / "after", "nets/library.py", "x.size(0)", "4")
    # A module that is a constructor argument has to go through its new `__init__`.
    moved = ("        self.register_buffer", "        self.post = nn.Identity()\n        self.register_buffer")
    (after / "basket.py").write_text(edited(BASKET, *moved, "return x *", "return self.post(x) *"))
    run = Verification(after, "--against", folder)
    assert [(model["model"], model["source"], model["status"]) for model in run.models] == [
        ("Pricer", "recorded", "passed"),
        ("Custom", "recorded", "skipped"),
        *[("Wide", "recorded", "failed")] * 4,
    ]
    assert "not defined at the top level" in run["Custom"]["reason"]
    assert "Custom cannot be replayed" in tests.stderr


@needs_torch
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_sample_of_each_format_version_replays(tmp_path, version):
    folder = shutil.copytree(SAMPLES / f"v{version}", tmp_path / "sample")
    (model,) = Verification(write_project(folder, {}, 'recordings = "."')).models
    assert (model["model"], model["source"], model["status"]) == ("Pricer", "recorded", "passed")


@needs_torchrec
def test_a_training_script_with_jagged_batches_is_recorded(tmp_path):
    script = "from ranker import Ranker\nfrom shop_data import inputs\nRanker()(*inputs(6))\n"
    without_factories = ("def build():\n    return Ranker()\n", "")
    files = {"shop_data.py": edited(DATA, '"meta"', '"cpu"'), "train.py": script}
    before = write_project(tmp_path / "before", {**files, "ranker.py": edited(RANKER, *without_factories)})
    assert fxlint(before, "record", "--", sys.executable, "train.py").returncode == 0
    after = shutil.copytree(before, tmp_path / "after")
    (after / "ranker.py").write_text(edited(FIXED, *without_factories))
    model = Verification(after, "--against", before)["ranker"]
    assert (model["source"], model["status"]) == ("recorded", "passed")
    assert checks(model)["lookups"]["detail"] == "pipelined: 0 of 2 before, 2 of 2 after"
    assert checks(model)["outputs"]["detail"].startswith("6 calls")


@needs_torch
def test_a_new_run_replaces_the_recordings_of_its_classes_within_the_size_limit(tmp_path):
    script = (
        LIBRARY + "import sys, torch\nfor width in sys.argv[1:]:\n    Wide(int(width))(torch.randn(200, int(width)))\n"
    )
    write_project(tmp_path, {"run.py": script})
    fxlint(tmp_path, "record", sys.executable, "run.py", 2, 3)
    old = recordings(tmp_path)
    done = fxlint(tmp_path, "record", "--max-size", 1, sys.executable, "run.py", 1000, 1001)
    assert (len(old), len(recordings(tmp_path))) == (2, 1)
    assert recordings(tmp_path)[0] not in old
    assert "left out 1 recording to stay within 1 MiB" in done.stderr


def test_the_commands_exit_code_and_own_sitecustomize_are_kept(tmp_path):
    write_project(tmp_path, {"site/sitecustomize.py": "print('customized')"})
    done = fxlint(tmp_path, "record", sys.executable, "-c", "raise SystemExit(7)", env={"PYTHONPATH": "site"})
    assert (done.returncode, done.stdout) == (7, "customized\n" * 2)


def test_recording_nothing_is_not_a_success(tmp_path):
    done = fxlint(write_project(tmp_path, {}), "record", sys.executable, "-c", "")
    assert done.returncode == 1 and "nothing was recorded" in done.stderr
    done = fxlint(tmp_path, "record", "./missing")
    assert done.returncode == 2 and "`./missing` cannot be run" in done.stderr


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"manifest.json": json.dumps({"version": 99})}, "format version 99"),
        ({"manifest.json": "[]"}, "no valid manifest"),
        ({"other": ""}, "no valid manifest"),
        ({"manifest.json": " " * 2 * MAX_RECORDING_BYTES}, "larger than a recording can be"),
        (None, "cannot be read"),
    ],
    ids=["newer", "not an object", "no manifest", "too large", "not an archive"],
)
def test_a_bad_recording_is_named(tmp_path, members, message):
    path = tmp_path / "bad.zip"
    path.write_text("text")
    if members:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in members.items():
                archive.writestr(name, text)
    with pytest.raises(RecordingError, match=message):
        read_manifest(path)


@needs_torch
def test_sigterm_ends_the_command_and_keeps_what_it_showed(tmp_path):
    script = "import os, time, torch\nfrom library import Wide\nWide(4)(torch.ones(2, 4))\n"
    write_project(
        tmp_path, {"library.py": LIBRARY, "train.py": script + "print(os.getpid(), flush=True)\ntime.sleep(300)\n"}
    )
    command = [sys.executable, "-m", "fxlint", "record", "--", sys.executable, "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        trainer = int(process.stdout.readline())
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(trainer, 0)
    assert [read_manifest(path).name for path in tmp_path.glob(".fxlint/recordings/*.zip")] == ["Wide"]
