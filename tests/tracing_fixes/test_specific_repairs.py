"""The rewrites that need no helper."""

import pytest

import fxlint
from tracing_fixes.harness import assert_declined, assert_repaired, fixed, load, model, results, torch

SAFE = {
    "len of an annotated tensor": (model("return self.fc(x) / len(x)", signature="x: torch.Tensor"), "x.shape[0]"),
    "len of a bare argument": (model("return self.fc(x) / len(x)"), "x.shape[0]"),
    "len of a shape": (model("y = self.fc(x)\nreturn y / len(y.shape)"), "y.dim()"),
    "separate sizes": (model("return self.fc(x) + torch.ones(x.size(0), 1, 8)"), "torch.ones((x.size(0), 1, 8))"),
    "sizes of a buffer": (
        model("return self.fc(x) + self.b.expand(x.size(0), 1, -1)", "self.register_buffer('b', torch.rand(8))"),
        "expand((x.size(0), 1, -1))",
    ),
    "starred shape": (model("return self.fc(x).view(*x.shape[:-1], 2, 4)"), "view(x.shape[:-1] + (2, 4))"),
    "starred shape in the middle": (
        model("lead = x.shape[:2]\nreturn self.fc(x).reshape(1, *lead, -1)"),
        "reshape((1,) + lead + (-1,))",
    ),
    "starred shape in a tuple": (model("return self.fc(x).view((*x.shape, 1))"), "view(x.shape + (1,))"),
    "star among values": (
        model("b, n, _, k = *x.shape, 2\nreturn self.fc(x).view(b, n, k, -1)"),
        "(b, n, _), k = x.shape, 2",
    ),
    "unused starred target": (model("*_, n, d = x.shape\nreturn self.fc(x) * n / d"), "n, d = x.shape[-2:]"),
    "starred target used as sizes": (
        model("*lead, d = x.shape\nreturn self.fc(x).view(*lead, 2, d // 2)"),
        "lead, (d,) = x.shape[:-1], x.shape[-1:]",
    ),
    "map over chunks": (
        model("q, k = map(lambda t: t * 2, self.fc(x).chunk(2, -1))\nreturn q - k"),
        "q, k = self.fc(x).chunk(2, -1)\n        q, k = map(lambda t: t * 2, (q, k))",
    ),
    "map that reads its own target": (
        model("q = x[..., :4]\nq, k = (t * q for t in self.fc(x).chunk(2, -1))\nreturn q - k"),
        "piece0, piece1 = self.fc(x).chunk(2, -1)",
    ),
    "loop over listed splits": (
        model("y = 0\nfor t in self.fc(x).split([3, 5], -1):\n    y = y + t.sum(-1)\nreturn y"),
        "for t in (piece0, piece1):",
    ),
    "max": (model("return self.fc(x) * max(x.size(1), 4)"), 'torch.fx.wrap("max")'),
    "int": (model("return self.fc(x)[:, : int(x.size(1) * 0.7)]"), 'torch.fx.wrap("int")'),
}

UNSAFE = {
    "assert": (model("assert x.dim() == 3, 'rank'\nreturn self.fc(x)"), "torch._assert(x.dim() == 3, 'rank')"),
    "assert of two conditions": (
        model("assert x.dim() == 3 and x.size(2) == 8\nreturn self.fc(x)"),
        'torch._assert(x.size(2) == 8, "expected x.size(2) == 8")',
    ),
    "layer built in forward": (
        model("return nn.Softmax(dim=self.axis)(self.fc(x))", "self.axis = 1"),
        "self.softmax = nn.Softmax(dim=self.axis)",
    ),
    "chunks that feed layers": (
        model(
            "parts = list(x.chunk(2, 1))\nfor layer in self.steps:\n    parts.append(layer(parts[-1]))\n"
            "return torch.cat(parts, 1)",
            "self.steps = nn.ModuleList([nn.Linear(8, 8)])",
        ),
        "parts = [piece0, piece1]",
    ),
    "names on both sides of a star": (
        model("b, *_, d = x.shape\nreturn self.fc(x) * b / d"),
        "x.shape[:1], x.shape[-1:]",
    ),
}


@pytest.mark.parametrize("case", SAFE)
def test_safe_rewrites(case, tmp_path):
    source, expected = SAFE[case]
    assert expected in assert_repaired(source, tmp_path, safe=True)


@pytest.mark.parametrize("case", UNSAFE)
def test_unsafe_rewrites(case, tmp_path):
    source, expected = UNSAFE[case]
    assert expected in assert_repaired(source, tmp_path, safe=False)


def test_the_graph_keeps_an_assertion(tmp_path):
    source = assert_repaired(UNSAFE["assert"][0], tmp_path, safe=False)
    with pytest.raises(AssertionError, match="rank"):
        torch.fx.symbolic_trace(load(source, tmp_path))(torch.ones(2, 8))


def test_int_is_not_wrapped_where_the_file_needs_the_type(tmp_path):
    forward = "scale = 2 if isinstance(self.k, int) else 1\nreturn self.fc(x) * int(x.size(1) / 2) * scale"
    assert 'wrap("int")' not in assert_repaired(model(forward, "self.k = width"), tmp_path, safe=True)


def test_a_starred_target_stays_a_list_where_that_matters(tmp_path):
    source = model("*lead, d = x.shape\nreturn self.fc(x).view(lead + [2, 4])")
    after = fixed(source, tmp_path, unsafe=True).source
    assert "x.shape[:-1]" not in after
    torch.testing.assert_close(*(results(load(each, tmp_path), [(2, 3, 8)]) for each in (source, after)))


def test_dropout_built_in_forward_still_drops_in_eval_mode(tmp_path):
    after = assert_repaired(model("return nn.Dropout(0.5)(self.fc(x))"), tmp_path, safe=True)
    assert "self.dropout" not in after


def test_a_weighted_loss_adds_no_key_to_the_checkpoint(tmp_path):
    forward = "return nn.BCEWithLogitsLoss(pos_weight=self.w)(self.fc(x), x.sigmoid())"
    source = model(forward, "self.w = rate").replace("rate=0.5", "rate=torch.ones(8)")
    assert "self.w)" not in assert_repaired(source, tmp_path, safe=True).partition("def forward")[0]


def test_len_of_what_may_be_a_list_is_not_safe(tmp_path):
    top = "\n\ndef count(items):\n    return len(items)\n"
    source = model("y = self.fc(x)\nreturn y / count(y)", top=top)
    assert fixed(source, tmp_path, unsafe=False).source == source


def test_len_that_one_caller_gives_a_list_keeps_working_for_it(tmp_path):
    top = "\n\ndef count(items):\n    return len(items)\n"
    source = model("y = self.fc(x)\nreturn y / count(y) * count([y, y, y])", top=top)
    assert "return len(items)" in assert_repaired(source, tmp_path, safe=True)


def test_einops_functions_are_wrapped_by_name(tmp_path):
    pytest.importorskip("einops")
    forward = "y = rearrange(self.fc(x), 'b n d -> b d n')\nreturn einops.reduce(y, 'b d n -> b d', 'mean')"
    after = assert_repaired(model(forward, top="import einops\nfrom einops import rearrange\n"), tmp_path, safe=True)
    assert "from einops import reduce\n" in after and after.count("torch.fx.wrap(") == 2


def test_einops_layers_get_a_traceable_subclass(tmp_path):
    pytest.importorskip("einops")
    init = "self.net = nn.Sequential(Rearrange('b n (h d) -> b h n d', h=2), Reduce('b h n d -> b h', 'max'))"
    source = model("return self.net(self.fc(x))", init, "from einops.layers.torch import Rearrange, Reduce\n")
    assert "TorchScript" in fxlint.check_source(source, tmp_path / "model.py")[0].fix.unsafe_reason
    assert "class _TraceableRearrange(Rearrange):" in assert_repaired(source, tmp_path, safe=False)


def test_a_wrap_lost_on_import_is_repeated(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "pyproject.toml").write_text("")
    (tmp_path / "even_padding.py").write_text(
        "import torch\n\n\n@torch.fx.wrap\ndef evened(x):\n    return x[:, 1:] if x.size(1) % 2 else x\n"
    )
    source = model("return self.fc(trim(x))", top="from even_padding import evened as trim\n")
    assert 'torch.fx.wrap("trim")' in assert_repaired(source, tmp_path, safe=True)


def test_an_import_that_may_fail_is_not_wrapped_by_name(tmp_path):
    pytest.importorskip("einops")
    top = "try:\n    from einops import rearrange\nexcept ImportError:\n    pass\n"
    after = assert_repaired(model("return rearrange(self.fc(x), 'b n d -> n b d')", top=top), tmp_path, safe=True)
    assert "torch.fx.wrap(" not in after


def test_an_inherited_rank_check_is_left_alone(tmp_path):
    top = "\n\nclass Norm(nn.BatchNorm1d):\n    def forward(self, x):\n        return super().forward(x).relu()\n"
    assert_declined(model("return self.norm(x)", "self.norm = Norm(8)", top), tmp_path, "statistics")
