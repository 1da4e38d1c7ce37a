"""Builds a model from source, and asks the real torch.fx whether its trace behaves as the model does."""

import copy
import random
import textwrap

import pytest

import fxlint

torch = pytest.importorskip("torch")
torch.set_num_threads(1)

HEADER = """\
import random
from typing import Optional

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

"""
MODEL = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.scale = nn.Parameter(torch.ones(4))
        self.register_buffer("mean", torch.ones(4))
{init}
    def forward(self, x{parameters}):
{body}
"""


def model(body, init="", parameters="", above=""):
    def block(code):
        return textwrap.indent(textwrap.dedent(code).strip("\n"), " " * 8) + "\n" * bool(code)

    return HEADER + textwrap.dedent(above) + MODEL.format(init=block(init), parameters=parameters, body=block(body))


def findings(source, tmp_path, select="FX3", **options):
    found = fxlint.check_source(source, tmp_path / "model.py", select=[select, "FX0"], isolated=True, **options)
    assert not [finding for finding in found if finding.code.startswith("FX0")]
    return found


def fixed(source, tmp_path, select="FX3", **options):
    return fxlint.fix_source(source, tmp_path / "model.py", select=[select], isolated=True, **options).source


def build(source):
    namespace = {"__name__": "model"}
    exec(compile(source, "model.py", "exec"), namespace)
    torch.manual_seed(0)
    return namespace["Model"]()


def behaviour(module):
    """Outputs, gradients and the next random number, over several calls in each mode."""
    seen = []
    for step, training in enumerate([True] * 4 + [False] * 2):
        torch.manual_seed(step)
        random.seed(step)
        module.train(training).zero_grad()
        x = torch.randn(3, 4, requires_grad=True)
        output = module(x)
        if output.requires_grad:
            output.square().sum().backward()
        gradients = {name: p.grad for name, p in module.named_parameters() if p.grad is not None}
        seen.append(copy.deepcopy((output.detach(), x.grad, gradients, torch.rand(1))))
    return seen


def trace_is_faithful(source):
    """Raises if the model cannot run or cannot be traced."""
    expected, traced = behaviour(build(source)), torch.fx.symbolic_trace(build(source))
    try:
        torch.testing.assert_close(behaviour(traced), expected)
    except (AssertionError, RuntimeError, TypeError, AttributeError, ValueError):
        return False
    return True
