"""Searches of a project are decided by code, and never by a word in prose."""

import pytest

from fxlint.budget import Exhausted
from fxlint.index import search
from fxlint.index.imports import graph_around
from fxlint.program.usage.compilers import Compiler, compiled_by
from index.support import Sample

NET = "from torch import nn\nclass Net(nn.Module):\n    def forward(self, x): return x\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [("# import torchrec", False), ('"""\nimport torchrec\n"""', False), ("def f():\n import torchrec.sparse", True)],
)
def test_only_a_statement_imports_a_package(tmp_path, source, expected):
    sample = Sample(tmp_path, {"model.py": "import other", "other.py": source})
    scope = sample.scope("model.py")
    assert search.project_imports(sample.project, scope, "torchrec") is expected
    assert search.imports_importer_of(sample.project, scope, "torchrec", frozenset()) is expected


def test_a_name_is_followed_through_a_package_that_hands_it_on(tmp_path):
    files = {
        "lib/__init__.py": "",
        "lib/net.py": NET,
        "lib/near.py": "from .net import Net",
        "lib/prose.py": "# Net",
        "api/__init__.py": "from lib.net import Net",
        "client.py": "from api import Net\nNet()",
        "stranger.py": "from elsewhere import Net  # not lib\nNet()",
        "tests/test_net.py": "from lib.net import Net\nNet()",
    }
    sample = Sample(tmp_path, files)
    home = sample.scope("lib/net.py")
    found = search.scopes_reaching(sample.project, home, "Net", home, with_tests=False)
    assert sample.names(found) == ["lib/net.py", "api/__init__.py", "client.py", "lib/near.py"]
    found = search.scopes_reaching(sample.project, home, "Net", home, lambda unit: unit.uses.calls_name("Net"))
    assert sample.names(found) == ["lib/net.py", "client.py", "tests/test_net.py"]


def test_the_limit_counts_the_units_that_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "MAX_SEARCHED_UNITS", 2)
    idle = "".join(f"def idle{number}(): pass  # run()\n" for number in range(50))
    sample = Sample(tmp_path, {"a.py": idle + "def f(): run()", "b.py": idle, "c.py": "run()"})

    def callers():
        return list(search.paths_where(sample.files, tmp_path, ["run"], lambda unit: unit.uses.calls_name("run")))

    assert callers() == [tmp_path / "a.py", tmp_path / "c.py"]
    sample.edit("b.py", "run()")
    with pytest.raises(Exhausted, match="the limit of 2 functions"):
        callers()


@pytest.mark.parametrize(
    "source",
    [
        "from model import Net\nclass Heir(\n    object,  # note: a mixin\n    Net,\n): pass",
        "import model\ndef make():\n    class Heir(model.Net): pass",
        "from model import (Net\n    as Base)\nclass Heir(Base): pass",
        "import model\nBase = (\n    model.Net\n)\nclass Heir(Base): pass",
    ],
)
def test_a_subclass_is_found_however_it_is_written(tmp_path, source):
    sample = Sample(tmp_path, {"model.py": NET, "other.py": source})
    net = sample.find("Net")
    assert [cls.name for cls in sample.symbols.subclasses(net, net.scope)] == ["Heir"]
    sample.edit("other.py", "")
    assert sample.symbols.subclasses(sample.find("Net"), net.scope) == []


def test_an_import_in_prose_is_no_link_of_a_chain(tmp_path):
    files = {"a.py": '"""\nimport c\n"""\nimport b', "b.py": "def f():\n    import c", "c.py": ""}
    sample = Sample(tmp_path, files)

    def reaches():
        graph = graph_around(sample.project, sample.scope("a.py"))
        return graph.is_or_imports(str(tmp_path / "a.py"), str(tmp_path / "c.py"))

    assert reaches()
    sample.edit("b.py", "# import c")
    assert not reaches()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import torch, model\ntorch.jit.script(model.Net())", True),
        ("import torch, model\n(torch\n  .jit\n  .\n  script)(model.Net())", True),
        ("import torch, model\n# torch.jit.script(model.Net())", False),
        ('"""\nimport model\n"""\nimport torch\nclass Own: pass\ntorch.jit.script(Own())', False),
    ],
)
def test_only_code_hands_a_model_to_a_compiler(tmp_path, source, expected):
    sample = Sample(tmp_path, {"model.py": NET, "export.py": source})
    found = compiled_by(sample.symbols, Compiler.SCRIPT, sample.find("Net").method("forward"))
    assert bool(found) is expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [("return None  # torchrec.EmbeddingBagCollection()", False), ("return torchrec.EmbeddingBagCollection()", True)],
)
def test_only_code_leads_to_a_lookup(tmp_path, line, expected):
    model = f"import parts\n{NET}    def __init__(self): self.part = parts.make()"
    sample = Sample(tmp_path, {"model.py": model, "parts.py": "import torchrec\ndef make(): pass"})
    assert not sample.symbols.references.may_hold_lookup(sample.find("Net"))
    sample.edit("parts.py", f"import torchrec\ndef make(): {line}")
    assert sample.symbols.references.may_hold_lookup(sample.find("Net")) is expected
