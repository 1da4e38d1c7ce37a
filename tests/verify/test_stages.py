"""Verification of models that torch.distributed.pipelining cuts, on real ranks."""

import sys

import pytest
from stages.cases import CASES

from verify.support import Verification, checks, edited, failed_checks, fxlint, needs_torch, write_project

pytestmark = needs_torch

FAILURES = {
    "tied": ("schedule", "`a.weight`"),
    "inputs out of order": ("schedule", "differs"),
    "mask read late": ("schedule", "`mask`"),
    "never called": ("split", "`c`"),
    "mean of rows": ("rows", "differs"),
}


def stem(name):
    return name.replace(" ", "_")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    files = {f"{stem(name)}.py": CASES[name].source() for name in ("plain", *FAILURES)}
    return Verification(write_project(tmp_path_factory.mktemp("stages"), files))


def test_a_sound_cut_passes(run):
    assert run["plain"]["status"] == "passed" and "GPipe on 2 ranks" in checks(run["plain"])["schedule"]["detail"]


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_names_the_value_and_the_checker_agrees(run, name):
    model, (check, words) = run[stem(name)], FAILURES[name]
    assert check in failed_checks(model) and words in checks(model)[check]["detail"], model["checks"]
    assert model["static"]["agrees"] and "submod_" not in checks(model)[check]["detail"]


def test_a_declared_target_is_cut_under_another_schedule(tmp_path):
    source = CASES["skip with one reader"].source().partition("def split")[0]
    target = """
        schedule = "1F1B"
        [[tool.fxlint.targets]]
        root = "net:Model"
        split-spec = { b = "BEGINNING", c = "BEGINNING" }
        """
    model = Verification(write_project(tmp_path, {"net.py": source}, target))["net"]
    assert model["status"] == "passed" and "1F1B on 3 ranks" in checks(model)["schedule"]["detail"]


def test_a_split_that_is_computed_at_run_time_is_recorded(tmp_path):
    source = CASES["tied"].source().partition("def build")[0]
    script = """\
        import torch
        from net import Model
        from torch.distributed.pipelining import SplitPoint, pipeline

        if __name__ == "__main__":
            pipeline(Model(), (torch.randn(4, 8),), split_spec={chr(98): SplitPoint.BEGINNING})
        """
    write_project(tmp_path, {"net.py": source, "train.py": script})
    assert "could not be read" in fxlint(tmp_path, "--no-cache").stdout
    assert fxlint(tmp_path, "record", "--", sys.executable, "train.py").returncode == 0
    model = Verification(tmp_path, "net.py")["net"]
    assert (model["source"], failed_checks(model)) == ("recorded", ["schedule"])


def test_a_fix_is_written_once_the_ranks_pass(tmp_path):
    source = CASES["mask read late"].source()
    write_project(tmp_path, {"net.py": source})
    done = fxlint(tmp_path, "--fix", "--unsafe-fixes", "--verify", "--device", "cpu")
    assert done.returncode == 0, done.stderr
    step = "        h = self.b(self.a(x))\n"
    assert (tmp_path / "net.py").read_text() == edited(
        source, step, f"        x = x.view_as(x)\n        mask = mask.clone()\n{step}"
    )
