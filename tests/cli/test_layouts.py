"""The project as it lies on disk: its repository, its roots and its pins."""

import json

import pytest

LAYER = "import torch\n\n\ndef clip(x):\n    return x if x.sum() > 0 else -x\n"
MODEL = """\
import torch
from {} import clip


class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor):
        return clip(x)
"""
INLINE = LAYER + MODEL.replace("from {} import clip", "")
EYE = (
    "import torch\nclass Model(torch.nn.Module):\n    def forward(self, x):\n        return x + torch.eye(x.size(0))\n"
)


def test_imports_lead_into_a_sibling_project(project):
    project.git("init", "-q")
    for name in ("apps/rank", "libs/core"):
        project.write(f"{name}/pyproject.toml", "")
    project.write("libs/core/src/core/__init__.py", LAYER)
    project.write("apps/rank/model.py", MODEL.format("core"))
    assert project.found("apps/rank") == ["libs/core/src/core/__init__.py:FX201"]


def test_a_namespace_package_may_lie_under_several_roots(project):
    project.configure('source-roots = ["one", "two"]')
    project.write("one/acme/model.py", MODEL.format("acme.layer"))
    project.write("two/acme/layer.py", LAYER)
    assert project.found("one") == ["two/acme/layer.py:FX201"]


def test_traced_calls_into_an_import_that_was_not_found_are_counted(project):
    project.write("vendor/python/acme/layer.py", LAYER)
    project.write("model.py", MODEL.format("acme.layer"))
    project.write("other.py", MODEL.format("some_library"))
    for _ in ("cold", "cached"):
        assert "1 traced call could not be followed into `acme.layer`. Add the folder" in project.run().out
    project.configure('source-roots = ["vendor/python"]')
    run = project.run()
    assert "FX201" in run.out and "could not be followed" not in run.out


def test_git_says_which_files_count(project):
    project.git("init", "-q")
    project.write(".gitignore", "*\n!*/\n!*.py\n/out/\n")
    for name in ("models/kept.py", "out/ignored.py", "out/tracked.py"):
        project.write(name, INLINE)
    project.git("add", "-f", "out/tracked.py")
    assert project.found() == ["models/kept.py:FX201", "out/tracked.py:FX201"]


@pytest.mark.parametrize(
    ("pin", "options", "stops"),
    [
        ("torch==2.6.0", (), True),
        ("torch>=2.4,<2.9", (), True),
        ("torch==2.13.0", (), False),
        ("torch==2.13.0", ("--torch-version", "2.8"), True),
    ],
)
def test_the_version_of_torch_comes_from_the_pins(project, pin, options, stops):
    project.write("requirements.txt", "-r pins/base.txt\n")
    project.write("pins/base.txt", f"torchvision==0.1\n{pin}\n")
    project.write("model.py", EYE)
    assert bool(project.found("--select", "FX2", *options)) is stops


@pytest.mark.parametrize(
    "cell", ["    y = 1\n    z = 2", ">>> y = 1", "files = !ls", "%time y = \\\n  1", "torch.cat??"]
)
def test_a_cell_that_ipython_accepts_does_not_fail_the_notebook(project, cell):
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": text} for text in (cell, INLINE)]
    project.write("study.ipynb", json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))
    assert project.found() == ["study.ipynb:FX201"]
