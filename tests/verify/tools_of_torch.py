"""Prints what each of torch's tracers, compilers and transforms makes of a model."""

import copy
import inspect
import io
import warnings

import torch
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

warnings.simplefilter("ignore")
X = torch.arange(8.0).view(2, 4)


class Scale(nn.Module):
    def __init__(self, by=2):
        super().__init__()
        self.by = by

    def forward(self, x):
        return x * self.by


class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layer, self.scale = nn.Linear(width, width), Scale()

    def forward(self, x):
        return self.scale(self.layer(x)).relu()


class Heir(Net):
    pass


class Breaks(Net):
    def forward(self, x):
        x = self.scale(x)
        torch._dynamo.graph_break()
        return self.scale(self.layer(x))


class Repeats(Net):
    def forward(self, x):
        return self.scale(self.scale(self.scale(x.relu())))


class Builds(nn.Module):
    def forward(self, x):
        return Scale(x.sum())(x)


def compiled(run):
    torch._dynamo.reset()
    counter = CompileCounter()
    return run(counter), counter.frame_count, counter.op_count


def many_kinds(backend):
    outputs = []
    for number in range(10):
        names = {}
        exec(f"def forward(self, x): return x + {number}", names)
        model = type(f"Kind{number}", (Scale,), {"forward": names["forward"], "__module__": __name__})()
        model.compile(backend=backend, fullgraph=True)
        outputs.append(model(X))
    return outputs


def in_place(backend):
    model = Net()
    model.compile(backend=backend)
    return model(X)


def with_a_break(backend):
    model = Breaks()
    return torch.compile(lambda x: model(x) + 1, backend=backend)(X)


def operations(mode, hook):
    seen = []

    def note(self, function, types, args=(), kwargs=None):
        seen.append(getattr(function, "__name__", ""))
        return function(*args, **(kwargs or {}))

    with type("Watching", (mode,), {hook: note})():
        Net()(X), Scale(X)(X)
    return seen


def saved():
    buffer = io.BytesIO()
    torch.save(Net(), buffer)
    return len(buffer.getvalue()), copy.deepcopy(Net())(X)


def transformed(transform):
    model = Net()
    return transform(lambda x: model(x).sum())(X)


USES = {
    "eager": lambda: Net()(X),
    "jit.trace": lambda: torch.jit.trace(Repeats(), X).code,
    "jit.trace of a module made in forward": lambda: torch.jit.trace(Builds(), X).code,
    "jit.script": lambda: torch.jit.script(Net()).code,
    "fx": lambda: torch.fx.symbolic_trace(Net()).code,
    "make_fx": lambda: make_fx(Net())(X).code,
    "make_fx before dispatch": lambda: make_fx(Net(), pre_dispatch=True)(X).code,
    "export": lambda: torch.export.export(Net(), (X,), strict=False).graph_module.code,
    "strict export": lambda: torch.export.export(Net(), (X,), strict=True).graph_module.code,
    "compile": lambda: compiled(lambda backend: torch.compile(Net(), backend=backend, fullgraph=True)(X)),
    "compile with a break": lambda: compiled(lambda backend: torch.compile(Breaks(), backend=backend)(X)),
    "compile of a caller with a break": lambda: compiled(with_a_break),
    "compile of a module made in forward": lambda: compiled(
        lambda backend: torch.compile(Builds(), backend=backend)(X)
    ),
    "compile in place": lambda: compiled(in_place),
    "compile of many kinds": lambda: compiled(many_kinds),
    "vmap": lambda: transformed(torch.vmap),
    "grad": lambda: transformed(torch.func.grad),
    "functionalize": lambda: transformed(torch.func.functionalize),
    "dispatch mode": lambda: operations(TorchDispatchMode, "__torch_dispatch__"),
    "function mode": lambda: operations(torch.overrides.TorchFunctionMode, "__torch_function__"),
    "tensor without storage": lambda: Scale(3)(TwoTensor(X, X + 1)),
    "signature": lambda: (
        str(inspect.signature(Net)),
        str(inspect.signature(Heir)),
        str(inspect.signature(nn.Softplus)),
    ),
    "saved": saved,
}

for name, use in USES.items():
    torch.manual_seed(0)
    try:
        result = use()
    except Exception as error:
        result = f"raises {type(error).__name__}"
    print(name, repr(repr((result, torch.rand(1)))), flush=True)
