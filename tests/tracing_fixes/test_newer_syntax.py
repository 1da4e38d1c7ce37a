"""A fix copes with syntax that the running Python lacks, or says why it cannot."""

import sys

import pytest

from tracing_fixes.harness import fixed, model

REQUOTED = """f"wanted {", ".join(["rows", "columns"])}" """
BOTH_QUOTES = """f"wanted {y.size("it's")}" """
TEMPLATE = 't"wanted {y}"'


def outcome(forward, folder, edit=("", "")):
    source = model(forward).replace(*edit)
    result = fixed(source, folder, unsafe=True)
    assert "FX004" not in [finding.code for finding in result.remaining]
    return result.source != source, result


def test_a_string_that_only_needs_other_quotes_moves_as_it_is(tmp_path):
    is_fixed, result = outcome(f"assert x.dim() == 2, {REQUOTED}\nreturn x", tmp_path)
    assert is_fixed and result.remaining == [] and REQUOTED.strip() in result.source


@pytest.mark.parametrize(("string", "since"), [(BOTH_QUOTES, (3, 12)), (TEMPLATE, (3, 14))])
@pytest.mark.parametrize(
    "forward",
    [
        "y = x + 1\nif x.sum() > 0:\n    print(STRING)\n    x = -x\nreturn x",
        "y = x + 1\nassert x.sum() > 0, STRING\nreturn x",
    ],
)
def test_a_variable_that_only_a_newer_string_reads_is_never_left_behind(tmp_path, forward, string, since):
    is_fixed, result = outcome(forward.replace("STRING", string), tmp_path)
    if sys.version_info < since:
        assert not is_fixed and "run fxlint with a newer Python" in result.remaining[0].declined
    else:
        helper = result.source.partition("class Model")[0]
        assert is_fixed and (string.strip() not in helper or "y" in helper.partition("def ")[2].partition(":\n")[0])


def test_newer_syntax_in_another_function_holds_no_fix_back(tmp_path):
    other = ("class Model", f"def describe(y):\n    return {BOTH_QUOTES}\n\n\nclass Model")
    assert outcome("assert x.dim() == 2\nreturn x", tmp_path, other)[0]


@pytest.mark.parametrize("edit", [("Model(", "Model[S: int, T]("), ("forward(", "forward[T](")])
def test_code_that_names_a_type_parameter_stays_in_its_reach(tmp_path, edit):
    branch = "if x.sum() > 0:\n    x = x * int(bool({}))\nreturn x"
    is_fixed, result = outcome(branch.format("T"), tmp_path, edit)
    assert not is_fixed and "only works in the function" in result.remaining[0].declined
    assert outcome(branch.format("2"), tmp_path, edit)[0]
