"""Checking a project runs none of its code, unless the user agrees to its rule packs."""

import pytest

import fxlint
from cli.models import WRAPPED

PACK = """\
from fxlint.rule import Rule

open({!r}, "w").close()


class Mine(Rule):
    code, name = "MY1", "mine"

    def check(self, trace):
        return []
"""
CODEMOD = ["-m", "libcst.tool", "codemod", "-x", "fxlint.codemod.FixCommand", "--no-format", "--jobs", "1", "model.py"]


@pytest.fixture
def ran(project, monkeypatch):
    """The file that the project's pack makes when it is imported."""
    marker = project.root / "ran"
    project.write("model.py", WRAPPED)
    project.write("pack.py", PACK.format(str(marker)))
    project.configure('rule-packs = ["./pack.py"]')
    monkeypatch.chdir(project.root)
    monkeypatch.delenv("FXLINT_TRUST_PACKS", raising=False)
    return marker


@pytest.mark.parametrize("command", ["check", "check --fix", "rule", "rule MY1", "init --no-hook --baseline", "verify"])
def test_a_run_that_needs_a_pack_says_how_to_agree(project, ran, command):
    run = project.run(*command.split(), env={"FXLINT_TRUST_PACKS": "0"})
    assert run.code == 2 and "--trust-packs" in run.err and "FXLINT_TRUST_PACKS=1" in run.err
    assert not ran.exists() and project.read("model.py") == WRAPPED


@pytest.mark.parametrize("command", ["rule FX101", "explain model.py", "--show-files", "--isolated --exit-zero"])
def test_a_run_that_needs_none_goes_ahead(project, ran, command):
    assert project.run(*command.split()).code == 0 and not ran.exists()


@pytest.mark.parametrize("consent", [{"env": {"FXLINT_TRUST_PACKS": "1"}}, {"flag": ["--trust-packs"]}])
def test_consent_holds_for_one_run(project, ran, consent):
    assert project.found(*consent.get("flag", ()), env=consent.get("env")) == ["model.py:FX101"] and ran.exists()
    assert project.run().code == 2


@pytest.mark.parametrize("key", ['rule-packs = ["../../pack.py"]', 'extend-rule-packs = ["pack.inner"]'])
def test_a_vendored_folder_needs_it_too(project, ran, key):
    project.configure("")
    project.write("third_party/lib/fxlint.toml", key)
    project.write("third_party/lib/code.py", "")
    run = project.run(env={"PYTHONPATH": str(project.root)})
    assert run.code == 2 and "third_party/lib/fxlint.toml" in run.err and not ran.exists()


def test_a_project_cannot_agree_for_the_user(project, ran):
    project.configure('rule-packs = ["./pack.py"]\ntrust-packs = true')
    assert project.run().code == 2 and not ran.exists()


def test_the_api_takes_an_argument_or_the_variable(ran, monkeypatch):
    for function, given in [(fxlint.check_paths, "."), (fxlint.fix_paths, "."), (fxlint.check_source, "")]:
        with pytest.raises(fxlint.UsageError, match="trust_packs=True"):
            function(given)
    assert not ran.exists()
    assert fxlint.check_source(WRAPPED, trust_packs=True) and ran.exists()
    monkeypatch.setenv("FXLINT_TRUST_PACKS", "1")
    assert fxlint.check_source(WRAPPED)


def test_the_codemod_takes_the_flag(project, ran, fixed_model):
    assert project.python(*CODEMOD).code != 0 and not ran.exists()
    assert project.python(*CODEMOD, "--trust-packs").code == 0 and project.read("model.py") == fixed_model
