"""Traces a model once with torch.fx, and checks that the graph does what the model does."""

import fnmatch
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from fxlint.verify.protocol import Check, Conditions, Job, Outcome, first_failure
from fxlint.verify.worker.errors import failed_with
from fxlint.verify.worker.loading import resolve
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.sharding import find_lookups
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Call


def tracer_for(job: Job, leaves: set[str]) -> Any:
    patterns, torchrec = job.conditions.leaf_names, sys.modules.get("torchrec.fx")
    tracer: Any = torchrec.Tracer() if torchrec and job.conditions.sets_torchrec_flag else torch.fx.Tracer()
    is_leaf_by_nature = tracer.is_leaf_module

    def is_named(definition: Any) -> bool:
        names = (definition.__name__, f"{definition.__module__}.{definition.__name__}")
        return any(fnmatch.filter(names, pattern) for pattern in patterns)

    def is_leaf_module(m: nn.Module, name: str) -> bool:
        return any(map(is_named, type(m).__mro__)) or name in leaves or bool(is_leaf_by_nature(m, name))

    own = [each for each in list(sys.modules.values()) if job.project.owns(_file_of(each))]
    functions = (value for module in own for value in vars(module).values() if inspect.isfunction(value))
    tracer._autowrap_function_ids.update(id(function) for function in functions if is_named(function))
    tracer._autowrap_search += own if patterns else []
    tracer.is_leaf_module = is_leaf_module
    return tracer


def _file_of(module: object) -> str:
    """Without `getattr`, which a lazy module answers by importing."""
    return str(inspect.getattr_static(module, "__file__", ""))


def leaf_modules(model: nn.Module, job: Job) -> set[str]:
    return set(find_lookups(model)) if job.conditions.enters_every_child else _pipeline_leaves(model)


def trace(model: nn.Module, job: Job) -> torch.fx.GraphModule:
    conditions = job.conditions
    tracer = tracer_for(job, leaf_modules(model, job))
    if conditions.tracer_class:
        tracer = resolve(conditions.tracer_class, job.project)()
    graph = tracer.trace(model, conditions.concrete_args) if conditions.concrete_args else tracer.trace(model)
    return torch.fx.GraphModule(model, graph, type(model).__name__)


def _by_position(model: nn.Module, graph: torch.fx.GraphModule) -> Callable[..., Any]:
    """fx renames the parameters that were concrete."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        call = positional(model, Call(args, kwargs))
        return graph(*call.args, **call.kwargs)

    return forward


def positional(model: nn.Module, call: Call) -> Call:
    """With every argument that can be passed by position so passed, defaults too."""
    bound = inspect.signature(model.forward).bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    return Call(bound.args, bound.kwargs)


def _cases_of_the_target(replay: Replay, model: nn.Module, conditions: Conditions) -> dict[Any, Any]:
    """The original's calls that are in the target's mode, and that pass its concrete arguments."""

    def fits(call: Call) -> bool:
        bound = inspect.signature(model.forward).bind(*call.args, **call.kwargs)
        bound.apply_defaults()
        given = ((bound.arguments.get(name), value) for name, value in conditions.concrete_args.items())
        return all(not isinstance(actual, torch.Tensor) and actual == value for actual, value in given)

    return {
        case: seen
        for case, seen in replay.reference.observations.items()
        if conditions.training in (None, case.training)
        and (not conditions.concrete_args or fits(replay.calls[case.call_index]))
    }


def _pipeline_leaves(model: nn.Module) -> set[str]:
    """In a model with lookups: those, and every module with none below it."""
    lookups = find_lookups(model)
    names = (name for name, _ in model.named_modules()) if lookups else ()
    return {name for name in names if not any(lookup.startswith(f"{name}.") for lookup in lookups)}


def check_trace(job: Job, outcome: Outcome) -> None:
    replay = Replay(Subject(job), Reference.load(job))
    model = replay.model()
    if job.conditions.training is not None:
        model.train(job.conditions.training)
    try:
        graph = trace(model, job)
    except Exception as error:
        outcome.checks.append(failed_with("trace", error, job.project, "tracing stops", "trace"))
        return
    replay.reference.observations = _cases_of_the_target(replay, model, job.conditions)
    if not replay.reference.observations:
        outcome.checks.append(
            Check("trace", "skipped", "it traces, but no input has the target's mode and concrete arguments")
        )
        return
    checks = replay.compare(model, _by_position(model, graph) if job.conditions.concrete_args else graph)
    checks = [check for check in checks if check.name != "gradients" or job.conditions.training is not False]
    if failure := first_failure(checks):
        verb = "fails in" if failure.fault == "error" else "differs from eager:"
        is_memory = failure.fault == "worker"
        outcome.checks.append(
            failure if is_memory else replace(failure, name="trace", detail=f"the graph {verb} {failure.detail}")
        )
        return
    outcome.checks.append(
        Check(
            "trace",
            "passed",
            f"one graph of {len(graph.graph.nodes)} nodes matches eager over {checks[0].detail}",
            max_abs=max(check.max_abs or 0 for check in checks),
            max_rel=max(check.max_rel or 0 for check in checks),
        )
    )
