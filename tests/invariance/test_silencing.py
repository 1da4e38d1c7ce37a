"""Silencing one finding hides no other, and a baseline written for one file loses nothing."""

import pytest
from cli.project import Project

from invariance.markdown import CASES
from invariance.projects import write

TWO_STOPS = CASES["two_stops_under_one_setting"][0].files


def test_a_suppression_hides_only_its_own_stop(root):
    text = TWO_STOPS["gate.py"].replace("if x.max() > 1:", "if x.max() > 1:  # noqa: FX201")
    assert Project(write(root, TWO_STOPS | {"gate.py": text})).found() == ["gate.py:FX205"]


@pytest.mark.parametrize("flags", [["--ignore", "FX201"], ["--per-file-ignores", "gate.py:FX201"]])
def test_an_ignored_rule_hides_only_its_own_stop(root, flags):
    assert Project(write(root, TWO_STOPS)).found(*flags) == ["gate.py:FX205"]


def test_a_baseline_hides_only_the_stop_that_it_accepted(root):
    project = Project(write(root, TWO_STOPS | {"gate.py": TWO_STOPS["gate.py"].replace("len(x)", "2")}))
    assert project.run("--write-baseline").code == 0
    write(root, TWO_STOPS)
    assert project.found() == ["gate.py:FX205"]


def test_a_baseline_for_one_file_keeps_what_only_other_files_reach(root):
    project = Project(write(root, CASES["a_helper_behind_a_package"][0].files))
    assert project.run("--write-baseline").code == 0
    whole = project.read("fxlint-baseline.jsonl")
    assert "FX205" in whole

    assert project.run("--write-baseline", "shop/ops/scaling.py").code == 0

    assert project.read("fxlint-baseline.jsonl") == whole
    assert project.found() == []
