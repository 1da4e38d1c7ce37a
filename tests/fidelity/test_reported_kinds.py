"""Kinds that people have reported against torch.fx. The real tracer judges each, and its healthy neighbour."""

import runpy
from textwrap import indent

import pytest

import fxlint

torch = pytest.importorskip("torch")

MODEL = """\
import numpy as np
import torch
from torch import nn

{top}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)
        self.gain = nn.Parameter(torch.ones(4))
{init}

    {decorator}
    def forward(self, x: torch.Tensor{parameters}):
{forward}


def build():
    return Model()
"""
FILLING = "@torch.fx.wrap\ndef fill(found, x):\n    found['y'] = x * 2\n    return {}"
DOUBLING = "{}.register_forward_hook(lambda module, args, output: output * 2)"
PAIR = "from collections.abc import Iterable\n\ndef pair(n):\n    return {} if isinstance(n, {}) else (n, n)"
BLEND = "import collections\n\n@torch.fx.wrap\ndef blend(found, x=None):\n    return found['y']"
NORM = """\
class Norm(nn.modules.batchnorm._BatchNorm):
    def _check_input_dim(self, x):
        if x.dim() < 2:
            raise ValueError
"""
CASES = {
    "size taken for a pair": ("FX306", "return x.new_ones(pair(x.size(0)))", {"top": PAIR.format("n", "Iterable")}),
    "size tested for a tuple": (None, "return x.new_ones(pair(x.size(0)))", {"top": PAIR.format("n", "tuple")}),
    "size made a pair by torch": ("FX208", "return x.new_ones(nn.modules.utils._pair(x.size(0)))", {}),
    "parameter in a plain list": (
        "FX219",
        "return x + self.more[0]",
        {"init": "self.more = [nn.Parameter(torch.ones(4))]"},
    ),
    "parameter in a plain list and an attribute": (
        None,
        "return x + self.more[0]",
        {"init": "self.more = [self.gain]"},
    ),
    "parameter in a plain list and a ParameterList": (
        None,
        "return x + self.more[0]",
        {"init": "self.more = [nn.Parameter(torch.ones(4))]\nself.kept = nn.ParameterList(self.more)"},
    ),
    "parameter made in forward": ("FX219", "return x + nn.Parameter(torch.ones(4))", {}),
    "listed parameter described": (None, "return x.to(next(self.parameters()).dtype)", {}),
    "UserDict as an argument": ("FX219", "return blend(collections.UserDict(y=x), x)", {"top": BLEND}),
    "UserDict that hides its Proxy": (None, "return blend(collections.UserDict(y=x))", {"top": BLEND}),
    "UserDict made a dict": (None, "return blend(dict(collections.UserDict(y=x)))", {"top": BLEND}),
    "NumPy scalar on the left": ("FX219", "return np.float32(2) * x", {}),
    "NumPy scalar as a float": (None, "return x / float(np.sqrt(4))", {}),
    "function as an argument": (
        "FX219",
        "return apply(x, torch.tanh)",
        {"top": "@torch.fx.wrap\ndef apply(x, f):\n    return f(x)"},
    ),
    "mapped function": ("FX220", "return torch.vmap(torch.tanh)(x)", {}),
    "parameter rebound": ("FX221", "self.gain = self.gain.to(x.device)\nreturn x * self.gain", {}),
    "parameter converted": (None, "return x * self.gain.to(x.device)", {}),
    "decorated with keywords": (
        "FX222",
        "return self.fc(x).detach()",
        {"decorator": "@torch.no_grad()", "parameters": ", **options"},
    ),
    "tensor as a default": ("FX222", "return x + shift", {"parameters": ", shift=torch.ones(4)"}),
    "hook on the root": ("FX312", "return self.fc(x)", {"init": DOUBLING.format("self")}),
    "hook on a layer": (None, "return self.fc(x)", {"init": DOUBLING.format("self.fc")}),
    "size as a key": ("FX313", "return x * {4: 2.0}.get(x.size(1), 1.0)", {}),
    "dict filled by a wrapped function": (
        "FX314",
        "found = {'x': x}\nfill(found, x)\nreturn sum(found.values())",
        {"top": FILLING.replace("{}", "None")},
    ),
    "dict returned by a wrapped function": (
        None,
        "return fill({'x': x}, x)['y']",
        {"top": FILLING.replace("{}", "found")},
    ),
    "tensors sorted": ("FX201", "return x * sorted([x.sum(), x.max()])[0]", {}),
    "tensors sorted in place": ("FX201", "found = [x.sum(), x.max()]\nfound.sort()\nreturn x * found[0]", {}),
    "tensors sorted by name": (None, "return sorted({'a': x, 'b': -x}.items())[0][1]", {}),
    "largest by a traced key": ("FX201", "return max([x, x[:1]], key=lambda each: each.size(0))", {}),
    "largest of one": (None, "return x * max([x.sum()])", {}),
    "very class of a size": ("FX306", "return x * 2 if type(x.size(0)) is int else x", {}),
    "very class by attribute": ("FX306", "return x * 2 if x.__class__ is torch.Tensor else x", {}),
    "very class asserted": ("FX209", "assert type(x) == torch.Tensor\nreturn x * 2", {}),
    "very class is a list": (None, "return x * 2 if type(x) in (list, tuple) else x", {}),
    "array returned": ("FX216", "return x * 2, np.ones(3)", {}),
    "function returned": ("FX216", "return {'y': x * 2, 'then': torch.relu}", {}),
    "set returned": ("FX216", "return x * 2, {1, 2}", {}),
    "generator seeded": ("FX302", "return x.clone().normal_(generator=torch.Generator().manual_seed(1))", {}),
    "method through the class": ("FX208", "return torch.Tensor.tanh(x)", {}),
}


def source_of(forward, parts):
    parts = {"top": "", "decorator": "", "parameters": "", **parts, "init": indent(parts.get("init", ""), " " * 8)}
    return MODEL.format(forward=indent(forward, " " * 8), **parts)


def traces_faithfully(model):
    x = torch.randn(3, 4)
    expected = model(x)
    try:
        traced = torch.fx.symbolic_trace(model)
        return all(torch.equal(traced(x), expected) for _ in range(2))
    except Exception:
        return False


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_the_finding_and_the_real_tracer_agree(tmp_path, name):
    code, forward, parts = CASES[name]
    (path := tmp_path / "model.py").write_text(source_of(forward, parts))
    assert [each.code for each in fxlint.check_source(path.read_text(), path)] == [code] * bool(code)
    assert traces_faithfully(runpy.run_path(str(path))["build"]()) == (code is None)


def test_a_norms_own_rank_check_is_found_and_not_moved(tmp_path):
    source = source_of("return self.norm(x)", {"top": NORM, "init": "self.norm = Norm(4)"})
    (path := tmp_path / "model.py").write_text(source)
    assert [(each.code, each.fix) for each in fxlint.check_source(source, path)] == [("FX301", None), ("FX201", None)]
    assert not traces_faithfully(runpy.run_path(str(path))["build"]())
