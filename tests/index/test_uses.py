"""What the index records of some code, and what leaves it equal."""

import ast
import pickle
import re
import textwrap
from pathlib import Path

import pytest

import fxlint
from fxlint.index.units import index_of, index_of_tree, nodes_where
from fxlint.index.uses import LAMBDA, Import, own_members, uses_of
from index.support import Sample

MODEL = '''
import torch.nn as nn
from ..layers import Block as Layer

TABLE = {"a": Layer}

class Net(nn.Module):
    """A network."""

    width: "sizes.Width" = 4

    def __init__(self, body):
        super().__init__()
        self.body = body

    if TABLE:
        @staticmethod
        def make(kind):
            from extra import Head
            return Head("a message")

def build():
    return Net(TABLE["a"])
'''


def index(source):
    return index_of_tree(ast.parse(textwrap.dedent(source)))


@pytest.mark.parametrize(
    ("source", "field", "expected"),
    [
        ("a.b.c(d.e, f=g)", "calls", {"a.b.c"}),
        ("a.b.c(d.e, f=g)", "reads", {"d.e", "g"}),
        ("a.b.c(d.e, f=g, **h)", "keywords", {"f"}),
        ("Net().cuda().eval()", "calls", {"Net", "Net().cuda", "Net().cuda().eval"}),
        ("self.parts[i].run(x)", "calls", {"self.parts[].run"}),
        ("self.parts[i].run(x)", "reads", {"self.parts", "i", "x"}),
        ("(a + b).sum()", "calls", {".sum"}),
        ("(model.top, *rest), table[k] = pair", "writes", {"model.top", "rest", "table[]"}),
        ("for model.top in a: model.rate += 1", "writes", {"model.top", "model.rate"}),
        ("with a as b.c: pass", "writes", {"b.c"}),
        ("try: pass\nexcept E as error: pass", "writes", {"error"}),
        ("match a:\n case {'k': [b, *c], **d}: pass", "writes", {"b", "c", "d"}),
        ("del a.b, c[d]", "deletes", {"a.b", "c[]"}),
        ("def f(a: 'list[m.B]', *c: C | None) -> D[E]: pass", "annotations", {"list", "m.B", "C", "D", "E"}),
        ("a: Literal['Net'] = b", "annotations", {"Literal"}),
        ("@a.b\n@c(d)\ndef f(): pass", "calls", {"a.b", "c", "c()"}),
        ("def f():\n class A(m.B[T], C): pass", "derives", {("A", "m.B"), ("A", "C")}),
        ("def f():\n def g(): return lambda: 0", "defines", {"f", "g", LAMBDA}),
        ("setattr(a, 'b', 'c'); a.__dict__['d']; vars(a).pop('e'); wrap('f'); g['h']; i('j')", "keys", set("bdef")),
        ("def f():\n from ..a import b as c", "imports", {Import("a", "b", "c", 2)}),
        ("f'{a.b:{c}}'", "reads", {"a.b", "c"}),
    ],
)
def test_each_use_goes_to_its_field(source, field, expected):
    assert getattr(uses_of(ast.parse(source)), field) == expected


def test_a_file_is_cut_into_units():
    found = index(MODEL)
    assert [(unit.cls, unit.function, unit.receiver) for unit in found.units] == [
        ("", "", ""),
        ("Net", "", ""),
        ("Net", "__init__", "self"),
        ("Net", "make", ""),
        ("", "build", ""),
    ]
    module, head, initializer, make, _ = (unit.uses for unit in found.units)
    assert (module.defines, module.calls) == ({"Net", "build"}, set())
    assert (head.derives, head.annotations) == ({("Net", "nn.Module")}, {"sizes.Width"})
    assert own_members(initializer.names) == {"__init__", "body"}
    assert make.imports == {Import("extra", "Head", "", 0)} < found.imports
    assert found.definitions()["Net"].calls >= {"Head", "super"}
    assert found.variables["TABLE"].reads == {"Layer"}


def test_only_the_nodes_of_passing_units_are_given():
    nodes = nodes_where(ast.parse(MODEL), lambda unit: unit.uses.mentions("TABLE") and unit.top_level_name)
    assert sorted(node.id for node in nodes if isinstance(node, ast.Name)) == ["Net", "TABLE", "TABLE", "nn", "width"]


def test_a_methods_own_attributes_are_not_foreign():
    _, _, method, function = index("class A:\n def f(me): me.a.b = super().c\ndef g(self): self.a = 1").units
    assert method.foreign_attributes(method.uses.names) == {"b"}
    assert function.foreign_attributes(function.uses.names) == {"a"}


def test_prose_layout_and_messages_leave_an_index_equal():
    edited = "# import torchrec\n" + ast.unparse(ast.parse(MODEL))
    edited = edited.replace("A network.", "self.top = Other()").replace("a message", "Other")
    assert index(edited) == index(MODEL) == pickle.loads(pickle.dumps(index(MODEL)))
    assert index(MODEL.replace("self.body =", "self.head =")) != index(MODEL)


def test_an_index_follows_edits_to_its_file(tmp_path):
    sample = Sample(tmp_path, {"model.py": MODEL})
    first = index_of(sample.files, tmp_path / "model.py")
    sample.edit("model.py", "\n\n" + MODEL)
    assert index_of(sample.files, tmp_path / "model.py") is first
    sample.edit("model.py", "def (")
    assert index_of(sample.files, tmp_path / "model.py").units == ()


def test_a_very_long_chain_needs_no_recursion():
    node = ast.Name("a", ast.Load())
    for _ in range(1500):
        node = ast.Call(ast.Attribute(node, "b", ast.Load()), [], [])
    assert len(uses_of(node).calls) == 1500


def test_no_identifier_of_real_code_is_missed():
    for path in sorted(Path(fxlint.__file__).parent.glob("[prs]*/*.py")):
        tree, expected = ast.parse(path.read_bytes()), set()
        for node in ast.walk(tree):
            for field in ("id", "attr", "arg", "name", "asname", "module"):
                expected.update(re.findall(r"\w+", getattr(node, field, None) or ""))
        assert expected - uses_of(tree).words == set(), path
