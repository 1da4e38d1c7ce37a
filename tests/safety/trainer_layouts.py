"""How a trainer is laid out: where its model comes from, who holds it, and how the loop reaches its deeds.

A word in capitals on a line of its own stands for statements.
"""

from typing import NamedTuple


class Piece(NamedTuple):
    code: str
    definitions: str = ""


class Maker(NamedTuple):
    statements: str
    """They set `net`."""
    definitions: str = ""
    top: str = ""
    """For the model's file."""
    decorator: str = ""


REGISTRY = "MODELS = {}\n\n\ndef register(kind):\n    MODELS[kind.__name__.lower()] = kind\n    return kind"
MAKERS = {
    "called": Maker("net = Model(config)"),
    "called through its module": Maker("net = network.Model(config=config)"),
    "from a helper": Maker("net = build(config)", "def build(config):\n    return Model(config)"),
    "from a list": Maker("candidates = [Model(config) for _ in range(2)]\nnet = candidates[-1]"),
    "from a dict": Maker("net = KINDS[config['model'].lower()](config)", "KINDS = {'model': Model}"),
    "from a registry": Maker("net = network.MODELS[config['model'].lower()](config)", "", REGISTRY, "@register"),
    "by name": Maker("net = getattr(importlib.import_module(config['module']), config['model'])(config)"),
}

LOSS = """\
class Loss(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, batch):
        loss, scores = self.inner(batch)
        return loss * 2, scores"""
SHARDINGS = [
    Piece("DistributedModelParallel({}, device=CPU)"),
    Piece("DistributedModelParallel(module={}, device=CPU, init_data_parallel=False)"),
    Piece("shard({})", "def shard(module):\n    return DistributedModelParallel(module, device=CPU)"),
]
OPTIMIZER = "torch.optim.SGD($net.head.parameters(), lr=0.05)"


def pipelines(flag):
    made = f"TrainPipelineSparseDist({{}}, optimizer, CPU{flag})"
    helper = f"def pipeline_for(module, optimizer):\n    return {made.format('module')}"
    return [Piece(made.format("$model"))] * 2 + [Piece("pipeline_for($model, optimizer)", helper)]


class Holder(NamedTuple):
    """`{carried}` names what the training needs from the setup, apart from the model."""

    main: str
    definitions: str = ""
    model: str = "model"
    pipeline: str = "pipeline"
    owner: str = ""
    """The prefix of what is carried."""


TRAINER = """\
class Trainer:
    def __init__(self, model, {carried}):
        self.model = model
        KEEP
        START

    def fit(self):
        LOOP"""
TASK = """\
class Task:
    def __init__(self, model, {carried}):
        self.model = model
        KEEP

    @classmethod
    def create(cls, seen, checkpoint):
        SETUP
        return cls({sharded}, {carried})"""
HOLDERS = {
    "local": Holder("SETUP\nmodel = {sharded}\nSTART\nLOOP"),
    "helper": Holder("SETUP\nfit({sharded}, {carried})", "def fit(model, {carried}):\n    START\n    LOOP"),
    "trainer class": Holder(
        "SETUP\nTrainer({sharded}, {carried}).fit()", TRAINER, "self.model", "self.pipeline", "self."
    ),
    "task": Holder("task = Task.create(seen, checkpoint)\nSTART\nLOOP", TASK, "task.model", owner="task."),
    "list": Holder("SETUP\nmodels = []\nmodels.append({sharded})\nfor model in models:\n    START\n    LOOP"),
    "dict": Holder("SETUP\nmodels = dict(ranker={sharded})\nSTART\nLOOP", model="models['ranker']"),
}

PROGRESS = "$seen.append($pipeline.progress(data))"
EPOCHS = "for epoch in range(2):\n    RENEW\n    {}\n        AFTER_STEP\n    AFTER_EPOCH\nAT_END"
FRESH = "data = recdata.batches(3, seed=epoch)\n    "
COUNTED = f"for step in range(3):\n        {PROGRESS}"
DRAINED = f"""for step in itertools.count():
        try:
            {PROGRESS}
        except StopIteration:
            break"""
LOOPS = {
    "one stream": "data = recdata.batches(12, seed=0)\n" + EPOCHS.format(COUNTED),
    "counted epochs": EPOCHS.format(FRESH + COUNTED),
    "drained epochs": EPOCHS.format(FRESH + DRAINED),
}

CALLBACKS = """\
class Callback{number}:
    def run(self, {parameters}):
        pass


class Action{number}(Callback{number}):
    def run(self, {parameters}):
        DEED"""
LISTENERS = """\
LISTENERS_{number} = []


def listen_{number}(function):
    LISTENERS_{number}.append(function)
    return function


@listen_{number}
def listener_{number}({parameters}):
    DEED"""
ACTION = "def action_{number}({parameters}):\n    DEED"
INLINE = Piece("DEED")
DELIVERIES = {
    "inline": INLINE,
    "in a helper": Piece("action_{number}({arguments})", ACTION),
    "by callback objects": Piece(
        "for callback in [Callback{number}(), Action{number}()]:\n    callback.run({arguments})", CALLBACKS
    ),
    "by registered callbacks": Piece("for listener in LISTENERS_{number}:\n    listener({arguments})", LISTENERS),
    "by a list of partials": Piece(
        "pending = [functools.partial(action_{number}, {arguments})]\nfor callback in pending:\n    callback()", ACTION
    ),
}
