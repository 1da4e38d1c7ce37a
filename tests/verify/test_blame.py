"""A trace that stops is excused only by a finding at that very place."""

import pytest

from fxlint.findings import Finding, Position, Span
from fxlint.verify.blame import Evidence, judge
from fxlint.verify.protocol import Check, Outcome, Place
from fxlint.verify.results import StaticVerdict


@pytest.mark.parametrize(("name", "status"), [("model.py", "preexisting"), ("helpers.py", "failed")])
def test_a_finding_on_the_same_row_of_another_file_excuses_nothing(tmp_path, name, status):
    folder = tmp_path.resolve()
    span = Span(folder / "model.py", Position(7, 9), Position(7, 20))
    static = StaticVerdict((Finding("FX201", "traced-branch", span, "Tracing stops"),))
    before = Outcome([Check("trace", "failed", "a branch", "trace")])
    after = Check("trace", "failed", "a length", "trace", place=Place(str(folder / name), 7, "forward", "len(x)"))
    assert judge(after, before, Evidence(lambda _: "", lambda: static, lambda: static)).status == status
