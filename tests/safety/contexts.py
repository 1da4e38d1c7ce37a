"""What a project may do around a defect that makes a careless fix wrong."""

from typing import NamedTuple


class Context(NamedTuple):
    around: str = "BODY"
    """The statements of `forward`."""
    decorator: str = ""
    top: str = ""
    members: str = ""
    tools: str = ""
    """For a file from which others import `*`."""
    definitions: str = ""
    """These go below the model, or in the file that uses it."""
    build: str = ""
    """Statements that make or change `model`."""
    observe: str = ""
    """The body of a function of `model` and its `inputs`."""
    compiles: bool = False
    """Whether a failure before the fix may turn into a success."""


def subclass(init="", members="", decorator=""):
    lines = f"    def __init__(self):\n        super().__init__()\n        {init or 'pass'}\n{members}"
    return Context(definitions=f"{decorator}class Heir(Model):\n{lines}", build="model = Heir()")


def function(body):
    return Context(definitions=f"def adjust(network):\n    {body}", build="adjust(model)")


def compiled(expression):
    return Context(observe=f"return {expression}(*inputs)", compiles=True)


CHANGES = (
    "{}.n = 4",
    "{}.n = 0.5",
    "setattr({}, 'n', 1)",
    "{}.fc = nn.Sequential(nn.Linear(8, 16), nn.ReLU())",
    "{}.fc = nn.Identity()",
    "{}.head = None",
    "{}.tail = nn.Sigmoid()",
    "{}.add_module('tail', nn.Sigmoid())",
    "del {}.offset",
    "{}.table = torch.zeros(10).long()",
    "{}.hashed = torch.zeros_like",
    "{}.steps = nn.ModuleList()",
)
WRITERS = [
    *(subclass(change.format("self")) for change in CHANGES),
    *(function(change.format("network")) for change in CHANGES),
    *(Context(build=change.format("model")) for change in CHANGES),
    *(Context(members=f"def reset(self):\n    {change.format('self')}", build="model.reset()") for change in CHANGES),
    *(
        Context(
            members=f"@classmethod\ndef make(cls):\n    made = cls()\n    {change.format('made')}\n    return made",
            build="model = Model.make()",
        )
        for change in CHANGES
    ),
    *(
        Context(
            definitions="class Parent(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
            f"        self.inner = Model()\n        {change.format('self.inner')}",
            build="model = Parent().inner",
        )
        for change in CHANGES
    ),
]
CHILDREN = [
    Context(observe="return type(list(model.children())[-1]).__name__"),
    Context(observe="return len(list(model.modules()))"),
    Context(observe="return [name for name, _ in model.named_children()]"),
    Context(observe="return [type(each).__name__ for each in model._modules.values()]"),
    Context(observe="seen = []\nmodel.apply(seen.append)\nreturn len(seen)"),
    Context(observe="return [each.out_features for each in model.modules() if isinstance(each, nn.Linear)]"),
    Context(observe="return [type(each).__name__ for each in model.modules() if isinstance(each, nn.Sequential)]"),
    Context(observe="return type(model.steps['1']).__name__"),
    Context(observe="return type(model.steps[1]).__name__, len(model.steps)"),
    Context(observe="return isinstance(model.steps, nn.ModuleList)"),
    Context(
        observe="seen = []\nmodel.steps.register_forward_hook(lambda *_: seen.append(1))\nmodel(*inputs)\nreturn seen"
    ),
    Context(observe="return copy.deepcopy(model)(*inputs)"),
    Context(members="def depth(self):\n    return len(self._modules)", observe="return model.depth()"),
    Context(
        build="bare = Model.__new__(Model)\nnn.Module.__init__(bare)\n"
        "for key in ('n', 'flag', 'fc', 'head', 'offset', 'ebc', 'shift', 'steps', 'table'):\n"
        "    if hasattr(model, key):\n        setattr(bare, key, getattr(model, key))\nmodel = bare"
    ),
    subclass("self.first = self(*recdata.inputs(2, 3)).sum().item()\n        self.tail = nn.Tanh()"),
]
COMPILERS = [
    compiled("torch.jit.script(model)"),
    compiled("torch.jit.script(model.eval())"),
    compiled("torch.jit.trace(model, inputs, check_trace=False)"),
    compiled("torch.compile(model, backend='eager', fullgraph=True)"),
]
EVALUATION = [
    Context("y = x\nif self.n > 1:\n    BODY"),
    Context("y = x\ntry:\n    BODY\nexcept (ValueError, AttributeError):\n    pass"),
    Context("y = x\nwith contextlib.suppress(ValueError, KeyError, AssertionError):\n    BODY"),
    Context("with torch.no_grad():\n    BODY\ny = y + self.fc.bias.sum()"),
    Context("late = lambda: y.sum()\nBODY\ny = y + late()"),
    Context("y = x\nfor _ in range(self.n - 2):\n    BODY"),
    Context("BODY\nfirst = y\nBODY\ny = y + first"),
    Context(decorator="@torch.enable_grad()"),
    Context(build="model = Model(1)"),
    Context(build="model = Model(4, True)"),
    Context(build="model.eval()"),
]
NAMES = [
    Context("tuple = getattr = iter = enumerate = x\nBODY"),
    Context("nn = name = index = value = n = 3\nBODY\ny = y * nn * name * index * value * n"),
    Context(
        top="def _update_y(*_):\n    return 7\n\n\n_rounding = _Fold = _ComputeIds = _update_y",
        around="BODY\ny = y * _update_y()",
    ),
    Context(top="from tools import *", observe="return rounding(), Fold(), OrderedDict, nn.__name__"),
    Context(
        members="fold = compute_ids = _child_names = 5",
        observe="return model.fold, model.compute_ids, model._child_names",
    ),
    Context(build="model.fold = model.compute_ids = model._child_names = 5"),
]
ALIASES = [
    Context(
        observe="kept = []\nmodel.fc.register_forward_hook(lambda *call: kept.append(call[2]))\n"
        "model(*inputs).relu_()\nreturn kept"
    ),
    Context(observe="return model(*inputs).detach_()"),
    Context(observe="model.fc.register_full_backward_hook(lambda *_: None)\nreturn model(*inputs).relu_()"),
    Context(observe="model(*inputs).detach().zero_()\nreturn inputs[0]"),
    Context(observe="return model(*inputs).is_contiguous()"),
]
KINDS = (WRITERS, CHILDREN, COMPILERS, EVALUATION, NAMES, ALIASES)
