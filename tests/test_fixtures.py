"""The fixtures in `after` are what `--fix` makes of those in `before`, and the real libraries accept them."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from pipeline.projects import found, run

FIXTURES = Path(__file__).parents[1] / "fixtures"


def sources(folder):
    return {path.name: path.read_text() for path in folder.glob("*.py")}


def test_every_model_is_flagged_before_and_clean_after():
    assert {name for _, name in found(FIXTURES / "before")} == sources(FIXTURES / "before").keys() - {"clicks.py"}
    assert found(FIXTURES / "after") == []


@pytest.mark.parametrize(
    "flags",
    [[], pytest.param(["--verify"], marks=pytest.mark.skipif(not find_spec("torchrec"), reason="needs TorchRec"))],
)
def test_fixing_gives_the_committed_result(tmp_path, flags):
    shutil.copytree(FIXTURES / "before", tmp_path, dirs_exist_ok=True)
    done = run(tmp_path, "--no-cache", "--fix", *flags)

    assert done.returncode == 0, done.stderr
    assert sources(tmp_path) == sources(FIXTURES / "after")


def test_the_readme_shows_real_output():
    readme = (FIXTURES.parent / "README.md").read_text()
    command, output = re.search(r"^\$ fxlint (.*)\n(.*)", readme, re.MULTILINE).groups()
    assert output in run(FIXTURES.parent, "--no-cache", *command.split()).stdout.splitlines()

    fixed = (FIXTURES / "after/library_dlrm.py").read_text().splitlines()
    assert all(line in fixed for line in re.findall(r"^\+(.*)", readme, re.MULTILINE))


def test_the_manual_draws_the_real_stages():
    page = (FIXTURES.parent / "docs/stages.md").read_text()
    command, drawing = re.search(
        r"^\$ fxlint (explain .*)\n([^`]*(?:`[^`\n]+`[^`]*)*)^```", page, re.MULTILINE
    ).groups()
    assert drawing in run(FIXTURES.parent, *command.split()).stdout
