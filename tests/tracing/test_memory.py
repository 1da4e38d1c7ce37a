"""What is kept in memory changes the work, and never a result."""

import gc
import shutil
import weakref
from pathlib import Path

import pytest

from fxlint.checker import Checker
from fxlint.engine.order import by_shared_imports
from fxlint.options import AnalysisOptions
from fxlint.registry import load_rules
from fxlint.source.search import WordSearch
from fxlint.tracer.summaries import store
from tracing.support import write
from tracing.test_effort import BOTTOM, GROUP, HOLDER_OF_GROUP, LONG_METHOD

FIXTURES = Path(__file__).parents[2] / "fixtures"
HEIR = """
from everything import Level0, Long

class Model(Long):
    def __init__(self):
        super().__init__()
        self.inner = Level0()

    def forward(self, x):
        return F.dropout(self.inner(self.mix(x)), 0.5, self.training)
"""


@pytest.fixture
def project(tmp_path):
    models = {f"{kind}{n}": text for n in range(6) for kind, text in (("heir", HEIR), ("holder", HOLDER_OF_GROUP))}
    write(tmp_path, group=GROUP, base=BOTTOM + LONG_METHOD, everything="from base import *\n", **models)
    shutil.copytree(FIXTURES, tmp_path / "fixtures")
    return sorted(tmp_path.rglob("*.py"))


@pytest.mark.parametrize("shares", [(1,), (0,), (0.9, 1, 0.5)])
def test_letting_go_of_modules_changes_no_result(project, shares, monkeypatch):
    monkeypatch.setattr(store, "_STEPS_UNTIL_IDLE", 0)
    keeping, forgetting = (Checker(AnalysisOptions(), load_rules()) for _ in range(2))
    codes = set()
    for number, path in enumerate(project * 2):
        kept, result = keeping.check(path), forgetting.check(path)
        forgetting.let_go(shares[number % len(shares)])
        assert (result.findings, result.lookups, result.crashes) == (kept.findings, kept.lookups, [])
        codes |= {finding.code for finding in result.findings}
    assert codes >= {"FX101", "FX205", "FX301"}
    assert forgetting.steps > keeping.steps


def test_a_module_that_is_let_go_is_freed_without_the_collector(project):
    checker, path = Checker(AnalysisOptions(), load_rules()), next(each for each in project if each.stem == "heir0")
    gc.disable()
    try:
        checker.check(path)
        method = weakref.ref(checker.source(path).tree.body[-1].body[-1].body[0])
        assert method()
        checker.let_go(0)
        assert method() is None
    finally:
        gc.enable()


def test_files_come_next_to_the_module_that_they_import(tmp_path):
    padding = "# padding\n" * 30_000
    files = {f"base_{name}": padding for name in "abcd"}
    files |= {f"user{n}_{name}": f"from base_{name} import Model\n" for n in range(2) for name in "abcd"}
    write(tmp_path, **files)
    paths = sorted(tmp_path.glob("*.py"))
    order = by_shared_imports(paths, {})
    assert sorted(order) == list(range(len(paths)))
    assert "".join(paths[index].stem[-1] for index in order) == "aaabbbcccddd"


def test_the_index_of_words_agrees_with_a_scan(tmp_path):
    write(tmp_path, **{f"file{n}": f"word{n} = word{n + 1}.word{n}_longer\n" for n in range(100)})
    search = WordSearch({})
    for n in range(1, 100):
        assert {path.stem for path in search.files_with(tmp_path, f"word{n}")} == {f"file{n - 1}", f"file{n}"}
    assert not search.files_with(tmp_path, "word")
