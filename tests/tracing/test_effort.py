"""The work grows with the size of the source, however calls, children and conditions multiply."""

import pytest

from fxlint.checker import Checker
from fxlint.options import AnalysisOptions
from tracing.support import RULES, offences, write

BOTTOM = """
def step0(x):
    return x / len(x)

class Level0(nn.Module):
    def forward(self, x: torch.Tensor):
        return step0(x)
"""


def call_chain(size):
    steps = "".join(f"\ndef step{n + 1}(x):\n    return step{n}(x) + step{n}(x)\n" for n in range(size))
    return BOTTOM + steps + f"\nclass Model(nn.Module):\n    def forward(self, x):\n        return step{size}(x)\n"


def nested_children(size):
    level = """
class Level{}(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = Level{inner}(), Level{inner}()
        for module in self.modules():
            module.touched = True

    def forward(self, x):
        return self.left(x) + self.right(x)
"""
    return BOTTOM + "".join(level.format(n + 1, inner=n) for n in range(size))


def many_subclasses(size):
    heir = "\nclass Heir{}(Level0):\n    def forward(self, x):\n        return super().forward(x) * 2\n"
    return BOTTOM + "".join(heir.format(n) for n in range(size))


def validations(size):
    step = """
        if self.options.first{n} and x.dtype is None or self.options.shared:
            if self.options.second{n} and self.options.first0:
                raise ValueError
            x = x.relu() if self.options.second0 else None
"""
    body = "".join(step.format(n=n) for n in range(size))
    return BOTTOM + f"\nclass Model(nn.Module):\n    def forward(self, x):{body}        return x\n"


def effort(folder, source):
    path = write(folder, model=source)
    assert offences(path) == [("FX205", "len(x)")]
    traces = Checker(AnalysisOptions(), []).traces(path)
    return sum(trace.machine.steps + len(trace.machine.built) for trace in traces), traces


@pytest.mark.parametrize("shape", [call_chain, nested_children, many_subclasses, validations])
def test_twice_the_source_is_not_much_more_than_twice_the_work(tmp_path, shape):
    small, few = effort(tmp_path, shape(20))
    large, many = effort(tmp_path, shape(40))
    assert large <= 2.5 * small
    assert sum(len(trace.conditions) for trace in many) <= 8 * sum(len(trace.conditions) for trace in few)


def test_a_file_has_the_same_findings_whatever_was_checked_before(tmp_path):
    source = """
    import {other}

    class Model(nn.Module):
        def __init__(self, depth):
            super().__init__()
            self.inner = {other}.Model(depth - 1) if depth else nn.ReLU()

        def forward(self, x: torch.Tensor):
            return self.inner(x) / len(x)
    """
    path = write(tmp_path, model=source.format(other="other"), other=source.format(other="model"))
    alone = Checker(AnalysisOptions(), RULES).check(path).findings
    shared = Checker(AnalysisOptions(), RULES)
    shared.check(tmp_path / "other.py")
    assert shared.check(path).findings == alone
    assert [finding.span.path.name for finding in alone] == ["model.py", "other.py"]
