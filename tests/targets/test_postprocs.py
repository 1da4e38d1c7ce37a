"""FX116 for each pipeline class, and what verification makes of the project's own pipeline."""

import inspect
import json

import pytest
from verify.support import needs_torch, needs_torchrec

from fxlint.knowledge.pipeline_classes import SIGNATURES
from targets.models import GATE, RANKER

IMPORTS = "from torchrec.distributed import train_pipeline as tp\nfrom ranker import Ranker\n"
WRAPPED = RANKER.replace("self.shift(batch.sparse)", "halve(batch.sparse)")
PASSING_ON = "class Own(tp.TrainPipelineSparseDist):\n    def __init__(self, {}):\n        super().__init__({})\n"


def write(project, call, before="", model=RANKER):
    project.write("ranker.py", model)
    project.write("train.py", f"{IMPORTS}{before}\n\ndef main(opt, dev, name):\n    return {call}\n")


@needs_torchrec
def test_the_table_of_pipelines_agrees_with_torchrec():
    import torchrec
    from torchrec.distributed.train_pipeline import train_pipelines

    version = tuple(map(int, torchrec.__version__.split(".")[:2]))
    classes = {name: cls for name, cls in vars(train_pipelines).items() if f"torchrec.{name}" in SIGNATURES}
    assert len(classes) > 5
    for name, cls in classes.items():
        signatures = (inspect.signature(base).parameters for base in cls.__mro__)
        real, known = next(each for each in signatures if "model" in each), SIGNATURES[f"torchrec.{name}"]
        assert list(real).index("apply_jit") == known.apply_jit, name
        if switch := known.switch_name(version):
            assert (list(real).index(switch), real[switch].default) == (known.switch, version >= known.on_since), name


@pytest.mark.parametrize(
    ("call", "before", "version", "outcome"),
    [
        ("tp.TrainPipelineSparseDist(Ranker(), opt, dev)", "", "1.8", "pipeline_postproc=True"),
        ("tp.TrainPipelineSparseDist(Ranker(), opt, dev)", "", "1.0", "pipeline_preproc=True"),
        ("tp.TrainPipelineSparseDist(Ranker(), opt, dev)", "", "0.8", "cannot pipeline postprocs"),
        ("tp.TrainPipelineSparseDist(Ranker(), opt, dev, pipeline_postproc=name)", "", "1.8", None),
        ("tp.EvalPipelineSparseDist(Ranker(), opt, dev)", "", "1.8", "pipeline_postproc=True"),
        ("tp.EvalPipelineSparseDist(Ranker(), opt, dev)", "", "1.4", "cannot pipeline postprocs"),
        ("tp.EvalPipelineSparseDist(Ranker(), opt, dev, False, True)", "", "1.8", None),
        ("tp.EvalPipelineSparseDist(Ranker(), opt, dev, False, False)", "", "1.8", "off on purpose"),
        ("tp.TrainPipelineSemiSync(Ranker(), opt, dev)", "", "1.8", None),
        ("Own(Ranker(), opt, dev)", "class Own(tp.TrainPipelineSparseDist): ...", "1.8", "pipeline_postproc=True"),
        ("Own(Ranker(), opt, dev)", PASSING_ON.format(*["*args, **kwargs"] * 2), "1.8", "pipeline_postproc=True"),
        ("Own(Ranker(), opt, dev)", PASSING_ON.format(*["model, opt, dev"] * 2), "1.8", "does not pass"),
        ("Own(Ranker(), opt, dev)", PASSING_ON.format("*args", "*args, pipeline_postproc=True"), "1.8", None),
    ],
)
def test_the_flag_is_judged_by_class_and_version(project, call, before, version, outcome):
    write(project, call, before)
    found = project.json("--torchrec-version", version)
    assert [each["code"] for each in found] == ["FX116"] * bool(outcome)
    for each in found:
        assert outcome in (each["declined"] or each["fix"]["edits"][0]["content"])


def test_the_flag_is_reported_beside_a_defect_of_a_model_that_comes_by_name(project):
    write(project, "tp.TrainPipelineSparseDist(load(name), opt, dev)", "from registry import load", WRAPPED)
    assert project.found("ranker.py") == ["ranker.py:FX101", "train.py:FX116"]
    assert project.found("--fix") == []
    assert "pipeline_postproc=True" in project.read("train.py")


@pytest.mark.parametrize(
    ("held", "callee", "tier"),
    [
        ("tp.TrainPipelineSparseDist", "Pipe", "safe"),
        ("partial(tp.TrainPipelineSparseDist, apply_jit=False)", "Pipe", "unsafe"),
        ("{'fast': tp.TrainPipelineSparseDist, 'plain': tp.TrainPipelineBase}", "Pipe[name]", "unsafe"),
        ("tp.TrainPipelineSparseDist if FAST else tp.TrainPipelineBase", "Pipe", "unsafe"),
    ],
)
@pytest.mark.parametrize("model", ["Ranker()", "load(name)"])
def test_a_pipeline_that_a_variable_of_another_file_holds(project, held, callee, tier, model):
    imports = "from functools import partial\nfrom torchrec.distributed import train_pipeline as tp\n"
    project.write("pipes.py", f"{imports}from settings import FAST\n\nPipe = {held}\n")
    write(project, f"{callee}({model}, opt, dev)", "from pipes import Pipe\nfrom registry import load")
    for named in (".", "train.py", "ranker.py"):
        assert [(each["code"], each["fix"]["applicability"]) for each in project.json(named)] == [("FX116", tier)]


def test_the_flag_is_not_turned_on_safely_where_another_model_would_change(project):
    write(project, "tp.TrainPipelineSparseDist(load(name), opt, dev)", "from registry import load")
    project.write("noisy.py", RANKER.replace("Ranker", "Noisy").replace("+ 1", "+ torch.randint(9, ())"))
    assert [each["fix"]["applicability"] for each in project.json("ranker.py")] == ["unsafe"]


@pytest.mark.parametrize(("name", "tier"), [("heir.py", "unsafe"), ("heir_test.py", "safe")])
def test_the_flag_has_one_tier_whichever_files_are_named(project, name, tier):
    write(project, "tp.TrainPipelineSparseDist(load(name), opt, dev)", "from registry import load")
    project.write("noise.py", RANKER.partition("class Ranker")[0].replace("+ 1", "+ torch.randint(9, ())"))
    building = "    def __init__(self):\n        super().__init__()\n        self.shift = Shift()\n"
    project.write(name, f"from noise import Shift\nfrom ranker import Ranker\n\nclass Heir(Ranker):\n{building}")
    project.write("other.py", RANKER.replace("Ranker", "Other"))
    for named in (".", "other.py"):
        assert [each["fix"]["applicability"] for each in project.json(named)] == [tier]


@pytest.mark.parametrize(("setting", "count"), [("true", 0), ("false", 1)])
def test_a_declared_target_says_whether_the_flag_is_on(project, setting, count):
    project.write("ranker.py", RANKER)
    project.write("fxlint.toml", f'[[targets]]\nroot = "ranker:Ranker"\npipeline-postproc = {setting}\n')
    assert project.found() == ["ranker.py:FX116"] * count


@pytest.mark.parametrize(("setting", "expected"), [("apply_jit=False", []), ("apply_jit=True", ["ranker.py:FX301"])])
def test_under_apply_jit_the_graph_is_what_runs(project, setting, expected):
    model = RANKER.replace("return out.sum(), out", "return out.sum() if self.training else out.mean(), out")
    write(project, f"tp.TrainPipelineSparseDist(Ranker(), opt, dev, pipeline_postproc=True, {setting})", model=model)
    assert project.found() == expected


@pytest.mark.parametrize(
    ("forward", "expected"),
    [("model(batch)", []), ("model.ebc(batch.other).values()", ["train.py:FX117"])],
)
def test_a_custom_forward_must_feed_the_lookups_as_the_traced_one_does(project, forward, expected):
    project.write("ranker.py", RANKER.replace("self.shift(batch.sparse)", "batch.sparse"))
    call = f"tp.TrainPipelineSparseDist(model, opt, dev, custom_model_fwd=lambda batch: {forward})"
    project.write("train.py", f"{IMPORTS}\n\ndef main(opt, dev):\n    model = Ranker()\n    return {call}\n")
    assert project.found() == expected


SERVE = """
import torch
class Serve(torch.nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net
    def forward(self, x):
        return self.net(x)
"""
FACTORIES = """

def build():
    return Ranker()


def inputs(batch_size):
    ids = KeyedJaggedTensor(["f"], torch.randint(9, (batch_size,)), lengths=torch.ones(batch_size, dtype=torch.int))
    return (Batch(ids),)


class Batch(Pipelineable):
    def __init__(self, sparse):
        self.sparse = sparse

    def to(self, device, non_blocking=False):
        return Batch(self.sparse.to(device, non_blocking))

    def record_stream(self, stream):
        self.sparse.record_stream(stream)
"""


@needs_torchrec
@pytest.mark.parametrize(("flag", "count"), [(", pipeline_postproc=True", "1 of 1 after"), ("", "0 of 1 after")])
def test_verification_runs_the_pipeline_as_the_project_does(project, flag, count):
    model = "from torchrec.streamable import Pipelineable\n" + WRAPPED + FACTORIES
    write(project, f"tp.TrainPipelineSparseDist(load(name), opt, dev{flag})", "from registry import load", model)
    run = project.run("--fix", "--verify", "--device", "cpu", "--ignore", "FX116")
    assert count in run.out + run.err


@needs_torch
def test_verification_takes_a_targets_settings_and_says_where_it_departs(project):
    model = GATE.replace(
        "return self.head(self.gate(x))", "return self.head(self.gate(x)) * (len(x) if self.training else 1)"
    )
    project.write(
        "net.py", model + "\n\ndef build():\n    return Net()\n\n\ndef inputs(n):\n    return (torch.rand(n, 2),)\n"
    )
    project.write("serve.py", SERVE)
    target = (
        '[[targets]]\nroot = "serve:Serve"\narguments = { net = "net:Net" }\ntraining = false\nleaf-names = ["Gate"]\n'
    )
    project.write("fxlint.toml", target)
    (report,) = json.loads(project.run("verify", "net.py", "--device", "cpu", "--output-format", "json").out)
    assert report["status"] == "passed"
    assert report["departures"] == ["it ran on its own, where `serve:Serve` has it inside `Serve`"]
