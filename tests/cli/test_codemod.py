"""`python -m libcst.tool codemod` with fxlint's command."""

from cli.models import BASE, CLEAN, SUBCLASS, WRAPPED

UNSAFE = """\
import torch

class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor):
        x[0] = 1
        return x
"""


def codemod(project, *arguments):
    command = ["-m", "libcst.tool", "codemod", "-x", "fxlint.codemod.FixCommand", "--no-format", "--jobs", "1"]
    return project.python(*command, *arguments)


def test_it_writes_what_the_command_line_does(project, fixed_model):
    project.write("models/a.py", WRAPPED.replace("\n", "\r\n"))
    project.write("models/b.py", CLEAN)
    assert codemod(project, "models").code == 0
    assert (project.read("models/a.py"), project.read("models/b.py")) == (fixed_model.replace("\n", "\r\n"), CLEAN)


def test_it_follows_the_flags_and_the_configuration(project):
    project.write("a.py", UNSAFE)
    codemod(project, "a.py")
    codemod(project, "a.py", "--unsafe-fixes", "--select", "FX1")
    assert project.read("a.py") == UNSAFE
    project.configure("unsafe-fixes = true")
    codemod(project, "a.py")
    assert "torch.fx.wrap" in project.read("a.py")


def test_it_warns_of_a_fix_for_another_file(project):
    project.write("base.py", BASE)
    project.write("model.py", SUBCLASS)
    assert "FX101: its fix edits another file" in codemod(project, "model.py").err
    assert (project.read("base.py"), project.read("model.py")) == (BASE, SUBCLASS)
