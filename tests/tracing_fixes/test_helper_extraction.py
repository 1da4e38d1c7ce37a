"""Moving code into a wrapped helper."""

import re

import pytest

import fxlint
from tracing_fixes.harness import assert_declined, assert_repaired, fixed, load, model, results, scripted, torch

BUFFER = "self.register_buffer('table', torch.rand(16, 8))"

HELPER = re.compile(r"@torch.fx.wrap\n(@torch.fx.has_side_effect\n)?def _")
SAFE = {
    "branch": model("y = self.fc(x)\nif y.size(1) % 2:\n    y = F.pad(y, (0, 0, 0, 1))\nreturn y"),
    "branch with a setting": model("if x.size(1) < self.k:\n    x = x * self.k\nreturn self.fc(x)", "self.k = 4"),
    "private attribute": model("if x.size(1) > 3:\n    x = x * self.__k\nreturn self.fc(x)", "self.__k = 2"),
    "branch with two results": model(
        "if x.size(1) > 3:\n    a, b = x, x * 2\nelse:\n    a = b = -x\nreturn self.fc(a) + b"
    ),
    "result that one arm leaves alone": model(
        "y = self.fc(x)\nif x.size(1) > 3:\n    y = x * 2\nreturn y + self.fc(x)"
    ),
    "elif": model(
        "if self.off:\n    x = x * 0\nelif x.size(1) > 3:\n    x = x * 2\nelse:\n    x = x * 3\nreturn self.fc(x)",
        "self.off = width > 8",
    ),
    "branch in a loop": model(
        "n = x.size(1)\nfor _ in range(3):\n    x = self.fc(x) * n\n    if n > 3:\n        n = n - 1\nreturn x"
    ),
    "early return": model("y = self.fc(x)\nif y.size(1) > 3:\n    return y\nz = y * 2\nreturn z + 1"),
    "conditional expression": model("return self.fc(x if x.size(1) > 3 else -x)"),
    "while": model("while x.size(1) > 2:\n    x = x[:, 1:]\nreturn self.fc(x)"),
    "raise": model("if x.dim() != 3:\n    raise ValueError('rank')\nreturn self.fc(x)"),
    "assert with a computed message": model("assert x.dim() in (3, 4), f'got {x.shape}'\nreturn self.fc(x)"),
    "type check": model("assert isinstance(x, torch.Tensor)\nreturn self.fc(x)"),
    "type check that raises": model("if not torch.is_tensor(x):\n    raise TypeError('tensor')\nreturn self.fc(x)"),
    "slice of a buffer": model("n = x.size(1)\nreturn self.fc(x) + self.table[:n]", BUFFER),
    "tensor from a size": model("return self.fc(x) / torch.tensor(x.size(1))"),
    "loop that fills a list": model(
        "y = self.fc(x)\nout = []\nfor i in range(y.size(1)):\n    out.append(y[:, i] * i)\nreturn torch.stack(out)"
    ),
    "random numbers": model("if x.size(1) > 3:\n    x = x + torch.rand(8)\nreturn self.fc(x)"),
    "several lines": model("y = (x * 2 if x.size(1) > 3\n     else x * 3)\nreturn self.fc(y)"),
    "lines of their own": model("y = (\n    x * 2\n    if x.size(1) > 3\n    else x * 3\n)\nreturn self.fc(y)"),
    "declared type of a parameter": model(
        "return self.fc(scaled(x, 2.0))",
        top="\n\ndef scaled(x, k: float):\n    y = x * k if x.size(1) > 3 else x\n    return y + 1\n",
    ),
    "constant that is filled": model("mask = torch.zeros(8)\nmask[: x.size(1)] += 1\nreturn self.fc(x) * mask"),
    "static method": model("return self.fc(self.scaled(x))")
    + "\n    @staticmethod\n    def scaled(t):\n        return t * 2 if t.size(1) > 3 else t\n",
    "closure that reads the result": model(
        "f = lambda: y\ny = x\nif x.size(1) > 3:\n    y = x * 2\nreturn self.fc(f())"
    ),
    "names that clash": model(
        "table = x.size(1)\n_index_table = 2\nreturn self.fc(x) + self.table[:table] * _index_table", BUFFER
    ),
}

UNSAFE = {
    "result that may be None": model(
        "y = None\nif x.size(1) > 3:\n    y = x * 2\nreturn self.fc(x if y is None else y)"
    ),
    "item assignment": model("y = self.fc(x)\ny[:, 0] = x[:, 1].exp()\nreturn y"),
    "item assignment through an alias": model("y = self.fc(x)\nz = y\nz[:, 0] += 1\nreturn y"),
    "setting of unknown type": model("if x.size(1) > 3:\n    x = x * self.rate\nreturn self.fc(x)", "self.rate = rate"),
    "layer in the branch": model(
        "if x.size(1) > 3:\n    x = self.drop(self.fc(x))\nreturn self.fc(x)", "self.drop = nn.Dropout()"
    ),
    "mode in the branch": model("if x.size(1) > 3:\n    x = F.dropout(x, 0.5, self.training)\nreturn self.fc(x)"),
    "parameter that is declared optional": model(
        "return self.fc(mapped(x, self.fc.weight, self.fc.bias))",
        top="\n\ndef mapped(x, w, b: torch.Tensor | None):\n    return F.linear(x, w, b) if x.size(1) > 3 else x\n",
    ),
    "context that needs a device": model(
        "with torch.autocast(x.device.type, enabled=False):\n    x = x * self.rate\nreturn self.fc(x)",
        "self.rate = rate",
    ),
    "recurrence": model("h = x[:, 0]\nfor i in range(x.size(1)):\n    h = self.fc(h + x[:, i])\nreturn h"),
}

DECLINED = {
    "can be None": model(
        "y = None\nfor _ in range(2):\n    if x.size(1) > 3:\n        y = x * 2\nreturn self.fc(x if y is None else y)"
    ),
    "may be unset": model(
        "if self.on:\n    k = 2\nif x.size(1) > 9:\n    x = x * k\nreturn self.fc(x)", "self.on = width > 8"
    ),
    "may not exist": model("if x.size(1) > 9:\n    x = x * self.k\nreturn self.fc(x)", "if width > 8:\n    self.k = 2"),
    "keep as a constant": model("if x.size(1) > 3:\n    self.table.add_(1)\nreturn self.fc(x) + self.table[0]", BUFFER),
    "changed in place": model(  # The trace does not get to the `+=`, so only its syntax tells.
        "parts = [x]\nsame = parts\nif x.size(1) > 3:\n    if x.dtype is torch.float32:\n        parts += [x]\n"
        "return self.fc(torch.cat(same, 1))"
    ),
    "is assigned": model("if x.size(1) > 3:\n    self.last = x.size(1)\nreturn self.fc(x)"),
    "cannot leave a helper": model(
        "for _ in range(3):\n    if x.sum() > 0:\n        break\n    x = self.fc(x)\nreturn x"
    ),
    "cannot store": model("act = lambda t: t * 2\nif x.size(1) > 3:\n    x = act(x)\nreturn self.fc(x)"),
    "private name": model("if x.size(1) > 3:\n    x = x * __k\nreturn self.fc(x)", top="_Model__k = 2\n"),
}


@pytest.mark.parametrize("case", SAFE)
def test_safe_extractions(case, tmp_path):
    assert HELPER.search(assert_repaired(SAFE[case], tmp_path, safe=True))


@pytest.mark.parametrize("case", UNSAFE)
def test_unsafe_extractions(case, tmp_path):
    assert HELPER.search(assert_repaired(UNSAFE[case], tmp_path, safe=False))


@pytest.mark.parametrize("reason", DECLINED)
def test_unsound_extractions_are_declined(reason, tmp_path):
    assert_declined(DECLINED[reason], tmp_path, reason)


def test_comments_and_strings_move_unchanged(tmp_path):
    forward = (
        "if x.dim() != 3:  # images\n    # say why\n    raise ValueError('''one\n  two''')  # last\nreturn self.fc(x)"
    )
    after = assert_repaired(model(forward), tmp_path, safe=True)
    assert "    if x.dim() != 3:  # images\n        # say why\n" in after
    assert "'''one\n          two''')  # last\n" in after


def test_a_test_for_none_stays_outside_the_helper(tmp_path):
    forward = (
        "if mask is not None and mask.dim() == 2:\n    mask = mask.unsqueeze(-1)\n"
        "return self.fc(x if mask is None else x * mask)"
    )
    after = fixed(model(forward, signature="x, mask=None"), tmp_path, unsafe=True).source
    assert "if mask is not None:\n            mask = _unsqueeze_mask_by_rank(mask)" in after
    network, x, mask = load(after, tmp_path), torch.randn(2, 3, 8), torch.rand(2, 3)
    torch.testing.assert_close(torch.fx.symbolic_trace(network)(x, mask), network.fc(x * mask[..., None]))
    torch.testing.assert_close(torch.fx.symbolic_trace(network, {"mask": None})(x), network.fc(x))


def test_layers_that_run_first_stay_in_the_graph(tmp_path):
    after = assert_repaired(model("return torch.as_tensor(self.fc(x))"), tmp_path, safe=True)
    assert "fc" in [node.target for node in torch.fx.symbolic_trace(load(after, tmp_path)).graph.nodes]


def test_a_layer_that_works_in_place_does_not_overtake_an_operator(tmp_path):
    forward = "y = self.fc(x)\nreturn torch.stack([y + 1, self.relu(y), *y.unsqueeze(0).unbind(0)])"
    assert_repaired(model(forward, "self.relu = nn.ReLU(inplace=True)"), tmp_path, safe=False)


def test_a_fix_that_breaks_torchscript_says_so(tmp_path):
    source = UNSAFE["setting of unknown type"]
    assert scripted(load(source, tmp_path)) and not scripted(
        load(fixed(source, tmp_path, unsafe=True).source, tmp_path)
    )
    assert "TorchScript" in fixed(source, tmp_path, unsafe=False).remaining[0].fix.unsafe_reason
    assert fxlint.check_source(source, tmp_path / "model.py", select=["FX2"])[0].fix.is_safe


def test_a_plain_function_is_wrapped_whole_where_no_part_can_move(tmp_path):
    top = """

    def shrink(x):
        for _ in range(5):
            if x.size(1) < 3:
                break
            x = x[:, 1:]
        return x
    """
    assert "@torch.fx.wrap\ndef shrink" in assert_repaired(
        model("return self.fc(shrink(x))", top=top), tmp_path, safe=False
    )


def test_equal_helpers_are_shared(tmp_path):
    check = "if x.dim() != 3:\n    raise ValueError('rank')\n"
    after = assert_repaired(model(f"{check}x = self.fc(x)\n{check}return x"), tmp_path, safe=True)
    assert after.count("def _check_rank") == 1 and after.count("        _check_rank(x)") == 2


def test_an_object_is_built_when_the_graph_runs(tmp_path):
    top = "\n\nclass Scores:\n    def __init__(self, logits):\n        self.logits = logits\n"
    network = load(fixed(model("return Scores(self.fc(x))", top=top), tmp_path, unsafe=True).source, tmp_path)
    x = torch.randn(2, 8)
    torch.testing.assert_close(torch.fx.symbolic_trace(network)(x).logits, network.fc(x))


def test_tabs_and_a_missing_import_of_torch(tmp_path):
    source = SAFE["branch"].replace("import torch\n", "").replace("    ", "\t")
    after = assert_repaired(source, tmp_path, safe=True)
    assert "import torch\n" in after and "    " not in after
    assert results(load(after, tmp_path), [(1, 3, 8)])[0][0].shape == (1, 4, 8)


def test_a_helper_that_is_traced_through_is_not_made_to_call_itself(tmp_path):
    forward = "n = []\nfor _ in range(self.k):\n    n.append(x.size(1))\nreturn self.fc(x) * torch.tensor(n).sum()"
    source = model(forward, "self.k = width")
    after = fixed(source, tmp_path, unsafe=True).source
    assert after != source
    torch.testing.assert_close(*(results(load(each, tmp_path), [(2, 3, 8)]) for each in (source, after)))
    torch.fx.symbolic_trace(load(after, tmp_path))


def test_a_variable_that_is_only_deleted_later_is_handed_back(tmp_path):
    forward = "if x.size(1) > 3:\n    y = x * 2\n    x = y + 1\nelse:\n    y = x\ndel y\nreturn self.fc(x)"
    assert_repaired(model(forward), tmp_path, safe=True)


@pytest.mark.parametrize("read", ["eval('y')", "locals()['y']", "vars()['y']"])
def test_no_fix_is_safe_where_variables_are_read_by_their_names(tmp_path, read):
    source = model(f"y = x\nif x.size(1) > 3:\n    y = x * 2\nreturn self.fc({read})")
    [finding] = fixed(source, tmp_path, unsafe=False).remaining
    assert "`locals`" in finding.fix.unsafe_reason


def test_a_layer_exists_in_a_held_model_whose_constructor_raises_where_it_makes_none(tmp_path):
    inner = model(
        "parts = x.split(1, dim=1)\nif self.kind == 'each':\n    out = [self.mix(part) for part in parts]\n"
        "else:\n    out = [x]\ny = torch.cat(out, dim=1)\ny = y.relu()\nreturn y",
        "self.kind = kind\nif kind == 'each':\n    self.mix = nn.Linear(8, 8)\n"
        "elif kind == 'all':\n    self.mix = nn.Identity()\nelse:\n    raise ValueError(kind)",
    )
    inner = re.sub(r"def __init__\(.*\)", "def __init__(self, kind)", inner.replace("class Model", "class Inner"))
    holder = """
class Model(nn.Module):
    def __init__(self, kind="each"):
        super().__init__()
        self.inner = Inner(kind)

    def forward(self, x):
        return self.inner(x) + self.inner(x * 2)
"""
    assert_repaired(inner + holder, tmp_path, safe=False)


def test_a_parameter_that_is_declared_an_array_is_no_argument_for_a_helper(tmp_path):
    scaled = "def scaled(x, c: np.ndarray):\n    if x.size(1) > 3:\n        x = x * c[0]\n    return x"
    top = f"import numpy as np\n\n{scaled}"
    source = model("return scaled(x, self.c)", "self.c = np.ones(4).reshape(-1)", top)
    assert "def _" not in fixed(source, tmp_path, unsafe=False).source.replace("def __init__", "")


def test_a_result_that_a_caller_tests_does_not_become_a_proxy(tmp_path):
    top = "def is_long(x):\n    if x.size(1) > 3:\n        return True\n    return False"
    source = model("return self.fc(x) if is_long(x) else -self.fc(x)", top=top)
    [finding] = fxlint.check_source(source, tmp_path / "model.py", isolated=True)
    assert not (finding.fix and finding.fix.is_safe)
