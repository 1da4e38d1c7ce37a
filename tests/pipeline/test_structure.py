"""Models that are spread over classes, files and packages."""

import re

import pytest

from pipeline.projects import POSTPROC, WRAPPED, findings, found, run, verdicts, write

BASE = """
class Base(nn.Module):
    def predict(self, batch):
        raise NotImplementedError

    def loss(self, scores, batch):
        return (scores - batch.labels).square().mean()
"""
WRAPPER = """
from .base import Base

class Trainer(nn.Module):
    def __init__(self, model: Base):
        super().__init__()
        self.model = model

    def forward(self, batch):
        scores = self.model.predict(batch)
        return self.model.loss(scores, batch), scores
"""
SUBCLASS = """
from ..base import Base

class {name}(Base):
    def __init__(self, tables):
        super().__init__()
        self.bags = EmbeddingBagCollection(tables)

    def predict(self, batch):
        return self.bags({ids}).values()
"""
TOWER = """
class Tower(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.bags = EmbeddingBagCollection(tables)

    def forward(self, kjt):
        return self.bags({ids}).values()
"""
PARENT = """
class Parent(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.tower = Tower(tables)

    def forward(self, batch):
        return self.tower({ids})
"""


@pytest.fixture
def family(tmp_path):
    """A wrapper and forty subclasses in a `src` layout, of which one has a defect."""
    models = {f"src/shop/models/m{i}.py": SUBCLASS.format(name=f"M{i}", ids="batch.ids") for i in range(40)}
    models["src/shop/models/m7.py"] = (WRAPPED, SUBCLASS.format(name="M7", ids="remap(batch.ids)"))
    packages = {"src/shop/__init__.py": "", "src/shop/models/__init__.py": ""}
    write(tmp_path, {"src/shop/base.py": BASE, "src/shop/train.py": WRAPPER, **packages, **models})
    return tmp_path


@pytest.mark.parametrize("checked", [".", "src/shop/train.py", "src/shop/models/m7.py"])
def test_a_wrapper_is_traced_with_every_subclass(family, checked):
    assert found(family, checked) == [("FX101", "m7.py")]


def test_a_clean_subclass_is_not_blamed_for_its_sibling(family):
    assert found(family, "src/shop/models/m8.py") == []
    assert verdicts(family, "src/shop/models/m8.py") == {"Trainer[M8].model.bags": "pipelined"}


def test_a_fix_reaches_a_file_that_was_not_named(family):
    assert found(family, "--fix", "src/shop/train.py") == []
    assert "self.remap(batch.ids)" in (family / "src/shop/models/m7.py").read_text()


def test_re_exports_star_imports_and_cycles(tmp_path):
    write(
        tmp_path,
        {
            "parts/__init__.py": "from .inner import *\n",
            "parts/inner.py": ("import parts\nfrom app import Parent\n", TOWER.format(ids="kjt")),
            "app.py": ("from parts import Tower\n", WRAPPED, PARENT.format(ids="remap(batch.ids)")),
        },
    )
    assert found(tmp_path) == [("FX101", "app.py")]


@pytest.mark.parametrize(
    ("header", "call", "code"),
    [
        ("from helpers import remap\ntorch.fx.wrap(remap)", "remap", "FX101"),
        ("from helpers import remap as hashed\ntorch.fx.wrap('hashed')", "hashed", "FX101"),
        ("import helpers", "helpers.remap", "FX101"),
        ("from helpers import remap", "remap", "FX104"),
    ],
)
def test_a_wrap_holds_in_the_file_that_asks_for_it(tmp_path, header, call, code):
    write(tmp_path, {"helpers.py": WRAPPED, "model.py": (header, TOWER.format(ids=f"{call}(kjt)"))})
    assert found(tmp_path) == [(code, "model.py")]
    assert found(tmp_path, "--fix") == []


def test_a_mixin_is_fixed_in_every_file_that_uses_it(tmp_path):
    user = "from mixin import Hashing\n" + TOWER.format(ids="self.ids(kjt)").replace("(nn.M", "(Hashing, nn.M")
    mixin = "class Hashing:\n    def ids(self, kjt):\n        return remap(kjt)\n"
    write(tmp_path, {"mixin.py": (WRAPPED, mixin), "a.py": user, "b.py": user})

    assert found(tmp_path) == [("FX101", "mixin.py")]
    assert found(tmp_path, "--fix", "a.py") == []
    for name in ("a.py", "b.py"):
        assert "from mixin import _Remap\n" in (tmp_path / name).read_text()
        assert "self.remap = _Remap()" in (tmp_path / name).read_text()


def test_a_plain_mixin_that_calls_the_lookup_is_no_model_by_itself(tmp_path):
    user = TOWER.format(ids="kjt").replace("self.bags(kjt)", "self.embed(kjt)").replace("self.bags", "self.ebc")
    mixin = "class Embedding:\n    def embed(self, kjt):\n        return self.ebc(remap(kjt))\n"
    user = user.replace("(nn.M", "(Embedding, nn.M")
    write(tmp_path, {"mixin.py": (WRAPPED, mixin), "a.py": ("from mixin import Embedding", user)})

    assert found(tmp_path) == [("FX101", "mixin.py")]
    assert found(tmp_path, "--fix") == []


def test_a_fix_is_held_back_for_a_parent_in_another_file(tmp_path):
    parent = PARENT.format(ids="batch.a) + self.tower(batch.b")
    write(
        tmp_path, {"tower.py": (WRAPPED, TOWER.format(ids="remap(kjt)")), "app.py": ("from tower import Tower", parent)}
    )
    assert [(each["code"], each["fix"]) for each in findings(tmp_path, "tower.py")] == [
        ("FX114", None),
        ("FX101", None),
    ]


GUARD = "class Guard(nn.Module):\n    def forward(self, x):\n        return x / 2 if x.max() > 1 else x\n"


@pytest.mark.parametrize(
    ("child", "call", "is_entered"),
    [("Guard()", "self.guard", False), ("nn.ModuleList([Guard()])", "self.guard[0]", True)],
)
def test_a_dense_layer_in_its_own_file_is_judged_by_how_it_is_used(tmp_path, child, call, is_entered):
    tower = TOWER.format(ids="kjt").replace("return self.bags(kjt).values()", f"return {call}(self.bags(kjt).values())")
    tower = tower.replace("self.bags =", f"self.guard = {child}\n        self.bags =")
    write(tmp_path, {"tower.py": ("from layers import Guard", tower)})
    (tmp_path / "layers.py").write_text(f"from torch import nn\n{GUARD}")

    assert found(tmp_path) == found(tmp_path, "layers.py") == [("FX201", "layers.py")] * is_entered
    assert found(tmp_path, "--tracer", "fx", "layers.py") == [("FX201", "layers.py")]


def test_installed_classes_are_read_and_never_imported_or_blamed(tmp_path):
    library = ("raise SystemExit('imported')\n", WRAPPED, TOWER.format(ids="remap(kjt)"))
    app = ("from vendor import Tower\n", PARENT.format(ids="batch.ids"))
    write(tmp_path, {".venv/lib/python3.11/site-packages/vendor.py": library, "app.py": app})

    [finding] = findings(tmp_path, "--python", ".venv", "app.py")
    assert (finding["code"], finding["filename"]) == ("FX101", str(tmp_path / "app.py"))
    assert "installed module `vendor`" in finding["declined"]


@pytest.mark.parametrize(
    ("module", "model", "lookup"),
    [
        ("dlrm", "DLRM(bags, 4, [4], [1])", "sparse_arch.embedding_bag_collection"),
        ("dlrm", "DLRM_DCN(embedding_bag_collection=bags)", "sparse_arch.embedding_bag_collection"),
        ("deepfm", "SimpleDeepFMNN(4, bags, 8, 8)", "sparse_arch.embedding_bag_collection"),
    ],
)
def test_torchrec_models_are_known_without_torchrec(tmp_path, module, model, lookup):
    app = f"""
    from torchrec.models.{module} import {model.partition("(")[0]}

    class App(nn.Module):
        def __init__(self, bags):
            super().__init__()
            self.inner = {model}

        def forward(self, batch):
            return self.inner(batch.dense, remap(batch.ids))
    """
    write(tmp_path, {"app.py": (WRAPPED, app), "empty/lib/python3.11/site-packages/note.txt": ""})
    assert found(tmp_path, "--python", "empty", "app.py") == [("FX101", "app.py")]
    assert verdicts(tmp_path, "app.py", "--python", "empty") == {f"App.inner.{lookup}": "not pipelined"}


FLAT_LIST = """
class Model(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.bags, self.swap = EmbeddingBagCollection(tables), Swap()

    def forward(self, batch):
        return self.bags(self.swap(batch.ids, [batch.dense]))
"""
EMPTY = {"env/lib/python3.11/site-packages/note.txt": ""}


@pytest.mark.parametrize(
    ("files", "flags", "is_old"),
    [
        ({}, [], False),
        ({}, ["--torchrec-version", "1.1.0"], True),
        ({"requirements.txt": "torchrec==1.1.0+cpu  # pinned\n"}, [], True),
        ({"requirements.txt": "torchrec>=1.0,<1.2\n"}, [], True),
        ({"requirements.txt": "torchrec>=1.0\n"}, [], False),
        ({"requirements.txt": "# torchrec==1.1\n"}, [], False),
        ({"requirements.txt": "torchrec==1.1.0\n"}, ["--torchrec-version", "1.8"], False),
        ({"pyproject.toml": '[project]\ndependencies = ["torch", "torchrec~=1.1.0"]\n'}, [], True),
        ({"uv.lock": '[[package]]\nname = "torchrec"\nversion = "1.1.0"\n'}, [], True),
        (
            {
                f"env/lib/python3.11/site-packages/{n}": ""
                for n in ("torchrec/__init__.py", "torchrec-1.1.0.dist-info/R")
            },
            [],
            True,
        ),
    ],
)
def test_flat_collections_depend_on_the_version(tmp_path, files, flags, is_old):
    write(tmp_path, {"model.py": (POSTPROC, FLAT_LIST), **EMPTY, **files})
    assert found(tmp_path, "--python", "env", *flags, "model.py") == [("FX102", "model.py")] * is_old


TRAINING = """
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.train_pipeline import TrainPipelineSemiSync, TrainPipelineSparseDist
from model import Model

def train(model, optimizer, device, **options):
    return {pipeline}

def main(tables, optimizer, device, options):
    sharded = DistributedModelParallel(module=Model(tables).to(device), device=device)
    train(sharded, optimizer, device, **options)
"""


@pytest.mark.parametrize(
    ("pipeline", "version", "fixed"),
    [
        ("TrainPipelineSparseDist(model, optimizer, device)", "1.8", "device, pipeline_postproc=True)"),
        ("TrainPipelineSparseDist(\n        model, optimizer, device,\n    )", "1.8", "pipeline_postproc=True,\n"),
        ("TrainPipelineSemiSync(model, optimizer, device)", "1.0", "pipeline_preproc=True"),
        ("TrainPipelineSemiSync(model, optimizer, device)", "1.8", None),
        ("TrainPipelineSparseDist(model, optimizer, device, pipeline_postproc=True)", "1.8", None),
        ("TrainPipelineSparseDist(model, optimizer, device, **options)", "1.8", None),
    ],
)
def test_the_pipeline_must_be_asked_for_postprocs(tmp_path, pipeline, version, fixed):
    model = (POSTPROC, FLAT_LIST.replace(", [batch.dense]", ""))
    write(tmp_path, {"model.py": model, "train.py": TRAINING.format(pipeline=pipeline)})
    assert found(tmp_path, "--torchrec-version", version) == [("FX116", "train.py")] * bool(fixed)
    assert found(tmp_path, "--torchrec-version", version, "--fix") == []
    assert (fixed or pipeline) in (tmp_path / "train.py").read_text()


def test_a_model_without_postprocs_is_told_of_the_flag_that_its_fix_needs(tmp_path):
    training = TRAINING.format(pipeline="TrainPipelineSparseDist(model, optimizer, device)")
    model = TOWER.format(ids="remap(kjt)").replace("Tower", "Model")
    write(tmp_path, {"model.py": (WRAPPED, model), "train.py": training})

    assert found(tmp_path) == [("FX101", "model.py"), ("FX116", "train.py")]
    assert found(tmp_path, "--fix") == []
    assert "pipeline_postproc=True" in (tmp_path / "train.py").read_text()


def test_the_summary_counts_what_could_not_be_analysed(tmp_path):
    unread = ("from somewhere import mystery\n", TOWER.format(ids="mystery(kjt)"))
    write(tmp_path, {"clean.py": TOWER.format(ids="kjt"), "unread.py": unread})
    done = run(tmp_path, "--no-cache")

    assert done.returncode == 0
    assert "1 lookup analysed, 1 could not be" in done.stdout + done.stderr
    assert "`mystery`, which could not be read" in run(tmp_path, "explain", "unread.py").stdout


def test_a_fix_is_safe_though_its_input_is_none_under_other_settings(tmp_path):
    source = """
    from torchrec import KeyedJaggedTensor

    @torch.fx.wrap
    def clip(kjt):
        return KeyedJaggedTensor(kjt.keys(), kjt.values().clamp(max=9), lengths=kjt.lengths())

    class Model(nn.Module):
        def __init__(self, tables, has_ids, has_bags):
            super().__init__()
            self.bags, self.has_ids, self.has_bags = EmbeddingBagCollection(tables), has_ids, has_bags

        def forward(self, batch):
            ids = batch.ids if self.has_ids else None
            return self.bags(clip(ids)).values() if self.has_bags else batch.dense
    """
    write(tmp_path, {"model.py": source})
    (finding,) = findings(tmp_path)
    assert (finding["code"], finding["fix"]["applicability"]) == ("FX101", "safe")


def test_fixes_in_a_base_and_its_subclass_take_different_names(tmp_path):
    base = """
    from torchrec import KeyedJaggedTensor

    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()

        def encode(self, ids):
            return KeyedJaggedTensor.from_lengths_sync(ids.keys(), ids.values() + 1, lengths=ids.lengths())
    """
    heir = """
    from base import Encoder

    class Tower(Encoder):
        def __init__(self, tables):
            super().__init__()
            self.swap, self.bags = Swap(), EmbeddingBagCollection(tables)

        def forward(self, batch):
            return self.bags(self.swap(self.encode(batch.ids), [batch.dense * 2])).values()
    """
    write(tmp_path, {"base.py": base, "tower.py": [POSTPROC, heir]})
    run(tmp_path, "--fix", "--unsafe-fixes")
    added = [re.findall(r"self\.(\w+) = _", (tmp_path / name).read_text()) for name in ("base.py", "tower.py")]
    assert all(added) and set(added[0]).isdisjoint(added[1])
