"""Finds the modules of a package that can be built from a guess, and that the real tracer reproduces."""

import ast
import copy
import importlib
import inspect
import pkgutil
import random
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_leaves

MAX_LINES = 700
MAX_PARAMETERS = 200_000
DOWNLOADS = re.compile(r"_url\(|download|from_pretrained|hub\.load")
SHAPES = ((8, 8, 8), (8, 8), (8,), (3, 8, 8), (1, 8, 8))
GUESSES = {"spatial_dims|n_dims": 2, "kernel|heads|layers|strides?$|factor": 1, "chann|chns|dim|feat|size|width": 8}


class Host(NamedTuple):
    cls: type
    arguments: dict
    shape: tuple
    places: list
    """Each statement of `forward` that ran, with a variable that then held a float tensor."""


def hosts_in(package):
    found = importlib.import_module(package)
    below = pkgutil.walk_packages(getattr(found, "__path__", ()), f"{package}.", onerror=lambda _: None)
    for name in [package, *sorted(each.name for each in below if "__main__" not in each.name)]:
        with suppress(Exception):
            module = importlib.import_module(name)
            text = Path(module.__file__).read_text()
            if text.count("\n") <= MAX_LINES and not DOWNLOADS.search(text):
                classes = (each for each in vars(module).values() if getattr(each, "__module__", "") == name)
                yield from filter(None, map(_host, [each for each in classes if inspect.isclass(each)]))


def verdict(cls, arguments, shape):
    """`ok`, `stops` or `differs`. Raises if the model itself does not run."""

    def build():
        torch.manual_seed(0)
        return cls(**arguments)

    torch.distributions.Distribution.set_default_validate_args(True)  # `torch.compile` turns it off for good.
    expected = _behaviour(build(), shape)
    try:
        traced = torch.fx.symbolic_trace(build())
    except Exception:
        return "stops"
    try:
        torch.testing.assert_close(_behaviour(traced, shape), expected, equal_nan=True, rtol=1e-4, atol=1e-5)
    except Exception:
        return "differs"
    return "ok"


def _behaviour(model, shape):
    seen = []
    for step, training in enumerate([True, True, True, False]):
        torch.manual_seed(step)
        random.seed(step)
        x = torch.rand(2 + step % 2, *shape, requires_grad=True)
        outputs = [each for each in tree_leaves(model.train(training)(x * 1)) if torch.is_tensor(each)]
        trained = [(each * torch.rand(each.shape)).sum() for each in outputs if each.requires_grad]
        sum(trained).backward() if trained else None
        seen.append(copy.deepcopy(([each.detach() for each in outputs], x.grad)))
    return seen


def _host(cls):
    if not issubclass(cls, torch.nn.Module) or not {"forward", "__init__"} <= vars(cls).keys():
        return None
    wanted = [each for each in list(inspect.signature(cls).parameters.values()) if each.default is each.empty]
    guesses = ((each.name, v) for each in wanted for key, v in reversed(GUESSES.items()) if re.search(key, each.name))
    arguments = dict(guesses)
    for shape in SHAPES:
        with suppress(Exception):
            with torch.device("meta"):
                if sum(each.numel() for each in cls(**arguments).parameters()) > MAX_PARAMETERS:
                    return None
            if verdict(cls, arguments, shape) != "ok":
                return None
            places = _places(cls(**arguments), shape)
            return Host(cls, arguments, shape, places) if places else None
    return None


def _places(model, shape):
    code, held = type(model).forward.__code__, {}

    def watch(frame, event, _):
        tensors = [(name, value) for name, value in frame.f_locals.items() if torch.is_tensor(value)]
        names = {name for name, value in tensors if value.is_floating_point() and value.dim() > 1 and value.grad_fn}
        if event == "line":
            held.setdefault(frame.f_lineno, names)
        return watch

    sys.settrace(lambda frame, *_: watch if frame.f_code is code else None)
    try:
        model(torch.rand(2, *shape, requires_grad=True) * 1)
    finally:
        sys.settrace(None)
    statements = (
        each for each in ast.walk(ast.parse(Path(code.co_filename).read_text())) if isinstance(each, ast.stmt)
    )
    simple = [each for each in statements if isinstance(each, (ast.Assign, ast.Return)) and each.lineno in held]
    reads = ((each, node) for each in simple if each.value for node in ast.walk(each.value) if type(node) is ast.Name)
    return [(each, node) for each, node in reads if node.id in held[each.lineno]]
