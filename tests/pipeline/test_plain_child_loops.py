"""FX103 on models without lookups: pinned loops compute the same, and ignore a child that is attached later."""

import copy
import pickle
import sys
from textwrap import dedent
from types import ModuleType

import pytest

import fxlint

torch = pytest.importorskip("torch")

SEQUENTIAL = """
class Model(nn.Sequential):
    def __init__(self, *layers):
        super().__init__(*(layers or [nn.Linear(4, 4) for _ in range(3)]))

    def forward(self, x):
"""
NAMED = """
class Model(nn.Module):
    def __init__(self, width=4, extra=True):
        super().__init__()
        self.first = self.again = nn.Linear(width, 4)
        self.inner = nn.Sequential(nn.Tanh(), nn.Linear(4, 4))
        self.last = nn.Linear(4, 4) if extra else None

    def forward(self, x):
"""
PAIR = """
def first_then_rest(layers, x):
    x = next(layers)(x)
    return sum(layer(x) for layer in layers)


def by_name(table, x):
    return sum(table[name](x) for name in table)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.Linear(4, 4)
        self.third = nn.Linear(4, 4)

    def forward(self, x):
"""
THIRD = "self.third = nn.Linear(4, 4)"
CHANGES_IN_THE_CONSTRUCTOR = [
    "del self.second",
    "delattr(self, 'second')",
    "self._modules.pop('second')",
    "self._modules['fourth'] = nn.Tanh()",
    "self.__delattr__('first'); self.first = nn.Tanh()",
]
ESCAPE = "operator.methodcaller('add_module', 'fourth', nn.Tanh())(self)"
RELYING_ON_AN_ITERATOR = [
    "rest = self.children(); x = next(rest)(x); x = sum(layer(x) for layer in rest)",
    "rest = self.children(); x = sum(a(x) * b(x) for a, b in zip(rest, rest))",
    "rest = self.named_children(); x = sum(layer(x) + i for i in range(2) for _, layer in rest)",
    "x = first_then_rest(self.children(), x)",
]
LOOPS = [
    *((PAIR, loop, True) for loop in RELYING_ON_AN_ITERATOR),
    (NAMED, RELYING_ON_AN_ITERATOR[0], True),
    *(
        ("import operator" + PAIR.replace(THIRD, f"{THIRD}; {change}"), "for m in self.children(): x = m(x)", is_safe)
        for change, is_safe in (dict.fromkeys(CHANGES_IN_THE_CONSTRUCTOR, True) | {ESCAPE: False}).items()
    ),
    (PAIR, "both = self._modules.values(); x = sum(a(x) * b(x) for a, b in zip(both, both))", True),
    (SEQUENTIAL, "for i in range(len(self)): x = self[i](x)", False),
    (SEQUENTIAL, "for layer in self[1:]: x = layer(x)", False),
    (SEQUENTIAL, "for i, layer in enumerate(reversed(self)): x = layer(x) + i", False),
    (NAMED, "for layer in self.children(): x = layer(x)", True),
    (NAMED, "for name in self._modules: x = self._modules[name](x)", True),
    (NAMED, "for layer in self._modules.values(): x = layer(x)", True),
    (NAMED, "x = sum(layer(x) * len(name) for name, layer in self.named_children())", True),
    (NAMED, "x = sum(m(x) for m in self.modules() if isinstance(m, nn.Linear))", False),
]


def load(source, monkeypatch, name):
    module = ModuleType(name)
    monkeypatch.setitem(sys.modules, name, module)
    exec(source, vars(module))
    torch.manual_seed(0)
    return module.Model()


@pytest.mark.parametrize(("head", "loop", "is_safe"), LOOPS)
def test_a_pinned_loop(monkeypatch, tmp_path, head, loop, is_safe):
    source, path = f"from torch import nn\n{dedent(head)}        {loop}\n        return x\n", tmp_path / "model.py"
    [finding] = fxlint.check_source(source, path, isolated=True)
    fixed = fxlint.fix_source(source, path, isolated=True, unsafe_fixes=True)
    assert (finding.code, finding.fix.is_safe, fixed.remaining) == ("FX103", is_safe, [])

    old, new, x = load(source, monkeypatch, "old"), load(fixed.source, monkeypatch, "new"), torch.rand(2, 4)
    want, observed = old(x), [copy.deepcopy(old), pickle.loads(pickle.dumps(new))]
    for model in observed:
        model.add_module("observer", torch.nn.Linear(4, 4))
    assert list(new.state_dict()) == list(old.state_dict())
    assert not torch.allclose(observed[0](x), want)
    torch.testing.assert_close(torch.fx.symbolic_trace(observed[1])(x), want)


@pytest.mark.parametrize(
    ("loop", "reason"),
    [
        ("x = by_name(self._modules, x)", "not looped over where they are taken"),
        ("for name in getattr(self, '_modules'): x = getattr(self, name)(x)", "under another name"),
        ("for name, _ in self.named_modules(prefix='model'): x = x + len(name)", "with arguments"),
        ("iter = 2; x = first_then_rest(self.children(), x) * iter", "`iter` means something else"),
    ],
)
def test_children_that_no_sequence_stands_for_are_not_pinned(tmp_path, loop, reason):
    source = f"from torch import nn\n{PAIR}        {loop}\n        return x\n"
    [finding] = fxlint.check_source(source, tmp_path / "model.py", isolated=True)
    assert (finding.code, finding.fix) == ("FX103", None)
    assert reason in finding.declined


def test_taking_the_first_child_is_no_loop(tmp_path):
    source = f"from torch import nn\n{NAMED}        return next(self.children())(x)\n"
    assert fxlint.check_source(source, tmp_path / "model.py", isolated=True) == []


def test_a_class_that_is_defined_twice_is_fixed_in_finite_time(tmp_path):
    twice = 2 * f"{NAMED}        for layer in self.children(): x = layer(x)\n        return x\n"
    source = f"from torch import nn\n{twice}\nclass Heir(Model): pass\nclass Heir(Model): pass\n"
    assert fxlint.fix_source(source, tmp_path / "model.py", isolated=True, unsafe_fixes=True).source != source
