"""Fixes a model's source, and runs it before and after: eagerly, through torch.fx and through TorchScript."""

import copy
import importlib.util
import itertools
import sys
import textwrap
import warnings

import pytest

import fxlint

torch = pytest.importorskip("torch")
torch.set_num_threads(1)

HEADER = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
SHAPES = ((2, 3, 8), (5, 4, 8))
_numbers = itertools.count()


def model(forward, init="", top="", signature="x"):
    """The source of a module `Model` with a linear layer `fc`."""
    setup = f"super().__init__()\nself.fc = nn.Linear(8, 8)\n{textwrap.dedent(init).strip()}".strip()
    return (
        f"{HEADER}{textwrap.dedent(top)}\n\nclass Model(nn.Module):\n"
        f"    def __init__(self, width: int = 8, rate=0.5):\n{textwrap.indent(setup, ' ' * 8)}\n\n"
        f"    def forward(self, {signature}):\n{textwrap.indent(textwrap.dedent(forward).strip(), ' ' * 8)}\n"
    )


def load(source, folder):
    name = f"repaired_model_{next(_numbers)}"
    (folder / f"{name}.py").write_text(source)
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    return module.Model()


def results(network, shapes):
    """Outputs and gradients for each shape of input."""
    found = []
    for seed, shape in enumerate(shapes):
        torch.manual_seed(seed)
        network.zero_grad()
        output = network(torch.randn(shape))
        output.square().sum().backward()
        found.append((output, {n: p.grad.clone() for n, p in network.named_parameters() if p.grad is not None}))
    return found


def scripted(network):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return torch.jit.script(copy.deepcopy(network))
        except (RuntimeError, torch.jit.frontend.FrontendError):
            return None


def fixed(source, folder, *, unsafe):
    options = {"select": ["FX2"], "compilers": ["script"], "unsafe_fixes": unsafe, "isolated": True}
    result = fxlint.fix_source(source, folder / "model.py", **options)
    assert result.warnings == []
    return result


def assert_repaired(source, folder, *, safe, shapes=SHAPES):
    """The trace fails before the fix and is right after it."""
    with pytest.raises(Exception):  # noqa: B017  (each obstacle has its own type of error)
        torch.fx.symbolic_trace(load(source, folder))
    return assert_right_after_fix(source, folder, safe=safe, shapes=shapes)


def assert_right_after_fix(source, folder, *, safe, shapes=SHAPES):
    """Only a safe fix needs no flag, and it still scripts."""
    result = fixed(source, folder, unsafe=not safe)
    assert [(finding.code, finding.declined) for finding in result.remaining] == []
    assert safe or fixed(source, folder, unsafe=False).remaining
    assert fixed(result.source, folder, unsafe=True).source == result.source
    before, after = load(source, folder), load(result.source, folder)
    assert list(after.state_dict()) == list(before.state_dict())
    for training in (True, False):
        expected = results(before.train(training), shapes)
        torch.testing.assert_close(results(after.train(training), shapes), expected, rtol=0, atol=0)
        torch.testing.assert_close(results(torch.fx.symbolic_trace(after), shapes), expected)
    if safe and scripted(before):
        torch.testing.assert_close(results(scripted(after), shapes), expected)
    return result.source


def assert_declined(source, folder, reason):
    result = fixed(source, folder, unsafe=True)
    assert result.source == source
    assert any(reason in finding.declined for finding in result.remaining), [f.declined for f in result.remaining]
