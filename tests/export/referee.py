"""Writes a model around a few lines, and asks the real torch.export what becomes of it."""

import contextlib
import io
import logging
import random
import sys
import types
import warnings
from textwrap import indent

import pytest

torch = pytest.importorskip("torch")
torch.set_num_threads(1)

MODEL = """\
import collections, copy, dataclasses, math, random, typing

import numpy as np
import torch
import torch.distributions as D
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.nn.utils import rnn

{top}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.gain = nn.Parameter(torch.ones(4))
        self.register_buffer("flag", torch.tensor(True))
        self.plain = torch.ones(4)
        self.count = 0
        {init}

    def forward(self, x, ids):
        y = self.layer(x)
{body}
        return y


def build():
    return Model()


def inputs(batch_size):
    return torch.randn(batch_size, 5, 4), torch.randint(1, 4, (batch_size, 5))


def exported():
    return torch.export.export(build().eval(), inputs(4){options})
"""


def model(body, init="", top="", options="", rows=""):
    """`rows` is the entry of `dynamic_shapes` for the first dimension of `x`."""
    options = f'dynamic_shapes={{"x": {{0: {rows}}}, "ids": None}}' if rows else options
    return MODEL.format(top=top, init=init, body=indent(body, " " * 8), options=options and f", {options}")


def loaded(source):
    module = sys.modules["exported_model"] = types.ModuleType("exported_model")
    exec(compile(source, "model.py", "exec"), vars(module))
    return module


def results(module, forward):
    seen = []
    for step in range(1, 5):
        torch.manual_seed(step)
        random.seed(step)
        forward.zero_grad()
        outputs = [
            each for each in torch.utils._pytree.tree_leaves(forward(*module.inputs(4))) if torch.is_tensor(each)
        ]
        if trained := [each.square().sum() for each in outputs if each.requires_grad]:
            sum(trained).backward()
        gradient = forward.layer.weight.grad
        seen.append(([each.detach().clone() for each in outputs], None if gradient is None else gradient.clone()))
    return seen


def eager_results(source):
    module = loaded(source)
    torch.manual_seed(0)
    return results(module, module.build().eval())


@contextlib.contextmanager
def fresh_and_quiet():
    """TorchDynamo turns the checks of distributions off, for the rest of the process."""
    torch.distributions.Distribution.set_default_validate_args(True)
    logging.disable(logging.CRITICAL)
    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)
            torch.distributions.Distribution.set_default_validate_args(True)


def verdict(source):
    """`ok`, `stops` or `differs`. Raises if the model itself does not run."""
    with fresh_and_quiet():
        wanted, module = eager_results(source), loaded(source)
        torch.manual_seed(0)
        try:
            program = module.exported().module()
        except Exception:
            return "stops"
        try:
            torch.testing.assert_close(results(module, program), wanted)
        except (AssertionError, RuntimeError):
            return "differs"
        return "ok"
