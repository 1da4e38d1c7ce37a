"""A fix is only written if tracing again shows its place to be sound."""

import pytest

import fxlint
from tracing_fixes.harness import assert_repaired, model

NOT_CURED = {
    "key of a dict": "rank = len(x.shape)\nreturn self.fc(x) * {3: 2.0}.get(rank, 1.0)",
    "formatted string": "kind = f'r{len(x.shape)}'\nreturn self.fc(x) * (2.0 if kind == 'r3' else 1.0)",
    "library that cannot be read": "import vendor\nreturn vendor.pool(self.fc(x), len(x.shape))",
}


@pytest.mark.parametrize("case", NOT_CURED)
@pytest.mark.parametrize("unsafe", [False, True])
def test_a_finding_stays_rather_than_turn_into_an_unknown(tmp_path, case, unsafe):
    source = model(NOT_CURED[case])
    result = fxlint.fix_source(source, tmp_path / "model.py", isolated=True, unsafe_fixes=unsafe)
    assert result.source == source and [each.code for each in result.remaining] == ["FX205"]
    assert not unsafe or ["was withdrawn" in each for each in result.warnings] == [True]


def test_the_same_fix_is_kept_where_the_graph_records_its_result(tmp_path):
    assert "x.ndim" in assert_repaired(model("y = self.fc(x)\nreturn y * len(x.shape)"), tmp_path, safe=True)


def test_a_withdrawn_fix_does_not_take_along_those_of_other_functions(tmp_path):
    sound = model("return self.fc(x) * len(x.shape)").partition("\n\n\n")[2].replace("Model", "Sound")
    source = f"{model(NOT_CURED['key of a dict'])}\n\n{sound}"
    result = fxlint.fix_source(source, tmp_path / "model.py", isolated=True, unsafe_fixes=True)
    assert [each.scope for each in result.remaining] == ["Model.forward"]
    assert source != result.source


def test_a_numpy_number_is_not_taken_for_one_once_a_method_may_replace_it(tmp_path):
    source = model("return self.fc(x) / self.norm", "self.norm = np.sqrt(width)", "import numpy as np\n")
    source += "\n    def fit(self, x):\n        self.norm = x.norm(dim=-1, keepdim=True)\n"
    [finding] = fxlint.check_source(source, tmp_path / "model.py", isolated=True)
    assert not (finding.fix and finding.fix.is_safe)


def test_a_function_is_not_wrapped_if_the_stop_only_moves_to_its_caller(tmp_path):
    top = "def is_fast(device):\n    if device.type == 'cuda':\n        return True\n    return False\n"
    forward = "if is_fast(x.device):\n    self.calls += 1\n    return self.fc(x)\nreturn x"
    source = model(forward, "self.calls = 0", top)
    result = fxlint.fix_source(source, tmp_path / "model.py", isolated=True, select=["FX2"], unsafe_fixes=True)
    assert result.source == source and "it would cause FX201 at `is_fast(x.device)`" in result.warnings[0]
