import re

import pytest

import fxlint
from cli.models import CHILD_LOOP, DEFECT, WRAPPED, row_of
from cli.project import REPOSITORY

MANUAL = (REPOSITORY / "docs/api.md").read_text()
EXAMPLES = [code for _, code in re.findall(r"^(`{3,})python\n(.*?)^\1$", MANUAL, re.M | re.S)]
API_EXAMPLE, VISITING_EXAMPLE, PACK_EXAMPLE = EXAMPLES
RULE = "from fxlint.rule import Rule\n\nclass Mine(Rule):\n    code = {!r}\n    name = 'mine'\n"


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.env["FXLINT_TRUST_PACKS"] = "1"


def test_source_is_checked_and_fixed_without_touching_the_disk(project, fixed_model):
    (finding,) = fxlint.check_source(WRAPPED)
    assert (finding.code, finding.span.start.row) == ("FX101", row_of(DEFECT))
    assert fxlint.fix_source(WRAPPED) == (fixed_model, [finding], [], [])
    assert fxlint.check_source(WRAPPED, ignore=["FX1"]) == []
    assert [path.name for path in project.root.iterdir()] == ["pyproject.toml"]


def test_source_keeps_its_form(fixed_model):
    head = "# coding: latin-1\n# Caf\u00e9\n"
    assert fxlint.fix_source((head + WRAPPED).replace("\n", "\r\n")).source == (head + fixed_model).replace(
        "\n", "\r\n"
    )


def test_paths_are_fixed_in_place_under_the_configuration(project, fixed_model):
    path = project.write("models/a.py", WRAPPED)
    project.write("models/old.py", WRAPPED)
    project.configure('exclude = ["old.py"]')
    assert len(fxlint.check_paths("models", isolated=True)) == 2
    result = fxlint.fix_paths(["models"])
    assert (result.changed, result.remaining) == ({path: fixed_model.encode()}, [])
    assert path.read_text() == fixed_model


def test_mistakes_raise_and_bad_source_is_a_finding():
    with pytest.raises(fxlint.UsageError, match="Did you mean `select`"):
        fxlint.check_source("", selct=["FX1"])
    with pytest.raises(fxlint.UsageError, match="No such file"):
        fxlint.check_paths(["missing"])
    assert [finding.code for finding in fxlint.fix_source("def f(:").remaining] == ["FX001"]


def test_the_manuals_api_example(project):
    project.write("models/a.py", WRAPPED)
    assert project.python("-c", API_EXAMPLE).out.endswith("1 fixes in 1 files, 0 findings left\n")
    assert project.read("models/a.py") == WRAPPED


@pytest.mark.parametrize("pack", ["./tools/acme_rules", "tools/acme_rules/host_sync.py", "acme_rules"])
def test_the_manuals_rule_pack(project, pack):
    project.write("tools/acme_rules/host_sync.py", PACK_EXAMPLE)
    project.write("model.py", "import torch\n" + CHILD_LOOP.replace("return", "torch.cuda.synchronize(); return"))
    project.configure(f'rule-packs = ["{pack}"]')
    project.env["PYTHONPATH"] = str(project.root / "tools")
    assert project.found("--select", "ACME") == ["model.py:ACME001"]
    assert "Traced code waits for the GPU." in project.run("rule", "host-sync").out


def test_the_manuals_visiting_rule_fixes_only_what_comes_from_the_batch(project):
    project.write("tools/read_data.py", VISITING_EXAMPLE)
    project.configure('rule-packs = ["tools/read_data.py"]')
    source = (
        "from torch import nn\n\nclass Model(nn.Module):\n    def forward(self, x):\n"
        "        return (x + 1).data * self.weight.data  # kept\n\n    def other(self, x):\n        return x.data\n"
    )
    project.write("model.py", source)
    assert project.run("--fix", "model.py").code == 1
    assert project.run("--fix", "--unsafe-fixes", "model.py").code == 0
    assert project.read("model.py") == source.replace("1).data", "1).detach()")


def test_subpackages_are_searched_and_helpers_are_passed_over(project):
    project.write("pack/__init__.py", "")
    project.write("pack/helper.py", "CODE = 'MINE1'\n")
    project.write("pack/deep/__init__.py", "")
    project.write("pack/deep/mine.py", "from ..helper import CODE\n" + RULE.replace("{!r}", "CODE"))
    project.configure('rule-packs = ["./pack"]')
    assert re.search(r"^MINE1 +mine", project.run("rule").out, re.M)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "does not exist"),
        ("x = 1\n", "holds no subclass"),
        ("\n1 / 0\n", "pack.py, line 2"),
        (RULE.format("mine"), "a `code` such as"),
        (RULE.format("FX101"), "share the code FX101"),
    ],
)
def test_a_bad_pack_is_one_line(project, source, cause):
    if source:
        project.write("pack.py", source)
    project.configure('rule-packs = ["pack.py"]')
    run = project.run()
    assert (run.code, run.err.count("\n")) == (2, 1) and cause in run.err
