"""Traces a model once with torch.fx, and checks that the graph does what the model does."""

import fnmatch
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker.errors import failed_with
from fxlint.verify.worker.loading import resolve
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.sharding import find_lookups
from fxlint.verify.worker.subject import Subject


class _Tracer(torch.fx.Tracer):
    def __init__(self, leaf_names: tuple[str, ...], leaves: set[str]) -> None:
        super().__init__()
        self._leaf_names = leaf_names
        self._leaves = leaves

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        names = (type(m).__name__, f"{type(m).__module__}.{type(m).__name__}")
        is_declared = any(fnmatch.filter(names, pattern) for pattern in self._leaf_names)
        return is_declared or module_qualified_name in self._leaves or super().is_leaf_module(m, module_qualified_name)


def trace(model: nn.Module, job: Job) -> torch.fx.GraphModule:
    tracer: Any = _Tracer(job.conditions.leaf_names, _pipeline_leaves(model))
    if job.conditions.tracer_class:
        tracer = resolve(job.conditions.tracer_class, job.project)()
    return torch.fx.GraphModule(model, tracer.trace(model), type(model).__name__)


def _pipeline_leaves(model: nn.Module) -> set[str]:
    """In a model with lookups: those, and every module with none below it."""
    lookups = find_lookups(model)
    names = (name for name, _ in model.named_modules()) if lookups else ()
    return {name for name in names if not any(lookup.startswith(f"{name}.") for lookup in lookups)}


def check_trace(job: Job, outcome: Outcome) -> None:
    replay = Replay(Subject(job), Reference.load(job))
    model = replay.model()
    try:
        graph = trace(model, job)
    except Exception as error:
        outcome.checks.append(failed_with("trace", error, job.project, "tracing stops", "trace"))
        return
    checks = replay.compare(model, graph)
    if failure := Outcome(checks).failure:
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
