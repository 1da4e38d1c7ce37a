"""What happens at the limits: a cut is reported, costs no finding, and invents none."""

import gc

import pytest

from fxlint.budget import Exhausted
from fxlint.checker import Checker
from fxlint.options import AnalysisOptions
from fxlint.tracer.machine import Machine
from tracing.support import RULES, check, offences, really_traces, write

DEFECT = """
class Model(nn.Module):
    def forward(self, x: torch.Tensor):
        x = x / len(x)
"""


def test_a_cut_names_its_model_and_keeps_what_was_found(tmp_path, monkeypatch):
    monkeypatch.setattr("fxlint.budget.MAX_WORK", 500)
    path = write(tmp_path, model=DEFECT + "        x = x + 1\n" * 100)
    result = Checker(AnalysisOptions(), RULES).check(path)
    assert set(result.exhausted) == {("Model", "the limit of work")}
    assert [finding.code for finding in result.findings] == ["FX205"]


@pytest.mark.parametrize(("failure", "reason"), [(Exhausted("a limit"), "reached a limit"), (KeyError(), "internal")])
def test_a_fix_that_cannot_be_planned_leaves_its_finding(tmp_path, monkeypatch, failure, reason):
    def fail(*args, **options):
        raise failure

    path = write(tmp_path, model=DEFECT + "        return x\n")
    assert check(path)[0].fix
    monkeypatch.setattr("fxlint.rewrite.draft.Draft.__init__", fail)
    (finding,) = Checker(AnalysisOptions(), RULES).check(path).findings
    assert (finding.code, finding.fix) == ("FX205", None) and reason in finding.declined


@pytest.mark.parametrize("flags", [3, 12, 60])
def test_no_number_of_flags_leads_into_a_wrapped_function(tmp_path, flags):
    source = """
@torch.fx.wrap
def scaled(x):
    return x * len(x) if x.sum() > 0 else x * int(x.size(0))

class Model(nn.Module):
    def __init__(self, flags=(True,) * 99):
        super().__init__()
"""
    source += "".join(f"        self.flag{n} = flags[{n}]\n" for n in range(flags))
    source += "\n    def forward(self, x):\n        y = None\n"
    source += "".join(
        f"        if self.flag{n}:\n            y = x + {n} if y is None else y * x\n" for n in range(flags)
    )
    path = write(tmp_path, model=source + "        return x if y is None else scaled(y)\n")
    assert really_traces(path) and offences(path) == []


def test_a_trace_holds_no_interpreter(tmp_path):
    (trace,) = Checker(AnalysisOptions(), []).traces(write(tmp_path, model=DEFECT))
    gc.collect()
    assert trace.name == "Model" and not any(type(each) is Machine for each in gc.get_objects())
