"""The work grows with the size of the source, however calls, children and conditions multiply."""

import pytest

from fxlint.checker import Checker
from fxlint.options import AnalysisOptions
from fxlint.registry import load_rules
from tracing.support import RULES, offences, spanned, write

BOTTOM = """
def step0(x):
    return x / len(x)

class Level0(nn.Module):
    def forward(self, x: torch.Tensor):
        return step0(x)
"""
LONG = 200
LONG_METHOD = (
    "\nclass Long(nn.Module):\n    def forward(self, x):\n        return self.mix(x)\n\n    def mix(self, x):\n"
    + "        x = x.relu() + 1\n" * LONG
    + "        return x\n"
)
GROUP = """
from torchrec import EmbeddingBagCollection, KeyedJaggedTensor

@torch.fx.wrap
def fold(ids):
    return KeyedJaggedTensor(ids.keys(), ids.values() % 7, lengths=ids.lengths())

class Group(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.ebc = EmbeddingBagCollection(tables)

    def forward(self, batch):
        return self.ebc(fold(batch.ids)).values()
"""
HOLDER_OF_GROUP = """
from group import Group

class Model(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.group, self.head = Group(tables), nn.Linear(8, 1)

    def forward(self, batch):
        return self.head(self.group(batch))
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


def name_tables(size):
    """A collection under keys that come from the configuration."""
    step = """
        for group in config.groups{n}:
            for feature in group.features:
                if feature.sparse:
                    names[feature.name][group.name] = feature.table + group.suffix if group.suffix else feature.table
                    feature.table = names[feature.name][group.name]
"""
    start = """
from collections import defaultdict

class Model(Level0):
    def __init__(self, config):
        super().__init__()
        names = defaultdict(dict)"""
    return BOTTOM + start + "".join(step.format(n=n) for n in range(size))


def holders(size, child="Level0"):
    holder = """
class Holder{}(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = {}()

    def forward(self, x):
        return self.inner(x) * 2
"""
    return BOTTOM * (child == "Level0") + "".join(holder.format(n, child) for n in range(size))


def heirs_of_a_long_method(size):
    heir = "\nclass Heir{}(Long):\n    def forward(self, x):\n        return self.mix(x) * 2\n"
    return BOTTOM + LONG_METHOD + "".join(heir.format(n) for n in range(size))


def holders_of_a_long_method(size):
    return BOTTOM + LONG_METHOD + holders(size, "Long")


def effort(folder, source):
    checker = Checker(AnalysisOptions(), load_rules())
    result = checker.check(write(folder, model=source))
    assert (result.crashes, result.exhausted) == ([], [])
    assert [(finding.code, spanned(finding.span)) for finding in result.findings] == [("FX205", "len(x)")]
    return checker.steps


@pytest.mark.parametrize("shape", [call_chain, nested_children, many_subclasses, validations, name_tables, holders])
def test_twice_as_much_new_source_is_about_twice_as_much_new_work(tmp_path, shape):
    small, medium, large = (effort(tmp_path, shape(size)) for size in (10, 20, 40))
    assert large - medium <= 2.1 * (medium - small)


@pytest.mark.parametrize("shape", [heirs_of_a_long_method, holders_of_a_long_method])
def test_a_method_is_not_run_again_for_each_class_that_reaches_it(tmp_path, shape):
    assert effort(tmp_path, shape(30)) - effort(tmp_path, shape(10)) < 20 * LONG / 4


def test_a_stop_deep_in_a_chain_is_found_once_the_model_shows_its_value_to_be_a_tensor(tmp_path):
    source = (
        call_chain(30)
        .replace("return step0(x)\n", "return x\n", 1)
        .replace("return step30(x)", "return step30(x) + x.relu()")
    )
    assert offences(write(tmp_path, model=source)) == [("FX205", "len(x)")]


def test_many_models_with_one_pipeline_defect_take_work_in_proportion(tmp_path):
    def work(count):
        folder = tmp_path / str(count)
        folder.mkdir()
        write(folder, group=GROUP, **{f"model{n}": HOLDER_OF_GROUP for n in range(count)})
        checker = Checker(AnalysisOptions(), load_rules())
        for path in sorted(folder.glob("*.py")):
            (finding,) = checker.check(path).findings
            assert (finding.code, finding.span.path.name, bool(finding.fix)) == ("FX101", "group.py", True)
        return checker.steps

    assert work(24) <= 4.5 * work(6)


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
