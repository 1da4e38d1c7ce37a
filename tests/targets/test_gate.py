"""What is reported by default, and what is said where no verdict can be reached."""

import pytest

from targets.models import GATE, LAYERS, RANKER, write_shop

SIGN = "\n\nclass {}({}):\n    def forward(self, x):\n        return x if x.sum() > 0 else -x\n"
HEAD = "import torch\nfrom torch import nn\n"
PIPELINE = """\
from torchrec.distributed import TrainPipelineSparseDist
{imports}


def train(name, optimizer, device):
    return TrainPipelineSparseDist({model}, optimizer, device, pipeline_postproc=True)
"""
BY_NAME = PIPELINE.format(imports="import pickle", model="pickle.loads(name)")
BUILT = PIPELINE.format(imports="from ranker import Ranker", model="Ranker()")
WRAPPED = RANKER.replace("self.shift(batch.sparse)", "halve(batch.sparse)")


def scopes(project, *args):
    return sorted(f"{each['code']} {each['scope']}".strip() for each in project.json(*args))


def test_a_class_that_nothing_traces_is_counted_and_not_reported(project):
    for name, text in {"ranker": RANKER, "train": BUILT, "layers": LAYERS}.items():
        project.write(f"{name}.py", text)
    run = project.run()
    assert run.code == 0 and "2 classes not traced, and so not checked: `Cross`, `Unused`" in run.out
    assert scopes(project, "--tracer", "fx", "layers.py") == ["FX201 Unused.forward"]
    assert "nothing here is known to be traced" in project.run("layers.py").out


def test_a_library_has_every_class_checked_and_is_told_so(project):
    project.write("layers.py", LAYERS)
    project.write("export.py", "import torch\n\n\ndef export(model):\n    return torch.fx.symbolic_trace(model)\n")
    assert scopes(project) == ["FX201 Unused.forward"]
    assert "every model class was checked, as in a library" in project.run().out


def test_a_library_counts_the_classes_beside_its_lookups_that_are_not_traced(project):
    project.write("ranker.py", RANKER + SIGN.format("Apart", "nn.Module"))
    assert "1 class not traced, and so not checked: `Apart`" in project.run().out


def test_the_models_with_lookups_stand_in_for_a_pipelines(project):
    for name, text in {"ranker": WRAPPED, "train": BY_NAME, "layers": LAYERS}.items():
        project.write(f"{name}.py", text)
    (finding,) = project.json()
    assert (finding["code"], finding["guessed_for"]) == ("FX101", ["TrainPipelineSparseDist at train.py:6"])
    assert "guessed for: TrainPipelineSparseDist at train.py:6" in project.run().out
    assert "[guessed for: " in project.run("--output-format", "concise").out
    assert project.found("ranker.py") == ["ranker.py:FX101"]


STAND_INS = {
    "table": ("MODELS = {'a': Chosen}", "MODELS[name]()"),
    "decorator": (
        "MODELS = {}\n\n\ndef register(cls):\n    MODELS[cls.__name__] = cls\n    return cls\n\n\nregister(Chosen)",
        "MODELS[name]()",
    ),
    "annotated_base": ("def load(name) -> Base:\n    return torch.load(name)", "load(name)"),
    "wrapper": (
        "MODELS = {}\nMODELS['a'] = Chosen\n\n\nclass Serve(nn.Module):\n    def __init__(self, inner):\n"
        "        super().__init__()\n        self.inner = inner\n\n    def forward(self, x):\n"
        "        return self.inner(x)",
        "Serve(MODELS.get(name)())",
    ),
}


@pytest.mark.parametrize("way", STAND_INS)
def test_only_what_a_tracer_could_be_given_is_guessed(project, way):
    definitions, model = STAND_INS[way]
    classes = "\n\nclass Base(nn.Module):\n    pass\n" + SIGN.format("Chosen", "Base")
    project.write("net.py", GATE.replace("x if x.sum() > 0 else -x", "x") + "\n\ntorch.fx.symbolic_trace(Net())\n")
    export = f"\n\n{definitions}\n\n\ndef export(name):\n    return torch.fx.symbolic_trace({model})\n"
    project.write("zoo.py", HEAD + classes + SIGN.format("Other", "nn.Module") + export)
    assert scopes(project) == ["FX201 Chosen.forward"]


UNKNOWN = {
    "missing_model": ("from vendor import Net", "Net()", "`vendor`, which was not found", "--python"),
    "missing_base": (
        "from vendor import Base\n\n\nclass Net(Base):\n    pass",
        "Net()",
        "`vendor`, which was not found",
        "--python",
    ),
    "lost": ("", "torch.load(path)", "`torch.load(path)`, which cannot be followed", "fxlint init"),
}


@pytest.mark.parametrize("kind", UNKNOWN)
def test_an_unknown_verdict_stands_on_the_call_with_its_cause_and_remedy(project, kind):
    top, model, cause, remedy = UNKNOWN[kind]
    source = f"{HEAD}{top}\n\n\ndef export(path):\n    return torch.fx.symbolic_trace({model})\n"
    project.write("export.py", source)
    (finding,) = project.json()
    assert (finding["code"], finding["location"]["row"]) == ("FX006", source.count("\n"))
    assert cause in finding["message"] and remedy in finding["advice"]


def test_a_declared_target_settles_the_call_that_it_names_and_no_other(project):
    calls = "\n\ndef {0}(path):\n    return torch.fx.symbolic_trace(torch.load(path))\n"
    project.write("net.py", GATE + calls.format("serve") + calls.format("debug"))
    project.write(
        "fxlint.toml", '[[targets]]\nroot = "net:Net"\ncall = "net.py::serve::symbolic_trace(torch.load(path))"\n'
    )
    assert scopes(project) == ["FX006 debug", "FX201 Gate.forward"]


def test_a_call_that_no_builder_reaches_is_not_passed_over(project):
    method = "\n    def freeze(self, path):\n        return torch.fx.symbolic_trace(torch.load(path))\n"
    project.write("net.py", GATE.replace("x if x.sum() > 0 else -x", "x") + method)
    assert scopes(project) == ["FX006 Net.freeze"]


LOST_ROUTES = {
    "missing_function": ("from vendor import clean", "clean(batch.sparse)"),
    "missing_function_before_a_postproc": ("from vendor import clean", "self.shift(clean(batch.sparse))"),
    "global_of_unknown_origin": ("import pickle\nIDS = pickle.loads(b'')", "IDS"),
    "unknown_function": ("import pickle\nclean = pickle.loads(b'')", "self.shift(clean(batch.sparse))"),
    "method_of_an_unknown_object": ("import pickle\nSTEPS = pickle.loads(b'')", "STEPS.run(batch).sparse"),
    "kept_in_an_unknown_object": ("import pickle\nKEPT = pickle.loads(b'')", "self.shift(KEPT.ids)"),
    "evaluated_text": ("", "self.shift(eval('batch.sparse'))"),
    "own_variables": ("", "self.shift(locals()['batch'].sparse)"),
}


@pytest.mark.parametrize("route", LOST_ROUTES)
def test_a_route_that_cannot_be_followed_is_not_called_pipelined(project, route):
    top, ids = LOST_ROUTES[route]
    project.write("ranker.py", f"{top}\n" + RANKER.replace("self.shift(batch.sparse)", ids))
    project.write("train.py", BUILT)
    assert project.found() == ["train.py:FX006"]
    assert "0 of 1" in project.run("status").out


def test_the_summary_names_a_model_whose_base_is_missing(project):
    project.write("net.py", "from torch import nn\nfrom vendor import Base\n" + SIGN.format("Net", "Base, nn.Module"))
    assert "a base from `vendor` was not found: `Net`" in project.run().out


def test_the_summary_names_a_subclass_that_is_left_out_as_a_test(project):
    write_shop(project, ab_test="from shop.deep import Deep\n\n\nclass Trial(Deep):\n    pass\n")
    assert "named like tests: `Trial`" in project.run().out


FUNCTION = "import torch\n\n\ndef step(x, scale=True):\n    {}\n\n\ngraph = torch.fx.symbolic_trace(step{})\n"


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ("return x if x.sum() > 0 else -x", ""),
        ("return x * 2 if scale else x", ""),
        ("return x * 2 if scale else x", ", concrete_args={'scale': True}"),
        ("return x.relu()", ""),
    ],
)
def test_a_plain_function_is_judged_as_torch_traces_it(project, body, more):
    project.write("step.py", FUNCTION.format(body, more))
    stops = project.python("step.py").code != 0
    assert project.found() == ["step.py:FX201"] * stops
    if stops:
        project.run("--fix", "--unsafe-fixes")
        assert project.found() or project.python("step.py").code == 0


QUANTIZED = """\
import torch
from torch import nn
from torch.ao.quantization import get_default_qconfig_mapping
from torch.ao.quantization.fx.custom_config import PrepareCustomConfig
from torch.ao.quantization.quantize_fx import fuse_fx, prepare_fx


class Part(nn.Module):
    def forward(self, x, flip=False):
        return {part}

    @classmethod
    def from_float(cls, other):
        return cls()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.part, self.head = Part(), nn.Linear(4, 4)

    def forward(self, x):
        return self.head(self.part(x, True))


x = torch.ones(1, 4)
{call}
"""
ON_FLAG, ON_DATA = "-x if flip else x", "-x if x.sum() > 0 else x"
PREPARE = "prepare_fx(Net().eval(), get_default_qconfig_mapping(), (x,), {})"
WAYS = {
    "inlined": (ON_FLAG, PREPARE.format("None")),
    "standalone": (ON_FLAG, PREPARE.format("PrepareCustomConfig().set_standalone_module_class(Part, *[None] * 4)")),
    "standalone_in_dict": (ON_FLAG, PREPARE.format("{'standalone_module_name': [('part', None, (x,), None, None)]}")),
    "observed_in_dict": (
        ON_DATA,
        PREPARE.format("{'float_to_observed_custom_module_class': {'static': {Part: Part}}}"),
    ),
    "fused": (ON_DATA, "fuse_fx(Net().eval())"),
}


@pytest.mark.parametrize("way", WAYS)
def test_quantization_is_judged_as_torch_traces_it(project, way):
    part, call = WAYS[way]
    project.write("net.py", QUANTIZED.format(part=part, call=call))
    real = project.python("net.py")
    assert real.code == 0 or "TraceError" in real.err, real.err
    assert project.found() == ["net.py:FX201"] * (real.code != 0)


def test_text_without_a_name_is_checked_whatever_the_folder_traces(project):
    project.write("ranker.py", RANKER)
    project.write("train.py", BUILT)
    assert project.found("-", input=LAYERS.encode()) == ["-:FX201"]
    assert project.found("--stdin-filename", "layers.py", input=LAYERS.encode()) == []
    assert project.python("-c", f"import fxlint; print(len(fxlint.check_source({LAYERS!r})))").out == "1\n"


OWN_TRACER = """\
import torch
from torchrec.distributed.types import ShardedModule


class Tracer(torch.fx.Tracer):
    def is_leaf_module(self, module, name):
        return isinstance(module, ShardedModule)


def rewrite(model):
    return Tracer().trace(model)
"""
OWN_PIPELINE = """\
from torchrec.distributed.types import ShardedModule

from rewriting import rewrite


class Overlapped:
    def __init__(self, model):
        self.model = model

    def progress(self, batches) -> list[ShardedModule]:
        return rewrite(self.model)
"""


def test_a_copy_of_the_pipeline_may_keep_its_tracer_in_another_file(project):
    train = "from own import Overlapped\nfrom ranker import Ranker\n\nOverlapped(Ranker())\n"
    for name, text in {"rewriting": OWN_TRACER, "own": OWN_PIPELINE, "train": train, "layers": LAYERS}.items():
        project.write(f"{name}.py", text)
    project.write("ranker.py", WRAPPED)
    assert "ranker.py:FX101" in project.found() and "layers.py:FX201" not in project.found()


@pytest.mark.parametrize("statement", ["register('fast', Pipeline)", "KINDS['fast'] = Pipeline"])
def test_a_pipeline_that_is_only_registered_may_be_given_any_model(project, statement):
    imports = (
        "from torchrec.distributed import TrainPipelineSparseDist as Pipeline\nfrom kinds import KINDS, register\n"
    )
    for name, text in {"ranker": WRAPPED, "layers": LAYERS, "setup_kinds": f"{imports}\n{statement}\n"}.items():
        project.write(f"{name}.py", text)
    (finding,) = project.json()
    assert (finding["code"], finding["guessed_for"]) == ("FX101", ["TrainPipelineSparseDist at setup_kinds.py:4"])


def test_a_run_on_a_trainers_helper_judges_it_with_the_guessed_models(project):
    train = BY_NAME.replace("pickle.loads(name)", "model").replace(
        "    return", "    model = pickle.loads(name)\n    pipeline ="
    )
    project.write(
        "train.py", f"from scoring import score\n{train}    pipeline.progress(name)\n    score(model, name)\n"
    )
    project.write("scoring.py", "def score(model, batch):\n    return model(batch)\n")
    project.write("ranker.py", RANKER)
    assert project.found("scoring.py") == project.found() == ["scoring.py:FX124"]


def test_a_trainer_past_the_limit_of_work_is_not_called_sound(project):
    steps = (f"def step{n}(it, k):\n    step{n + 1}(it, k + 1)\n    step{n + 1}(it, k * 2)\n" for n in range(18))
    last = "def step18(it, k):\n    it.progress(iter([k]))\n"
    trainer = BUILT.replace("return ", "it = ") + "    step0(it, 1)\n"
    project.write("ranker.py", RANKER)
    project.write("train.py", "\n\n".join([trainer, *steps, last]))
    lowered = "import fxlint.budget as b, runpy; b.MAX_WORK //= 50; runpy.run_module('fxlint', run_name='__main__')"
    assert "`train` reached the limit of work" in project.python("-c", lowered, "status").out
