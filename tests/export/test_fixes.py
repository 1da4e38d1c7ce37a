"""A fix makes the model export, keeps what it computes, and suits its other tracers."""

import pytest

import fxlint
from export.referee import eager_results, fresh_and_quiet, loaded, model, torch, verdict

TRACED = "\n\ndef traced():\n    return torch.fx.symbolic_trace(build().eval())\n"
WHERE = "if y.sum() > 0:\n    y = y * 2"
LAYER = "y = self.layer(y) if y.sum() > 0 else y"
CHECK = 'if (ids > 9).any():\n    raise ValueError("too large")'

FIXED = {
    "torch.where(y.sum() > 0, y * 2, y)": model(WHERE),
    "torch.where(~(y.sum() > 0), y.relu(), -y)": model("if not y.sum() > 0:\n    y = y.relu()\nelse:\n    y = -y"),
    "return torch.where(ids[0, 0].bool(), y / y.sum(), y)": model("if ids[0, 0]:\n    return y / y.sum()"),
    "torch.where(h.sum() > 0, -h, h)": model(
        "y = flip(y) + flip(x)", top="def flip(h):\n    return -h if h.sum() > 0 else h"
    ),
    "torch.cond(y.sum() > 0, lambda: self.layer(y), lambda: y.clone(), ())": model(LAYER),
    'torch._check((~(ids > 9).any()).item(), lambda: "too large")': model(CHECK),
    'torch._check((ids.max() < 9).item(), lambda: "expected ids.max() < 9")': model("assert ids.max() < 9"),
    "torch.compiler.is_exporting() or ids.max() < 9 and": model("assert ids.max() < 9 and ids.min() > 0"),
    "D.Normal(y, 1.0, validate_args=False)": model("y = D.Normal(y, 1.0).log_prob(x)"),
    "y * x.shape[0]": model("y = y * len(x)", rows='Dim("batch")'),
}


def fix(source, tmp_path, **options):
    (path := tmp_path / "model.py").write_text(source)
    return fxlint.fix_source(source, path, isolated=True, **options)


@pytest.mark.parametrize("code", FIXED)
def test_the_fixed_model_exports_and_computes_the_same(tmp_path, code):
    fixed = fix(FIXED[code], tmp_path, unsafe_fixes=True).source
    assert code in fixed
    assert verdict(fixed) == "ok"
    with fresh_and_quiet():
        torch.testing.assert_close(eager_results(fixed), eager_results(FIXED[code]))


@pytest.mark.parametrize("body", [WHERE, LAYER, CHECK])
def test_a_branch_has_no_safe_fix(tmp_path, body):
    assert fix(model(body), tmp_path).source == model(body)


@pytest.mark.parametrize(
    "body",
    [
        "if y.sum() > 0:\n    y = y + torch.randn_like(y)",
        "if y.sum() > 0:\n    y = y.add_(1)",
        "if y.sum() > 0:\n    y = y * 2\n    x = y",
        "if y.sum() > 0 and x.sum() > 0:\n    y = y * 2",
        "try:\n    y = y * 2 if y.sum() > 0 else y\nexcept KeyError:\n    pass",
    ],
)
def test_a_branch_that_does_more_than_choose_is_left(tmp_path, body):
    assert fix(model(body), tmp_path, unsafe_fixes=True).source == model(body)


@pytest.mark.parametrize(("body", "code"), [(WHERE, "torch.where("), (CHECK, "torch._assert_async(")])
def test_under_fx_and_export_the_fix_suits_both(tmp_path, body, code):
    source = model(body) + TRACED
    assert fix(source, tmp_path).source == source
    fixed = fix(source, tmp_path, unsafe_fixes=True).source
    assert code in fixed and "wrap" not in fixed
    assert verdict(fixed) == "ok"
    module = loaded(fixed)
    assert module.traced()(*module.inputs(3)).shape == (3, 5, 4)


def test_a_fix_for_one_tracer_alone_is_declined(tmp_path):
    source = model(LAYER) + TRACED
    result = fix(source, tmp_path, unsafe_fixes=True)
    assert result.source == source
    assert sorted((each.code, "torch.fx" in each.declined) for each in result.remaining) == [
        ("FX201", False),
        ("FX501", True),
    ]


def test_a_stop_of_fx_alone_keeps_its_fix(tmp_path):
    fixed = fix(model("if x.size(1) > 2:\n    y = y * 2") + TRACED, tmp_path, unsafe_fixes=True)
    assert "torch.fx.wrap" in fixed.source and not fixed.remaining
    assert verdict(fixed.source) == "ok"
