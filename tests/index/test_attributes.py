"""Who writes an attribute: the index must let through every unit that has a write, however that is laid out."""

import pytest

from fxlint.program.usage.registries import is_changed_in_place, is_used_on_import
from fxlint.program.usage.touches import Act
from index.support import Sample

MODEL = """
from torch import nn
class Net(nn.Module):
    def __init__(self):
        self.top = 1
class Other(nn.Module):
    def __init__(self):
        self.head = load()
"""


def project_with(tmp_path, code):
    sample = Sample(tmp_path, {"model.py": MODEL, "train.py": f"from model import *\nmodel = Net()\n{code}\n"})
    return sample.symbols.attribute_index, sample.find("Net")


@pytest.mark.parametrize(
    ("code", "act"),
    [
        ("(\n    model.top,\n    rate,\n) = schedule", Act.SET),
        ("(model\n    .top) = 2", Act.SET),
        ("model . top += 2", Act.SET),
        ("for model.top in tops: pass", Act.SET),
        ("with open(name) as model.top: pass", Act.SET),
        ("setattr(\n    model,  # " + "why " * 80 + "\n    'top', 2)", Act.SET),
        ("setattr(model, name, 2)", Act.SET),
        ("vars(model)['top'] = 2", Act.SET),
        ("model.__dict__.update(settings)", Act.SET),
        ("object.__setattr__(model, 'top', 2)", Act.SET),
        ("def patched(self): self.top = 2", Act.SET),
        ("class Heir(Net):\n    if True:\n        def reset(self): self.top = 2", Act.SET),
        ("class Heir(Net):\n    async def reset(self): self.top = 2", Act.SET),
        ("def tune(it, name): setattr(it, name, 2)\ntune(name='top', it=model)", Act.SET),
        ("def tune(name, it): setattr(it, name, 2)\ntune(*names, model)", Act.SET),
        ("del (\n    model.top\n)", Act.DELETE),
        ("model.top[0][1] = 2", Act.FILL),
        ("model.top[0].append(2)", Act.FILL),
        ("model.top.weight = other", Act.ALTER),
        ("model.top.register_forward_hook(hook)", Act.ALTER),
        ("nn.utils.weight_norm(\n    model.top\n)", Act.ALTER),
    ],
)
def test_a_write_is_found(tmp_path, code, act):
    attributes, net = project_with(tmp_path, code)
    assert [each.place.partition(":")[0] for each in attributes.later_writes(net, "top", [act])] == ["train.py"]


@pytest.mark.parametrize(
    "code",
    [
        "# model.top = 2",
        "'model.top = 2'",
        "rate = model.top",
        "Other().top = 2",
        "for name in names: model._parameters[name] = moved(name)",
    ],
)
def test_what_is_no_write_to_the_class_is_not_found(tmp_path, code):
    attributes, net = project_with(tmp_path, code)
    assert attributes.later_writes(net, "top") == []


def test_a_layer_on_an_unknown_object_is_not_said_to_be_on_the_class(tmp_path):
    attributes, net = project_with(tmp_path, "(Other() or unknown).norm = nn.Identity()")
    assert [(each.name, each.classes) for each in attributes.later_changes(net)] == [("norm", frozenset())]


def test_past_the_limit_anything_may_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr("fxlint.index.search.MAX_UNITS_READ", 0)
    attributes, net = project_with(tmp_path, "Other().top = 2\nOther().top = 3")
    assert {each.place for each in attributes.later_writes(net, "top")} == {"code past the limit of one search"}


@pytest.mark.parametrize(
    ("code", "question"),
    [
        ("print((model\n.top))", lambda attributes, net: attributes.reads(net, "top")),
        ("getattr(\nmodel,\n'top')", lambda attributes, net: attributes.reads(net, "top")),
        ("print(list(model.children ()))", lambda attributes, net: attributes.walks(net, [])),
        ("model.apply(\n    reset\n)", lambda attributes, net: attributes.walks(net, [])),
        ("(thing.__class__) = Net", lambda attributes, net: attributes.bypasses(net)),
        ("made = type('Made', (\nNet,\n), {})", lambda attributes, net: attributes.bypasses(net)),
    ],
)
def test_other_uses_are_found_in_code_and_not_in_prose(tmp_path, code, question):
    assert question(*project_with(tmp_path / "code", code))
    assert not question(*project_with(tmp_path / "prose", f'"""{code}"""'))


@pytest.mark.parametrize(
    ("code", "is_changed", "is_used"),
    [
        ("# TABLE['a'] = 1\n'''\nTABLE.add(1)\n'''", False, False),
        ("def f(): return TABLE['a'], TABLE.get('b')", False, False),
        ("def f(): (TABLE['a'], b) = 1, 2", True, False),
        ("def f(cls): del cls.TABLE['a']", True, False),
        ("if a:\n    TABLE.add(1)", True, True),
        ("@TABLE.register('a')\ndef f(): pass", False, True),
    ],
)
def test_only_code_changes_a_global(tmp_path, code, is_changed, is_used):
    scope = Sample(tmp_path, {"model.py": f"TABLE = make()\n{code}"}).scope("model.py")
    assert (is_changed_in_place(scope, "TABLE"), is_used_on_import(scope, "TABLE")) == (is_changed, is_used)
