"""Small models for torch.distributed.pipelining, each with the rule that reports it and whether that has a fix."""

from textwrap import dedent, indent
from typing import NamedTuple

_TEMPLATE = """\
import random
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributed.pipelining import SplitPoint, pipe_split, pipeline
from torch.utils.checkpoint import checkpoint

STAGES = {stages}
DRAWS = {draws}
BEFORE, AFTER = SplitPoint.BEGINNING, SplitPoint.END
{top}

class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)
        self.register_buffer("scale", torch.tensor(2.0))
{init}

    def forward(self, {parameters}):
{forward}


def build():
    return Model()


def inputs(rows):
    return ({inputs},)


def split(model, example_args):
{before}
    pipe = pipeline(model, example_args, split_spec={spec})
{after}
    return pipe
"""


class Case(NamedTuple):
    code: str | None
    forward: str
    init: str = ""
    fixed: bool = False
    spec: str = '{"b": BEFORE}'
    stages: int = 2
    parameters: str = "x"
    inputs: str = "torch.randn(rows, 8)"
    top: str = ""
    before: str = ""
    after: str = ""
    draws: bool = False

    def source(self):
        depths = {"init": 2, "forward": 2, "before": 1, "after": 1, "top": 0}
        blocks = {name: indent(dedent(getattr(self, name)).strip(), "    " * depth) for name, depth in depths.items()}
        return _TEMPLATE.format(**self._asdict() | blocks)


def between(code, step, **options):
    """A step on `h`, at the end of the first of two stages."""
    return Case(code, f"h = self.a(x)\n{dedent(step).strip()}\nreturn self.b(h)", **options)


def late(code, step, **options):
    """A step on `h` in the last of two stages."""
    return Case(code, f"h = self.b(self.a(x))\n{dedent(step).strip()}\nreturn self.c(h)", **options)


def function(forward, backward):
    methods = [f"def forward(ctx, x):\n{indent(forward, '    ')}", f"def backward(ctx, g):\n{indent(backward, '    ')}"]
    return "class Op(torch.autograd.Function):\n" + "".join(indent(f"@staticmethod\n{m}\n", "    ") for m in methods)


THREE = {"spec": '{"b": BEFORE, "c": BEFORE}', "stages": 3}
TWO_INPUTS = {"parameters": "x, y", "inputs": "torch.randn(rows, 8), torch.randn(rows, 8)"}
MASK = {"parameters": "x, mask", "inputs": "torch.randn(rows, 8), torch.rand(rows, 8) > 0.5"}
SEQUENCES = {"inputs": "torch.randn(rows, 8, 8)"}
LAYERS = "self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(12))"
LOOP = "x = self.a(x)\nfor layer in self.layers:\n    x = layer(x).tanh()\nreturn x"
ACTIVE = "self.act = nn.ReLU(inplace=True)"
STATE = 'self.register_buffer("mean", torch.zeros(8))'

CASES = {
    "plain": between(None, ""),
    "branch on data": between("FX501", "if h.sum() > 0:\n    h = -h", fixed=True),
    "branch on item": between("FX501", "if self.scale.item() > 1:\n    h = -h"),
    "branch on a draw": between("FX501", "if torch.rand(()) < 0.5:\n    h = -h", draws=True, fixed=True),
    "branch on a selection": between("FX501", "if h[h > 0].numel():\n    h = -h"),
    "length of a selection": between("FX501", "h = h * len(h[h > 0])"),
    "width of a selection": between(None, "h = h / h[h.sum(1) > 0].shape[-1]"),
    "assert on data": between("FX501", "assert h.isfinite().all(), 'diverged'", fixed=True),
    "assert on item": between(None, "assert h.max().item() < 99"),
    "assert on item with text": between("FX501", "assert h.max().item() < 99, 'too large'", fixed=True),
    "guard for fx": between(
        "FX501", "if not isinstance(h, torch.fx.Proxy) and h.max() > 99:\n    raise ValueError", fixed=True
    ),
    "raise on data": between("FX501", "if h.isnan().any():\n    raise ValueError('diverged')", fixed=True),
    "guard for export": between(None, "if not torch.compiler.is_compiling():\n    assert h.isfinite().all()"),
    "wrapped branch": between(
        "FX501", "h = flip(h)", top="@torch.fx.wrap\ndef flip(h):\n    return -h if h.sum() > 0 else h", fixed=True
    ),
    "shapes": between(
        None,
        """
        n, *rest = h.shape
        assert h.dim() == 2 and len(h) == n and isinstance(h, torch.Tensor)
        if h.dtype == torch.float32 and h.is_contiguous() and h.size(-1) > 2:
            h = h / float(h.shape[1]) ** 0.5
        for index in range(h.size(1)):
            h[:, index] += index
        """,
    ),
    "float of a buffer": between("FX502", "h = h / float(self.scale)", fixed=True),
    "int of a count": between("FX502", "h = h * int((self.scale > 0).sum())", fixed=True),
    "int of a float": between("FX502", "h = h * int(self.scale)"),
    "float of an item": between("FX502", "h = h * float(self.scale.item())"),
    "int of an item": between("FX502", "h = h * int(self.scale.long().item())"),
    "list indexed by data": between("FX502", "h = [h, -h, 2 * h][self.scale.long()]"),
    "rows in a loop": between(None, "h = torch.stack([row.tanh() for row in h])"),
    "constant attribute": between(None, "h = h * float(self.rate)", init="self.rate = torch.tensor(0.5)"),
    "range of data": between("FX502", "for _ in range(self.scale.long()):\n    h = h.tanh()"),
    "formatted item": between("FX502", "name = f'{self.scale.item():.3f}'"),
    "largest item": between("FX501", "h = h * max(self.scale.item(), 1.0)"),
    "item within a stage": between(None, "h = h * self.scale.item()"),
    "numpy method": between("FX503", "h = h + torch.from_numpy(h.detach().numpy())"),
    "numpy function": between("FX503", "h = h * torch.as_tensor(np.asarray(x))"),
    "numpy of a size": between(None, "h = h / float(np.sqrt(h.shape[-1]))"),
    "data of a weight": between("FX504", "h = h * self.a.weight.data.abs().mean()", fixed=True),
    "data of an activation": between("FX504", "h = h + h.data", fixed=True),
    "data changed": between("FX504", "self.mean.data.add_(1)", init=STATE, fixed=True),
    "no_grad": between("FX505", "with torch.no_grad():\n    top = h.amax(1, keepdim=True)\nh = h - top", fixed=True),
    "no_grad around an update": between("FX505", "with torch.no_grad():\n    self.mean.add_(h.sum(0))", init=STATE),
    "no_grad decorator": between("FX505", "h = h - top(h)", top="@torch.no_grad()\ndef top(h):\n    return h.abs()"),
    "no_grad around sizes": between("FX505", "with torch.no_grad():\n    n = h.shape[0]", fixed=True),
    "no_grad under no_grad": between(
        None,
        "with torch.no_grad():\n    top = h.abs()\nh = h - top.detach()",
        before="torch.set_grad_enabled(False)",
        after="torch.set_grad_enabled(True)",
    ),
    "no_grad in a child": between(
        "FX505",
        "h = self.d(h)",
        init="self.d = Child()",
        top="class Child(nn.Module):\n    @torch.no_grad()\n    def forward(self, h):\n        return h.abs()",
    ),
    "enable_grad": between(None, "with torch.enable_grad():\n    h = h.tanh()"),
    "autocast off": between("FX505", "with torch.autocast('cpu', enabled=False):\n    h = h.softmax(1)"),
    "reentrant checkpoint": between("FX505", "h = checkpoint(self.c, h, use_reentrant=True)", fixed=True),
    "other checkpoint": between(None, "h = checkpoint(self.c, h, use_reentrant=False)"),
    "inference_mode": between("FX506", "with torch.inference_mode():\n    t = self.c(x)\nh = h - t", fixed=True),
    "inference_mode for a mask": between(None, "with torch.inference_mode():\n    t = self.c(x) > 0\nh = h + t"),
    "reversal": between("FX506", "h = Op.apply(h)", top=function("return x.view_as(x)", "return -g")),
    "straight through": between("FX506", "h = Op.apply(h)", top=function("return x.round()", "return g")),
    "true derivative": between(
        None,
        "h = Op.apply(h)",
        top=function("ctx.save_for_backward(x)\nreturn x * x", "return 2 * g * ctx.saved_tensors[0]"),
    ),
    "tensor hook": between("FX506", "h.register_hook(lambda g: -g)"),
    "module hook": between(
        "FX506", "h = self.c(h)", init="self.c.register_full_backward_hook(lambda m, g, _: (-g[0],))"
    ),
    "python random": between("FX507", "h = h * random.random()", draws=True),
    "numpy random": between("FX507", "h = h * float(np.random.rand())", draws=True),
    "clock": between("FX507", "h = h * (time.time() % 1)"),
    "clock for a log": between(None, "started = time.time()"),
    "counter": between("FX507", "self.steps += 1\nh = h / self.steps", init="self.steps = 0"),
    "torch random": between(None, "h = F.dropout(h, 0.5) + torch.randn(8)", draws=True),
    "eval after": between("FX508", "h = self.drop(h)", init="self.drop = nn.Dropout()", after="pipe.eval()"),
    "eval after, with no mode": between(None, "", after="pipe.eval()"),
    "eval before": between(None, "h = self.norm(h)", init="self.norm = nn.BatchNorm1d(8)", before="model.eval()"),
    "cond": between("FX509", "h = torch.cond(h.sum() > 0, torch.sin, torch.cos, (h,))"),
    "lazy": between("FX509", "h = self.lazy(h)", init="self.lazy = nn.LazyLinear(8)"),
    "spectral_norm": between("FX509", "", init="self.a = nn.utils.spectral_norm(self.a)"),
    "captured twice": between("FX509", "", before='pipeline(model, example_args, split_spec={"b": BEFORE})'),
    "captured twice at other points": between(
        "FX509", "h = self.c(h)", before='pipeline(model, example_args, split_spec={"c": BEFORE})'
    ),
    "cast comes first": Case("FX510", "y = y.float()\nreturn self.b(self.a(x) - y)", fixed=True, **TWO_INPUTS),
    "inputs out of order": Case("FX510", "return self.b(y * 2 + self.a(x))", fixed=True, **TWO_INPUTS),
    "inputs swapped in one call": Case("FX510", "return self.b(self.a(y - x))", fixed=True, **TWO_INPUTS),
    "inputs in order": Case(None, "n = y.size(0)\nreturn self.b(self.a(x) - y).view(n, 8)", **TWO_INPUTS),
    "input unused": between("FX511", "h = h * y.shape[1]", **TWO_INPUTS),
    "input None": between("FX511", "", parameters="x, y", inputs="torch.randn(rows, 8), None"),
    "input a number": between("FX511", "h = h * y", parameters="x, y", inputs="torch.randn(rows, 8), 3"),
    "input a list": Case(
        "FX511", "return self.b(self.a(x[0]) + x[1])", inputs="[torch.randn(rows, 8), torch.randn(rows, 8)]"
    ),
    "input left at its default": between(None, "h = h if y is None else h + y", parameters="x, y=None"),
    "output a dict": Case("FX512", "return {'y': self.b(self.a(x))}"),
    "output nested": Case("FX512", "h = self.b(self.a(x))\nreturn h, (h + 1, h + 2)"),
    "output a dataclass": Case(
        "FX512", "return Out(self.b(self.a(x)))", top="@dataclass\nclass Out:\n    y: torch.Tensor"
    ),
    "output a named tuple": Case(
        "FX512", "return Out(self.b(self.a(x)))", top="class Out(NamedTuple):\n    y: torch.Tensor"
    ),
    "output a scalar": Case("FX512", "return self.b(self.a(x)).square().mean()"),
    "output with None": Case("FX512", "return self.b(self.a(x)), None"),
    "output a tuple": Case(None, "h = self.b(self.a(x))\nreturn h, h.sum(1)"),
    "mean of rows": between("FX513", "h = h - h.mean(0)"),
    "similarities": between("FX513", "h = h * (h @ h.T).mean(1, keepdim=True)"),
    "batch norm": between("FX513", "h = self.norm(h)", init="self.norm = nn.BatchNorm1d(8)"),
    "sum of a stack": between(None, "h = torch.stack([h, -2 * h]).sum(0)"),
    "rows for a statistic": between(None, "self.mean.add_(h.detach().sum(0))", init=STATE),
    "misspelt": Case("FX520", LOOP, LAYERS, spec='{"layer.2": BEFORE}'),
    "past the end": Case("FX520", LOOP, LAYERS, spec='{"layers.12": BEFORE}'),
    "on a list": Case("FX520", LOOP, LAYERS, spec='{"layers": BEFORE}', fixed=True),
    "never called": between("FX520", "", spec='{"c": BEFORE}'),
    "called twice": between("FX520", "h = self.b(h)"),
    "no spec": between("FX520", "", spec="None"),
    "forward called": Case(None, "return self.b.forward(self.a(x))"),
    "spec from a loop": Case(
        None,
        LOOP,
        LAYERS,
        before="spec = {}\nfor rank in range(1, STAGES):\n    spec[f'layers.{rank * 4}'] = BEFORE",
        spec="spec",
        stages=3,
    ),
    "cut before all": between("FX521", "", spec='{"a": BEFORE, "b": BEFORE}'),
    "adjacent cuts": between("FX521", "pipe_split()"),
    "cut after all": between(None, "", spec='{"a": AFTER, "b": AFTER}'),
    "mask read late": late("FX522", "h = h * mask", fixed=True, **MASK),
    "input read late": late("FX522", "h = h + x", fixed=True),
    "input as a pattern": late("FX522", "h = h + torch.ones_like(x)", fixed=True),
    "mask in three stages": Case(
        "FX522", "return self.c(self.b(self.a(x) * mask) * mask) * mask", fixed=True, **MASK, **THREE
    ),
    "float input in three stages": Case("FX522", "return self.c(self.b(self.a(x) * y) * y) * y", **TWO_INPUTS, **THREE),
    "float input in every layer": Case(
        "FX522",
        "h = self.a(x)\nfor layer in self.layers:\n    h = layer(h + y).tanh()\nreturn h",
        LAYERS,
        spec='{"layers.4": BEFORE, "layers.8": BEFORE}',
        stages=3,
        fixed=True,
        **TWO_INPUTS,
    ),
    "tied": late("FX523", "", init="self.c.weight = self.a.weight"),
    "module in two stages": late("FX523", "h = self.a(h)"),
    "weight in two stages": late("FX523", "h = F.linear(h, self.a.weight)"),
    "tied in one stage": late(None, "", init="self.c.weight = self.b.weight"),
    "tied and frozen": late(
        None, "h = self.d(h)", init="self.d = nn.Linear(8, 8).requires_grad_(False)\nself.c = self.d"
    ),
    "frozen in two stages": Case(
        None,
        "return self.c(self.b(self.c(self.a(x))))",
        "for weight in self.c.parameters():\n    weight.requires_grad = False",
    ),
    "two readers": Case("FX524", "h = self.a(x)\ny = self.b(h)\nreturn self.c(y) + h", fixed=True, **THREE),
    "two readers in a loop": Case(
        "FX524",
        "h, bias = self.a(x), self.b(x)\nfor layer in self.layers:\n    h = layer(h).tanh() + bias\nreturn h",
        LAYERS,
        spec='{"layers.4": BEFORE, "layers.8": BEFORE}',
        stages=3,
        fixed=True,
    ),
    "two readers without a gradient": Case("FX524", "t = x.cos()\nreturn self.c(self.b(self.a(x)) * t) * t", **THREE),
    "skip with one reader": Case(None, "h = self.a(x)\nreturn self.c(self.b(h.tanh())) + h", **THREE),
    "item crosses": Case("FX525", "s = self.scale.item()\nreturn self.b(self.a(x)) * s"),
    "selection crosses": between("FX525", "h = h[x[:, 0] > 0].tanh()"),
    "column crosses": between("FX525", "h = h[:, 0]", fixed=True, **SEQUENCES),
    "transpose crosses": between("FX525", "h = h.transpose(1, 2).tanh()", fixed=True, **SEQUENCES),
    "chunk crosses": between("FX525", "h, _ = torch.cat([h, h], 1).chunk(2, dim=1)"),
    "recurrent output crosses": between(
        "FX525", "h, _ = self.rnn(h)", init="self.rnn = nn.GRU(8, 8, batch_first=True)", **SEQUENCES
    ),
    "residual of a transpose": between("FX525", "h = h.transpose(1, 2)\nh = h + self.c(h)", fixed=True, **SEQUENCES),
    "expansion crosses": between("FX525", "h = h.sum(1, keepdim=True).expand(-1, 8)", fixed=True),
    "transposed back": between(None, "h = h.transpose(1, 2).tanh().transpose(1, 2)", **SEQUENCES),
    "computed from a column": between(None, "h = h[:, 0] * 2", **SEQUENCES),
    "layer in place": between("FX526", "h = self.act(h)", init=ACTIVE, spec='{"a": AFTER}', fixed=True),
    "function in place": between("FX526", "h = F.relu(h, inplace=True)", spec='{"a": AFTER}', fixed=True),
    "sum in place": between("FX526", "h += 1", spec='{"a": AFTER}', fixed=True),
    "in place with an alias": between("FX526", "g = h\nh += 1\nh = h * g", spec='{"a": AFTER}'),
    "in place before the cut": between(None, "h = self.act(h)", init=ACTIVE),
    "early output": Case("FX527", "h = self.a(x)\nside = self.c(h)\ny = self.b(h)\nreturn y, side", fixed=True),
    "early activation": Case("FX527", "h = self.a(x)\nreturn h, self.b(h)"),
    "buffer rebound": between("FX528", "self.mean = self.mean + h.detach().sum(0)", init=STATE, fixed=True),
    "buffer rebound last": late(None, "self.mean = self.mean + h.detach().sum(0)", init=STATE),
}
