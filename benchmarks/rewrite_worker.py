"""Runs the models of one copy of a package, eagerly and as graphs. `rewrite_packages.py` starts it for each copy."""

import argparse
import copy
import inspect
import json
import random
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from rewrite_models import Recipe, model_classes, recipes
from torch import nn
from torch.utils._pytree import tree_leaves

BATCH_SIZES = (2, 3)
MAX_PARAMETERS = 5_000_000
T = TypeVar("T")


def seeded(seed: int, action: Callable[..., T], *arguments: Any) -> T:
    torch.manual_seed(seed)
    random.seed(seed)
    return action(*arguments)


def step(model: nn.Module, example: Any) -> dict[str, Any]:
    model.zero_grad()
    outputs = [leaf for leaf in tree_leaves(model(example)) if isinstance(leaf, torch.Tensor)]
    if losses := [output.square().sum() for output in outputs if output.requires_grad]:
        torch.autograd.backward(losses)
    gradients = {name: p.grad.clone() for name, p in model.named_parameters() if p.grad is not None}
    return {"outputs": [output.detach() for output in outputs], "gradients": gradients}


def run(model: nn.Module, recipe: Recipe) -> list[dict[str, Any]]:
    return [seeded(size, step, model, seeded(size, recipe.example, size)) for size in BATCH_SIZES]


def eager_results(model: nn.Module, recipe: Recipe) -> dict[bool, list[dict[str, Any]]]:
    return {training: run(copy.deepcopy(model).train(training), recipe) for training in (True, False)}


def trace_failure(model: nn.Module, recipe: Recipe, eager: dict[bool, list[dict[str, Any]]]) -> str | None:
    """Why a graph traced in either mode is missing or differs from the model, if it does."""
    parameters = list(inspect.signature(model.forward).parameters.values())[1:]
    omitted = {each.name: each.default for each in parameters if each.default is not each.empty}
    for training, expected in eager.items():
        stage = "tracing"
        try:
            graph = torch.fx.symbolic_trace(copy.deepcopy(model).train(training), omitted or None)
            stage = "running the graph"
            got = run(graph, recipe)
            stage = "comparing"
            torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
        except Exception as error:
            return f"{stage}: {described(error)}"
    return None


def described(error: Exception) -> str:
    package = [f for f in traceback.extract_tb(error.__traceback__) if Path(f.filename).is_relative_to(sys.path[0])]
    place = f"{Path(package[-1].filename).name}:{package[-1].lineno} " if package else ""
    return f"{place}{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:90]}"


def record_original(cls: type[nn.Module], saved: Path) -> dict[str, str | None] | None:
    for index, recipe in enumerate(recipes(cls)):
        try:
            model = seeded(0, recipe.build)
            if sum(parameter.numel() for parameter in model.parameters()) > MAX_PARAMETERS:
                return None
            eager = eager_results(model, recipe)
        except Exception:
            continue
        torch.save((index, model.state_dict(), eager), saved)
        return {"trace": trace_failure(model, recipe, eager)}
    return None


def compare_rewritten(cls: type[nn.Module], saved: Path) -> dict[str, str | None]:
    index, weights, expected = torch.load(saved)
    recipe = recipes(cls)[index]
    try:
        model = seeded(0, recipe.build)
        if list(model.state_dict()) != list(weights):
            raise ValueError("the keys of the state_dict differ")
        model.load_state_dict(weights)
        torch.testing.assert_close(eager_results(model, recipe), expected, rtol=0, atol=0, equal_nan=True)
    except Exception as error:
        return {"changed": described(error), "trace": "not tried"}
    return {"changed": None, "trace": trace_failure(model, recipe, expected)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=["original", "rewritten"])
    parser.add_argument("root", type=Path)
    parser.add_argument("package")
    parser.add_argument("records", type=Path)
    parser.add_argument("dependencies", type=Path)
    options = parser.parse_args()
    sys.path = [str(options.root), *sys.path, str(options.dependencies)]
    sys.dont_write_bytecode = True
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    results: dict[str, dict[str, str | None] | None] = {}
    for name, cls in model_classes(options.root, options.package):
        saved = options.records / f"{name}.pt"
        if options.side == "original":
            results[name] = record_original(cls, saved)
        elif saved.exists():
            results[name] = compare_rewritten(cls, saved)
    (options.records / f"{options.side}.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
