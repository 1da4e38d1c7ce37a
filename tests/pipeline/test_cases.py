"""Each case is checked, fixed, and put before the real train pipeline."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from differential.grammar import Model, write_models
from differential.rulings import Referee

from pipeline.cases import CASES

MODELS = {name: Model(0, name, {f"{name}.py": case.source}, [], "Model", "Model") for name, case in CASES.items()}
FLAGS = {"original": [], "safe": ["--fix"], "unsafe": ["--fix", "--unsafe-fixes"]}


def fxlint(folder, flags):
    command = [sys.executable, "-m", "fxlint", "--no-cache", "--output-format", "json", *flags]
    findings = {name: [] for name in CASES}
    for finding in json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout):
        findings[Path(finding["filename"]).stem].append(finding)
    return findings


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each set of flags, the folder and the findings that remain in it."""
    done = {}
    for mode, flags in FLAGS.items():
        folder = tmp_path_factory.mktemp(mode)
        write_models(MODELS.values(), folder)
        (folder / "pyproject.toml").write_text("[tool.fxlint]\n")
        done[mode] = folder, fxlint(folder, flags)
    return done


@pytest.fixture(scope="module")
def referee(tmp_path_factory):
    if find_spec("torchrec") is None:
        pytest.skip("TorchRec is not installed")
    with Referee(tmp_path_factory.mktemp("rulings")) as started:
        yield started


@pytest.mark.parametrize("name", CASES)
def test_findings_and_fixes(runs, name):
    case, findings = CASES[name], runs["original"][1][name]
    sources = {mode: (folder / f"{name}.py").read_text() for mode, (folder, _) in runs.items()}
    declined = " ".join(finding["declined"] or "" for finding in findings)

    assert sorted(finding["code"] for finding in findings) == case.codes.split()
    assert (sources["safe"] != case.source) == (case.fix == "safe"), (declined, findings)
    assert (sources["unsafe"] != case.source) == (case.fix is not None), declined
    if case.fix:
        assert runs[case.fix][1][name] == []
    for phrase in case.mentions:
        assert phrase in (sources[case.fix] if case.fix else declined)


@pytest.mark.parametrize("name", CASES)
def test_the_real_pipeline_agrees(runs, referee, name):
    case, model = CASES[name], MODELS[name]
    before = referee.judge(runs["original"][0], model)

    assert before.verdict != "does not run", before.detail
    assert (before.verdict == "ok") == (not case.codes), before
    if case.fix:
        after = referee.judge(runs[case.fix][0], model)
        assert after.verdict == "ok", after
        assert after.eager_changes(before) == []
