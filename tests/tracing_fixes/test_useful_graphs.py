"""After a fix the layers are still in the graph, the checks still run, and saved models still load."""

import pickle
import re
import sys
import warnings

import pytest

import fxlint
from fxlint.knowledge import torch_layers
from tracing_fixes.harness import SHAPES, assert_declined, assert_repaired, fixed, load, model, torch

QUANTIZED = """

def quantize(example):
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    prepared = quantize_fx.prepare_fx(Model().eval(), get_default_qconfig_mapping(), (example,))
    prepared(example)
    return quantize_fx.convert_fx(prepared)
"""
HEADS = "self.heads = nn.ModuleList(nn.Linear(4, 2) for _ in range(2))"
OVER_PIECES = {
    "comprehension": "return torch.cat([head(part) for head, part in zip(self.heads, x.chunk(2, -1))], -1)",
    "statement": "y = 0\nfor part, head in zip(self.fc(x).chunk(2, -1), self.heads):\n    y = y + head(part)\nreturn y",
}
LAYER_IN_A_BRANCH = "if x.size(1) > 3:\n    x = self.fc(x)\nreturn x * self.fc.bias"
CHECK = "if x.size(1) > 4:\n    raise ValueError('too long')\nreturn self.fc(x)"


def quantized_after_the_fix(source, folder, *, unsafe):
    network = load(fixed(source + QUANTIZED, folder, unsafe=unsafe).source, folder)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sys.modules[type(network).__module__].quantize(torch.randn(SHAPES[0]))


@pytest.mark.parametrize("case", OVER_PIECES)
def test_a_loop_over_layers_and_pieces_keeps_its_layers_in_the_graph(tmp_path, case):
    after = assert_repaired(model(OVER_PIECES[case], HEADS), tmp_path, safe=False)
    graph = torch.fx.symbolic_trace(load(after, tmp_path)).graph
    assert {"heads.0", "heads.1"} <= {node.target for node in graph.nodes if node.op == "call_module"}


def test_a_layer_only_moves_by_an_unsafe_fix_and_by_none_where_the_project_quantizes(tmp_path):
    source = model(LAYER_IN_A_BRANCH)
    assert fixed(source, tmp_path, unsafe=False).source == source != fixed(source, tmp_path, unsafe=True).source
    assert_declined(source + QUANTIZED, tmp_path, "from the quantization at model.py")


def test_no_leaf_gives_what_calibration_cannot_observe(tmp_path):
    forward = "parts = [a * b for a, b in combinations(self.fc(x).split(2, -1), 2)]\nreturn torch.cat(parts, -1)"
    source = model(forward, top="from itertools import combinations\n")
    assert quantized_after_the_fix(source, tmp_path, unsafe=True)(torch.randn(SHAPES[0])).shape == (2, 3, 12)


def test_a_moved_check_survives_quantization(tmp_path):
    with pytest.raises(ValueError, match="too long"):
        quantized_after_the_fix(model(CHECK), tmp_path, unsafe=False)(torch.randn(2, 5, 8))


def test_a_check_is_not_marked_for_a_torch_that_lacks_the_mark(tmp_path):
    [finding] = fxlint.check_source(model(CHECK), tmp_path / "model.py", isolated=True, torch_version="2.0")
    assert "before torch 2.1" in finding.fix.unsafe_reason
    assert not any("has_side_effect" in each.content for each in finding.fix.edits)


def test_a_method_without_use_for_its_object_is_called_through_the_class(tmp_path):
    source = model("y = self.fc(x)\nif y.size(1) > 3:\n    y = self.squash(y)\nreturn y")
    after = assert_repaired(f"{source}\n    def squash(self, y):\n        return y.tanh()\n", tmp_path, safe=False)
    assert "@staticmethod\n    def squash(y):" in after and "Model.squash(y)" in after


@pytest.mark.parametrize("use", ["torch.save(Model(), path)", "torch.load(path, weights_only=False).eval()"])
def test_a_model_that_was_saved_whole_runs_after_the_safe_fixes(tmp_path, use):
    plain = model("for layer in self.children():\n    x = layer(x)\nreturn x", "if rate:\n    self.act = nn.Tanh()")
    source = f"{plain}\n\ndef keep(path):\n    {use}\n"

    def runs_after_the_fix_of(text):
        old, new = (
            load(text, tmp_path),
            load(fxlint.fix_source(text, tmp_path / "m.py", isolated=True).source, tmp_path),
        )
        saved = pickle.dumps(old, protocol=0).replace(type(old).__module__.encode(), type(new).__module__.encode())
        try:
            return torch.equal(pickle.loads(saved)(torch.ones(8)), old(torch.ones(8)))
        except AttributeError:
            return False

    assert (runs_after_the_fix_of(plain), runs_after_the_fix_of(source)) == (False, True)


@pytest.mark.parametrize("pattern", torch_layers.ATTRIBUTES)
def test_the_real_layers_have_the_attributes_that_proofs_rely_on(pattern):
    kinds = [kind for name, kind in vars(torch.nn).items() if re.fullmatch(pattern, name)]
    sizes = {"Conv": (2, 2, 2), "Laye": (2,), "Batc": (2,), "Drop": ()}.get(pattern[:4], (2, 2))
    names = torch_layers.ATTRIBUTES[pattern].split()
    assert kinds and [(kind, name) for kind in kinds for name in names if not hasattr(kind(*sizes), name)] == []
