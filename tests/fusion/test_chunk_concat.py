"""The fused form against the original, under the real torch and torch.fx."""

import importlib.util
import itertools
import random
import textwrap

import pytest
from fidelity.real import build, findings, fixed, torch

from fxlint.checker import Checker
from fxlint.options import AnalysisOptions
from fxlint.queries.stops import stops_of
from fxlint.rewrite.fusion.plans import fused_nodes

MODEL = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.n = 3
        self.project = nn.Linear(6, 12)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
{body}
"""
JOINED = "torch.cat([c.unsqueeze(1) for c in x.chunk(3, 1)], 1)"
SHAPES = [(b, n, *rest) for b in (0, 1, 4) for n in (1, 2, 4, 6, 7, 12) for rest in ((), (6,), (2, 6))]


def model(body):
    return MODEL.format(body=textwrap.indent(body, " " * 8))


def fuse(source, tmp_path, **options):
    return fixed(source, tmp_path, "FX401", **options)


def outcome(module, x):
    """The result and its gradient, and whether changing the result changes the input."""
    leaf = x.clone().requires_grad_()
    given = leaf * 1
    result = module(given)
    (gradient,) = torch.autograd.grad((result * torch.arange(result.numel()).view(result.shape)).sum(), leaf)
    value = result.detach().clone()
    result.detach().add_(1)
    return value, gradient, torch.equal(given, x), result.is_contiguous()


def count_agreements(before, after):
    """Wherever the original runs, the rewritten model and its trace must give the same."""
    old, new, agreed = build(before), build(after), 0
    traced = torch.fx.symbolic_trace(new)
    for shape in SHAPES:
        x = torch.randn(shape[::-1]).permute(*reversed(range(len(shape)))) if shape[1] == 12 else torch.randn(shape)
        try:
            expected = outcome(old, x)
        except (RuntimeError, IndexError, ValueError):
            continue
        # An empty batch lets through pieces that no real one would.
        if shape[0] or _runs(old, (2, *shape[1:])):
            expected = (*expected[:3], True)
            torch.testing.assert_close(outcome(new, x), expected, msg=f"{shape}\n{before}\n{after}")
            torch.testing.assert_close(traced(x), expected[0])
            agreed += 1
    return agreed


def _runs(module, shape):
    try:
        return module(torch.zeros(shape)) is not None
    except (RuntimeError, ValueError):
        return False


def random_body(rng):
    source = rng.choice(["x", "x", "x.sin()", "self.project(x)", "(x + 1)"])
    dim, join_dim = rng.choice([0, 1, 1, 1, 2, -1, -1, -2]), rng.choice([0, 1, 1, 1, 2, -1, -2])
    splitter, amount = rng.choice([("chunk", 3), ("chunk", 4), ("chunk", "self.n"), ("split", 2), ("split", 4)])
    cut = rng.choice([f"{source}.{splitter}({amount}, {dim})", f"torch.{splitter}({source}, {amount}, dim={dim})"])
    join, step = rng.choice(
        [("cat", f"@.unsqueeze({join_dim})")] * 4
        + [("cat", each) for each in ("@[:, None]", "@[..., None]", "torch.unsqueeze(@, 1)", "@.flatten(1)")]
        + [
            (join, f"@.reshape({sizes})")
            for join in ("cat", "stack")
            for sizes in (
                "-1",
                "-1, 1, 2",
                "(-1, 2, 2)",
                "x.size(0), -1",
                "@.shape[0], 1, -1",
                "x.size(0), 1, 2",
                "-1, 4",
            )
        ]
    )
    piece = step.replace("@", "c")
    unpacked = ", ".join(step.replace("@", name) for name in "abc")
    return rng.choice(
        [
            f"return torch.{join}([{piece} for c in {cut}], {join_dim})",
            f"parts = {cut}\nparts = [{piece} for c in parts]\nreturn torch.{join}(parts, dim={join_dim}) * 2",
            f"out = []\nfor c in {cut}:\n    out.append({piece})\nreturn torch.{join}(out, {join_dim})",
            f"a, b, c = {cut}\nreturn torch.{join}([{unpacked}], {join_dim})",
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_safe_fix_equals_the_original_wherever_that_runs(tmp_path, seed):
    rng, exercised = random.Random(seed), 0
    torch.manual_seed(seed)
    for _ in range(45):
        before = model(random_body(rng))
        after = fuse(before, tmp_path)
        if after != before:
            exercised += count_agreements(before, after) > 0
    assert exercised >= 10


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "return torch.cat([c.unsqueeze(-2) for c in self.project(x).chunk(4, -1)], -2)",
            "return self.project(x).unflatten(-1, (4, -1)).clone()",
        ),
        (
            "return torch.cat([c.unsqueeze(-2) for c in self.project(x).chunk(5, -1)], -2)",
            "return self.project(x).unflatten(-1, (4, -1)).clone()",
        ),
        (
            "return torch.cat([c.view(-1, 1, 4) for c in self.project(x).split(4, -1)], 1) + 1",
            "return self.project(x).reshape(-1, 3, 4) + 1",
        ),
        (
            "parts = self.project(x).chunk(4, 1)  # fields\nreturn torch.cat([c[:, None] for c in parts], 1)",
            "# fields\nreturn torch.stack(self.project(x).chunk(4, dim=1), dim=1)",
        ),
        (f"return {JOINED}", "return torch.stack(x.chunk(3, dim=1), dim=1)"),
        (
            "a, b = x.chunk(2, 1)\na = a.unsqueeze(1)\nb = b.unsqueeze(1)\nreturn torch.cat((a, b), 1)",
            "return x.unflatten(1, (2, -1)).clone(memory_format=torch.contiguous_format)",
        ),
        (
            "p = x.chunk(self.n, 1)\nreturn torch.cat([p[i].unsqueeze(1) for i in range(self.n)], 1).sum(1)",
            "return x.unflatten(1, (self.n, -1)).contiguous().sum(1)",
        ),
        (
            "return torch.cat(list(map(lambda c: c.reshape(x.size(0), -1), x.chunk(3, 1))), 1) + 2",
            "return x.reshape(x.size(0), -1).contiguous() + 2",
        ),
    ],
)
def test_the_fused_form_is_the_short_one(tmp_path, body, expected):
    after = fuse(model(body), tmp_path)
    assert after == model(expected)
    assert count_agreements(model(body), after)


def test_a_source_that_is_changed_later_is_copied(tmp_path):
    body = (
        "y = self.project(x)\na, b = y.chunk(2, 1)\nz = torch.cat([a[:, None], b[:, None]], 1)\ny.mul_(2)\nreturn z * 1"
    )
    after = fuse(model(body), tmp_path)
    assert "clone" in after and count_agreements(model(body), after)


def test_a_caller_may_still_change_its_input_before_the_backward_pass(tmp_path):
    source = model("a, b = x.chunk(2, 1)\nreturn self.project(torch.cat([a[:, None], b[:, None]], 1))")
    gradients = []
    for module in (build(source), build(fuse(source, tmp_path))):
        x = torch.ones(3, 12)
        loss = module(x).sum()
        x.zero_()
        gradients.append(torch.autograd.grad(loss, module.project.weight))
    assert fuse(source, tmp_path) != source
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    "body",
    [
        f"return {JOINED}",
        "p = list(x.chunk(3, 1))\nreturn torch.cat([c[:, None] for c in p], 1)",
        "o = []\nfor c in x.split(2, 1):\n    c = c.unsqueeze(1)\n    o += [c]\nreturn torch.cat(o, 1)",
        "return torch.cat(tuple(map(lambda c: c[:, None], torch.chunk(x, 3, 1))), 1)",
    ],
)
def test_the_fused_nodes_are_where_the_trace_stops(tmp_path, body):
    path = tmp_path / "model.py"
    path.write_text(model(body))
    (trace,) = Checker(AnalysisOptions(), []).traces(path)
    assert fused_nodes(trace) == {stop.site.node for stop in stops_of(trace)} != set()
    with pytest.raises(torch.fx.proxy.TraceError):
        torch.fx.symbolic_trace(build(model(body)))


def test_a_split_size_that_is_only_assumed_needs_unsafe_fixes(tmp_path):
    source = model("return torch.cat([c.reshape(-1, 1, 2) for c in x.split(2, 1)], 1)")
    assert fuse(source, tmp_path) == source
    x = torch.randn(3, 8)
    assert torch.equal(build(fuse(source, tmp_path, unsafe_fixes=True))(x), build(source)(x))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return torch.cat([c.reshape(-1) for c in x.chunk(3, 1)])", "may differ in size"),
        ("return torch.cat([c.reshape(-1, c.size(1)) for c in x.chunk(3, 1)], 1)", "depends on the size"),
        ("p = x.chunk(3, 1)\nreturn torch.cat([c[:, None] for c in p], 1) + p[0][:, None]", "`p` is also used"),
        ("o = []\nfor c in x.chunk(3, 1):\n    o.append(c[:, None])\nreturn torch.cat(o, 1) * c.sum()", "`c` is also"),
        ("p = x.chunk(3, 1)\nx = x * 2\nreturn torch.cat([c[:, None] for c in p], 1)", "changes before the join"),
        ("p = [c.reshape(-1, 1, 2) for c in x.chunk(3, 1)]\nx.add_(1)\nreturn torch.cat(p, 1)", "changed in place"),
        ("return torch.cat([c.unsqueeze(self.n) for c in x.chunk(3, 1)], 1)", "not written as a number"),
    ],
)
def test_an_unproven_fix_is_declined_with_its_reason(tmp_path, body, reason):
    (finding,) = findings(model(body), tmp_path, "FX401")
    assert finding.fix is None and reason in finding.declined


@pytest.mark.parametrize(
    "body",
    [
        "return torch.cat(x.chunk(2, 1), 0)",
        "return torch.stack(x.chunk(2, 1), 1)",
        "return torch.cat([c.relu().unsqueeze(1) for c in x.chunk(2, 1)], 1)",
        "a, b = x.chunk(2, 1)\nreturn torch.cat([b.unsqueeze(1), a.unsqueeze(1)], 1)",
        "a, b = x.chunk(2, 1)\nreturn torch.cat([a.unsqueeze(1), b.unsqueeze(1)], 1) * a.sum()",
        "o = [x[:, None, :2]]\nfor c in x.chunk(3, 1):\n    o.append(c[:, None])\nreturn torch.cat(o, 1)",
        "o = [c[:, None] for c in x.chunk(3, 1)]\no.reverse()\nreturn torch.cat(o, 1)",
    ],
)
def test_other_code_is_left_alone(tmp_path, body):
    assert findings(model(body), tmp_path, "FX401") == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_fused_form_still_compiles_with_torchscript(tmp_path):
    steps, sources = ["c.unsqueeze(1)", "c.reshape(-1, 1, 2)"], ["x", "self.project(x)"]
    for number, (step, source) in enumerate(itertools.product(steps, sources)):
        before = model(f"parts = {source}.chunk(3, 1)\nreturn torch.cat([{step} for c in parts], 1)")
        path = tmp_path / f"scripted_{number}.py"
        path.write_text(fuse(before, tmp_path, unsafe_fixes=True))
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        torch.manual_seed(0)
        scripted, x = torch.jit.script(module.Model()), torch.randn(4, 6)
        assert "for c" not in path.read_text() and torch.equal(scripted(x), build(before)(x))


def test_pieces_that_may_be_read_by_their_name_are_kept(tmp_path):
    body = "cut = x.chunk(3, 1)\nz = torch.cat([c.unsqueeze(1) for c in cut], 1)\nreturn z * len(eval('cut'))"
    (finding,) = findings(model(body), tmp_path, "FX401")
    assert finding.fix is None and "also used" in finding.declined
