"""A tracer is one file of the registry, which the rest of fxlint knows only by its traits."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fxlint
from fxlint.tracer.real import tracer_named
from fxlint.tracers import tracer_names
from tracing.support import write

PACKAGE = Path(fxlint.__file__).parent
NEW_TRACER = """
from fxlint.tracer.export_tracer import EXPORT_HABITS, ExportTracer
from fxlint.tracers import Traits

class Capture(ExportTracer):
    traits = Traits("capture", "torch.export", exports=True)

TRACER = Capture(EXPORT_HABITS)
"""
ITS_RULE = '''
from fxlint.queries.stops import stops_of
from fxlint.rule import Rule

class StoppedCapture(Rule):
    """The capture stops."""

    code = "XP001"
    name = "stopped-capture"
    tracers = ("capture",)

    def check(self, trace):
        for stop in stops_of(trace):
            yield self.finding(stop.site, "the capture stops", "Do not branch on data.")
'''
MODEL = """
    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            if x.size(0) > 1:
                x = x + 1
            if x.sum() > 0:
                x = x * 2
            return x
"""


@pytest.mark.parametrize("name", tracer_names())
def test_each_tracer_has_the_name_of_its_file(name):
    assert tracer_named(name).traits.name == name


def test_nothing_compares_a_tracers_name():
    def is_a_name(node):
        return isinstance(node, ast.Constant) and node.value in tracer_names()

    found = [
        path.relative_to(PACKAGE.parent).as_posix()
        for path in (*PACKAGE.rglob("*.py"), *PACKAGE.with_name("rules").rglob("*.py"))
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare) and any(map(is_a_name, ast.walk(node))) and "tracer" in ast.unparse(node)
    ]
    assert found == []


@pytest.mark.parametrize(
    "settings", ['tracer = "capture"', '[[tool.fxlint.targets]]\nroot = "model:Model"\ntracer = "capture"']
)
def test_one_more_file_is_one_more_tracer(tmp_path, settings):
    shutil.copytree(PACKAGE, tmp_path / "fxlint")
    (tmp_path / "fxlint/tracer/real/capture.py").write_text(NEW_TRACER)
    (tmp_path / "capture_rules.py").write_text(ITS_RULE)
    (project := tmp_path / "project").mkdir()
    write(project, model=MODEL)
    (project / "pyproject.toml").write_text(f'[tool.fxlint]\nrule-packs = ["../capture_rules.py"]\n{settings}\n')
    command = [sys.executable, "-m", "fxlint", "check", "--no-cache", "--trust-packs", "--output-format=concise"]
    run = subprocess.run([*command, "project"], cwd=tmp_path, capture_output=True, text=True)
    (finding,) = [line for line in run.stdout.splitlines() if line.startswith("project")]
    assert finding.startswith("project/model.py:9:12: XP001 the capture stops"), run.stdout + run.stderr
