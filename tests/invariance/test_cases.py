"""Each written case gets its findings: cold, warm, after each of its edits, and in a run on one file."""

import json

import pytest

from invariance.markdown import CASES
from invariance.projects import check, with_positions, write


def assert_as_expected(findings, state, root):
    found = with_positions(findings, root)
    assert [each[:3] for each in found] == [each[:3] for each in state.expected]
    for (*_, tier), expected in zip(found, state.expected, strict=True):
        assert expected.tier in (None, tier), expected


@pytest.mark.parametrize("name", CASES)
def test_cold_warm_and_after_edits(root, name):
    cache = root.parent / "cache"
    for state in CASES[name]:
        fresh = check(write(root, state.files))
        assert_as_expected(fresh, state, root)
        assert check(root, cache_dir=cache) == fresh
        assert check(root, cache_dir=cache) == fresh


@pytest.mark.parametrize("name", CASES)
def test_a_run_on_one_file_has_all_of_its_findings(root, name):
    state = CASES[name][0]
    whole = check(write(root, state.files))
    for path in sorted(root.rglob("*.py")):
        alone = check(path)
        assert [f for f in alone if f.span.path == path] == [f for f in whole if f.span.path == path]
        assert set(with_positions(alone, root)) <= set(with_positions(whole, root))


@pytest.mark.parametrize("length", [10, 95, 120, 500])
def test_the_length_of_an_inherited_method(root, length):
    state = CASES["an_inherited_method_that_chooses_the_steps"][0]
    settings = "".join(f"        self.setting_{n} = width\n" for n in range(length))
    write(root, state.files | {"base.py": state.files["base.py"] + settings})
    assert_as_expected(check(root), state, root)


def test_a_run_on_one_root_reports_nothing_of_another(root):
    write(root, CASES["two_declared_roots_that_share_nothing"][0].files)
    assert check(root / "sound.py") == []


def test_large_files_leave_no_variant_out(root):
    state = CASES["one_variant_of_many_turns_a_setting_on"][0]
    files = state.files | {f"views_{n}.py": state.files["views.py"] + "# padding\n" * 2000 for n in range(8)}
    files["orders.py"] += "# padding\n" * 9000
    assert_as_expected(check(write(root, files) / "norm.py"), state, root)


def test_a_run_on_a_helper_is_the_same_with_a_cache_and_without(root):
    files, cache = CASES["one_variant_of_many_turns_a_setting_on"][0].files, root.parent / "cache"
    check(write(root, files) / "norm.py", cache_dir=cache)
    write(root, files | {"views.py": files["views.py"].replace("pass", "def forward(self, x): return len(x)")})
    assert check(root / "norm.py", cache_dir=cache) == check(root / "norm.py") == check(root)


def test_a_notebook_reaches_a_helper(root):
    files = dict(CASES["a_helper_behind_a_package"][0].files)
    lines = files.pop("shop/net.py").replace("from . import", "from shop import").splitlines(keepends=True)
    cell = {"cell_type": "code", "source": lines, "metadata": {}, "outputs": [], "execution_count": None}
    write(root, files | {"net.ipynb": json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1)})
    assert [finding.code for finding in check(root / "shop/ops/scaling.py")] == ["FX205"]


def test_a_target_of_another_configuration_reaches_a_file(root):
    files = CASES["a_function_that_only_the_configuration_passes_in"][0].files
    steps = {".git/HEAD": "", "library/pyproject.toml": "", "library/steps.py": files["steps.py"]}
    write(root, steps | {f"service/{name}": files[name] for name in ("fxlint.toml", "apply.py")})
    assert check(root / "library/steps.py") == check(root) != []


def test_a_model_reaches_a_file_below_a_configuration_of_its_own(root, monkeypatch):
    monkeypatch.chdir(write(root, CASES["a_helper_behind_a_package"][0].files | {"shop/ops/fxlint.toml": ""}))
    assert check(root / "shop/ops/scaling.py") == check(root) != []
