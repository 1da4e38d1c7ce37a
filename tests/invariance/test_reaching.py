"""What reaches a file by name: all that can run its code, and little else."""

import ast
import subprocess
import sys
from random import Random

import pytest

from fxlint.options import AnalysisOptions, Provenance, Table, Target
from fxlint.source.files import Files
from fxlint.source.imports import possible_imports
from fxlint.targets.needed_files import files_to_check
from fxlint.targets.reaching import reaching
from invariance import layouts
from invariance.markdown import CASES
from invariance.projects import PROJECTS, SEED, write

OPS = {
    "shop/__init__.py": "",
    "shop/ops/__init__.py": "",
    "shop/ops/scaling.py": "def scale(x): ...\ndef clip(x): ...\n",
}


def reached(root, files, seed=("shop/ops/scaling.py", "scale"), **options):
    """The names of the classes that reach a definition."""
    seeds = frozenset({(root / seed[0], seed[1])})
    found = reaching(Files(), write(root, files), seeds, AnalysisOptions(**options))
    return sorted({name for _, name in found if name.istitle()})


def checked_for(root, files, seed, *targets):
    found = files_to_check(Files(), write(root, files), frozenset({root / seed}), AnalysisOptions(targets=targets))
    return sorted(path.relative_to(root).as_posix() for path in found)


@pytest.mark.parametrize(
    ("package", "statement", "prefix"),
    [
        ("", "from shop.ops.scaling import scale, clip", ""),
        ("", "from .ops.scaling import scale as my_scale, clip as my_clip", "my_"),
        ("", "from .ops.scaling import *", ""),
        ("", "from .ops import scaling", "scaling."),
        ("", "import shop.ops.scaling", "shop.ops.scaling."),
        ("", "import shop.ops.scaling as s", "s."),
        ("", "import shop", "shop.ops.scaling."),
        ("", "if True:\n    from shop.ops.scaling import scale, clip", ""),
        ("from .scaling import scale, clip", "from shop.ops import scale, clip", ""),
        ("from .scaling import scale as my_scale, clip as my_clip", "from . import ops", "ops.my_"),
        ("from .scaling import *", "from .ops import *", ""),
        ("from .scaling import *", "import shop as s", "s.ops."),
        ("from . import scaling", "from shop.ops import scaling", "scaling."),
        ("from . import scaling\nmy_scale = scaling.scale\nmy_clip = scaling.clip", "from .ops import *", "my_"),
    ],
)
def test_every_way_to_import_leads_to_the_users_of_the_name_alone(root, package, statement, prefix):
    net = f"{statement}\nclass Net:\n    f = {prefix}scale(1)\nclass Other:\n    f = {prefix}clip(1)\n"
    assert reached(root, OPS | {"shop/ops/__init__.py": package, "shop/net.py": net}) == ["Net"]


@pytest.mark.parametrize(
    "body",
    [
        "from shop.ops.scaling import scale\nclass Net(scale): ...",
        "from shop.ops.scaling import scale\n@scale\nclass Net: ...",
        "from shop.ops.scaling import scale\nclass Net:\n    def __init__(self, scale=scale): ...",
        "from shop.ops.scaling import scale\nclass Net:\n    def __init__(self, f: 'list[scale]'): ...",
        "from shop.ops.scaling import scale\nTABLE = {'a': scale}\nclass Net:\n    f = TABLE['a']",
        "class Net:\n    def forward(self):\n        from shop.ops import scaling\n        scaling.scale()",
        "from shop.ops import scaling\nclass Net:\n    f = getattr(scaling, name)",
        "from shop import ops\ndef pick(name): return vars(ops)[name]\nclass Net:\n    f = pick('a')",
        "from compat import functional\nclass Net:\n    f = functional.scale",
        "import compat\nclass Net:\n    f = compat.functional.scale",
    ],
)
def test_every_kind_of_mention_counts(root, body):
    files = OPS | {"compat.py": "import net\nimport shop.ops.scaling as functional\n", "net.py": body}
    assert reached(root, files) == ["Net"]


@pytest.mark.parametrize(
    "body",
    [
        "from shop.ops.scaling import scale\nclass Net:\n    'scale(x)'  # scale(x)",
        "# from shop.ops.scaling import scale\nclass Net:\n    f = scale",
        "from torch import scale\nimport shop.ops.scaling\nclass Net:\n    f = scale",
        "from shop.ops.scaling import scale\nclass Net:\n    def forward(self): self.scale()",
    ],
)
def test_the_same_word_is_not_enough(root, body):
    assert reached(root, OPS | {"net.py": body}) == []


def test_an_import_leads_to_the_nearest_module_or_else_to_any(root):
    helper, user = "def scale(x): ...\n", "from helpers import scale\nclass {}:\n    f = scale\n"
    files = {"a/helpers.py": helper, "b/helpers.py": helper}
    files |= {f"{folder}/net.py": user.format(folder.upper()) for folder in "abc"}
    assert reached(root, files, ("a/helpers.py", "scale")) == ["A", "C"]
    assert reached(root, files, ("a/helpers.py", "scale"), source_roots=(root / "b",)) == ["A"]


def test_a_root_folder_may_be_imported_under_another_name(root):
    files = OPS | {"net.py": "from linked.shop.ops.scaling import scale\nclass Net:\n    f = scale\n"}
    assert reached(root, files) == ["Net"]


def test_one_model_of_a_zoo_reaches_no_other(root):
    model = "from zoo.registry import register\n@register\nclass {}: ...\n"
    files = {
        "zoo/__init__.py": "from .small import *\nfrom .large import *\nfrom .registry import create\n",
        "zoo/registry.py": "MODELS = {}\ndef register(cls): MODELS[cls] = cls\ndef create(name): return MODELS[name]\n",
        "zoo/small.py": model.format("Small"),
        "zoo/large.py": model.format("Large"),
        "train.py": "import zoo\nclass Trainer:\n    model = zoo.create('large'), zoo.Large\n",
    }
    assert checked_for(root, files, "zoo/small.py") == ["zoo/small.py"]
    assert checked_for(root, files, "zoo/large.py") == ["train.py", "zoo/large.py"]


def test_a_subclass_brings_in_the_annotator_of_its_base_and_no_other_subclass(root):
    other = "from encoder import Encoder\nclass Dense(Encoder): ...\n"
    files = CASES["a_subclass_in_place_of_an_annotated_base"][0].files | {"dense.py": other}
    assert checked_for(root, files, "sparse.py") == ["sparse.py", "training.py"]
    assert checked_for(root, files, "training.py") == ["dense.py", "encoder.py", "sparse.py", "training.py"]


def test_a_wrapper_brings_in_only_the_classes_that_have_the_methods_it_calls(root):
    files = CASES["a_wrapper_that_takes_any_module"][0].files | {
        "heir.py": "from ranker import Ranker\nclass Heir(Ranker): ...\n",
        "apart.py": "from torch import nn\nclass Apart(nn.Module):\n    def forward(self, x): ...\n",
    }
    assert checked_for(root, files, "losses.py") == ["heir.py", "losses.py", "ranker.py", "training.py"]


def test_a_declared_root_brings_in_the_owners_of_its_own_variants(root):
    files = CASES["a_declared_wrapper_with_a_defect_that_one_subclass_brings_out"][0].files
    files = files | {"apart.py": "class Apart: ...\n"}
    served = Target(Provenance.DECLARED, root / "fxlint.toml", "serving:Served", Table([("model", "model:Model")]))
    targets = served, Target(Provenance.DECLARED, root / "fxlint.toml", "apart:Apart")
    assert checked_for(root, files, "serving.py", *targets) == ["model.py", "serving.py", "stacked.py"]
    assert checked_for(root, files, "stacked.py", *targets) == ["stacked.py"]


def test_the_search_does_without_the_tracer():
    script = "import sys, fxlint.targets.needed_files\nprint([m for m in sys.modules if m.startswith('fxlint.trace.')])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("layout", layouts.LAYOUTS[:6], ids=lambda layout: layout.__name__)
def test_the_scan_for_imports_misses_none(root, layout):
    odd = "from ..a.b import (c as d, e)\nimport f.g as h, i\nfrom . import *\nif j: from .k import m; import n\n"
    files = {name: layout(text, Random(SEED)) for name, text in PROJECTS["fixtures"]().items() if name.endswith(".py")}
    files |= {"odd.py": layout(odd, Random(SEED)), "bracket.py": "from a import (b,  # (see c)\n    d)\n"}
    write(root, files)
    for name, text in files.items():
        expected = set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                expected |= {(0, alias.name, "") for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                expected |= {(node.level, node.module or "", alias.name) for alias in node.names}
        assert expected <= possible_imports(Files(), root / name)


@pytest.mark.parametrize(
    ("encoder", "annotation"),
    [
        ("import torchrec.models.dlrm as dlrm\nclass Encoder(dlrm.Encoder): ...\n", "Encoder"),
        ("from torchrec import *\nclass Encoder(DLRM): ...\nMaybe = Encoder | None\n", "Maybe"),
        ("from torchrec import DLRM as Stock\nclass Encoder(Stock): ...\n", "'Encoder'"),
    ],
)
def test_annotators_are_found_through_aliases_and_library_bases(root, encoder, annotation):
    files = {
        "encoder.py": encoder,
        "sparse.py": "from encoder import Encoder as Base\nclass Sparse(Base): ...\n",
        "training.py": f"from encoder import *\nclass Top(Encoder):\n    def __init__(self, e: {annotation}): ...\n",
    }
    assert checked_for(root, files, "sparse.py") == ["sparse.py", "training.py"]
    assert "sparse.py" in checked_for(root, files, "training.py")


def test_dots_lead_to_another_part_of_a_namespace_package(root):
    files = {"a/ns/ops.py": "def scale(x): ...\n", "b/ns/net.py": "from .ops import scale\nclass Net:\n    f = scale\n"}
    assert reached(root, files, ("a/ns/ops.py", "scale"), source_roots=(root / "a", root / "b")) == ["Net"]


def test_a_pipeline_under_another_name_takes_any_model_but_its_caller_does_not(root):
    files = {
        "compat.py": "from torchrec.distributed import TrainPipelineSparseDist as Pipeline\n",
        "train.py": "from compat import Pipeline\ndef train(model): Pipeline(model)\n",
        "main.py": "from train import train\ndef main(model): train(model)\n",
        "ranker.py": "class Ranker: ...\n",
    }
    assert "ranker.py" in checked_for(root, files, "train.py")
    assert checked_for(root, files, "main.py") == ["main.py"]
