"""A change is verified in every way that the project uses the model: its targets, its compilers and its subclasses."""

import pytest

from verify.dense_models import SMALL
from verify.support import Verification, checks, edited, failed_checks, needs_torch, write_project

pytestmark = needs_torch

_RESULT = "        return self.layer(x).squeeze(1)\n"
_SCRIPTED = SMALL + "\n\ndef export():\n    return torch.jit.script(Small())\n"
_EXPORTED = edited(SMALL, "import torch\n", "import os\n\nimport torch\n")
_BASE = SMALL[: SMALL.index("def build")].replace("(self):", "(self, width):")
_HEIR = """\
import torch
from base import Small


class Heir(Small):
    def forward(self, x):
        return self.layer(x)


def build():
    return Heir(4)


def inputs(batch_size):
    return (torch.randn(batch_size, 4),)
"""
_UPDATED = edited(
    SMALL,
    _RESULT,
    "        found = {}\n        found.update(self.heads(x))\n        return found['click']\n",
    "Linear(4, 1)\n",
    "Linear(4, 1)\n        self.heads = Heads()\n",
    "class Small",
    "class Heads(nn.Module):\n    def forward(self, x):\n        return {'click': x}\n\n\nclass Small",
)
_TARGETS = """\
[[tool.fxlint.targets]]
name = "training"
root = "served:Small"
tracer = "fx"

[[tool.fxlint.targets]]
name = "serving"
root = "served:Small"
tracer = "fx"
environment = { SERVING = "1" }

[[tool.fxlint.targets]]
root = "updated:Small"
tracer = "fx"
leaf-names = ["Heads"]
"""
VERSIONS = {
    "unscriptable": (_SCRIPTED, edited(_SCRIPTED, "self.layer(x).", "(lambda: self.layer(x))().")),
    "scriptable": (_SCRIPTED, edited(_SCRIPTED, "squeeze(1)", "flatten()")),
    "served": (
        _EXPORTED,
        edited(_EXPORTED, _RESULT, "        if os.getenv('SERVING'):\n            x = x[: len(x)]\n" + _RESULT),
    ),
    "updated": (
        _UPDATED,
        edited(
            _UPDATED,
            "found.update(self",
            "merge(found, self",
            "class Heads",
            "@torch.fx.wrap\ndef merge(found, more):\n    found.update(more)\n\n\nclass Heads",
        ),
    ),
    "base": (_BASE, edited(_BASE, "self.layer", "self.linear")),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ways")
    for index, side in enumerate(("before", "after")):
        files = {f"{name}.py": sources[index] for name, sources in VERSIONS.items()}
        write_project(folder / side, {**files, "heir.py": _HEIR}, _TARGETS)
    return Verification(folder / "after", *(f"{name}.py" for name in VERSIONS), "--against", folder / "before")


def test_what_was_scripted_must_still_script(run):
    assert failed_checks(run["unscriptable"]) == ["script"]
    assert checks(run["scriptable"])["script"]["status"] == "passed"


def test_a_second_target_is_run_with_its_own_settings(run):
    assert run["served"]["reason"].startswith("trace: under `serving`: tracing stops")


def test_another_error_from_another_statement_is_not_as_before(run):
    assert run["updated"]["reason"].startswith("trace: tracing stops: KeyError")


def test_a_subclass_in_a_file_that_was_not_named_is_verified(run):
    assert run["heir"]["status"] == "failed"
