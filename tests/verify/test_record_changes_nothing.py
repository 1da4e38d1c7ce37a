"""A command does the same under `fxlint record` as alone, and what is kept stays with the user."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from verify.support import Verification, fxlint, needs_torch, write_project

pytestmark = needs_torch

HERE = Path(__file__).parent
TRAIN = """\
import torch


class Net(torch.nn.Module):
    def __init__(self, settings):
        super().__init__()

    def forward(self, x):
        return x + 1


if __name__ == "__main__":
    Net({"password": "marker"})(torch.ones(2))
"""


def staged(folder):
    for command in ("init", "add -A", "ls-files"):
        done = subprocess.run(["git", *command.split()], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.split()


def record(folder):
    umask = os.umask(0)
    try:
        assert fxlint(folder, "record", sys.executable, "train.py").returncode == 0
    finally:
        os.umask(umask)


def test_tracers_and_compilers_give_what_they_give_alone(tmp_path):
    write_project(tmp_path, {"tools.py": (HERE / "tools_of_torch.py").read_text()})
    alone = subprocess.run([sys.executable, "tools.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    recorded = fxlint(tmp_path, "record", sys.executable, "tools.py")
    assert recorded.returncode == 0 and "was not recorded" not in recorded.stderr
    assert recorded.stdout.splitlines() == alone.stdout.splitlines()
    assert "jit.trace" in alone.stdout and "raises" not in alone.stdout


def test_a_compiled_model_is_recorded(tmp_path):
    compiled = TRAIN.replace('Net({"password": "marker"})', 'torch.compile(Net({}), backend="eager")')
    record(write_project(tmp_path, {"train.py": compiled}))
    assert [(each["source"], each["status"]) for each in Verification(tmp_path).models] == [("recorded", "passed")]


def test_recordings_are_private_and_not_staged_also_those_stored_before(tmp_path):
    folder = write_project(tmp_path, {"train.py": TRAIN}) / ".fxlint/recordings"
    shutil.copytree(HERE / "recorded/v1", folder, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    shutil.copy(HERE / "recorded/v1/basket.py", tmp_path)
    record(tmp_path)
    assert staged(tmp_path) == ["basket.py", "pyproject.toml", "train.py"]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {each["model"]: each["status"] for each in Verification(tmp_path).models} == dict.fromkeys(
        ["Net", "Pricer"], "passed"
    )


@pytest.mark.parametrize("own", [{}, {"data/.gitignore": "*.log"}])
def test_the_users_other_files_in_that_folder_stay_as_they_are(tmp_path, own):
    write_project(tmp_path, {"train.py": TRAIN, "data/rows.zip": "", **own}, 'recordings = "data"')
    modes = [(tmp_path / name).stat().st_mode for name in ("data", "data/rows.zip")]
    record(tmp_path)
    assert staged(tmp_path) == [*own, "data/rows.zip", "pyproject.toml", "train.py"]
    assert [(tmp_path / name).stat().st_mode for name in ("data", "data/rows.zip")] == modes
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("data/Net-*")] == [0o600]


def test_a_recording_that_the_user_chose_to_share_stays_shared(tmp_path):
    record(write_project(tmp_path, {"train.py": TRAIN}))
    with open(tmp_path / ".fxlint/recordings/.gitignore", "a") as rules:
        rules.write("!Net-*.zip\n")
    record(tmp_path)
    assert [name for name in staged(tmp_path) if name.startswith(".fxlint/recordings/Net-")]
