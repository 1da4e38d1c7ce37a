"""Cuts a traced model into stages and runs them in turn over micro-batches."""

from typing import Any

import torch
from torch.fx.passes.split_module import split_module

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker.compare import Comparison
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.errors import describe, failed_with
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.tracing import positional, trace
from fxlint.verify.worker.values import Call, Leaves, copy_to, count_rows, flatten, snapshot, take_rows

_MICRO_BATCHES = 3


@torch.no_grad()
def check_stages(job: Job, outcome: Outcome) -> None:
    outcome.checks.append(_staged_check(Replay(Subject(job), Reference.load(job))))


def _staged_check(replay: Replay) -> Check:
    job, device = replay.subject.job, replay.subject.device
    call = max(replay.working_calls(training=False), key=lambda call: count_rows(call) or 0, default=None)
    size = (count_rows(call) or 0) if call else 0
    if call is None or size < 2:
        return Check("stages", "skipped", "no input in eval mode has two rows or more")

    def eager(part: Call) -> Leaves:
        part = copy_to(part, device)
        model = replay.model().eval()
        seed(0)
        return snapshot(flatten(model(*part.args, **part.kwargs), "output"))

    whole = eager(call)
    try:
        parts = [take_rows(call, rows.tolist()) for rows in torch.arange(size).chunk(_MICRO_BATCHES)]
        independent = _independent_outputs(whole, [eager(part) for part in parts], job)
    except Exception as error:
        return Check("stages", "skipped", f"the model does not run on a part of a batch ({describe(error)})")
    if not independent:
        return Check("stages", "skipped", "the model does not treat rows independently")
    try:
        model = replay.model().eval()
        staged = _cut(trace(model, job), model, job.conditions.stages)
        results = _run_in_turn(staged, [copy_to(part, device) for part in parts])
    except Exception as error:
        return failed_with("stages", error, job.project)
    comparison = Comparison("stages", job.conditions)
    outputs = [snapshot(flatten(result, "output")) for result in results]
    comparison.add(_joined(outputs, list(independent)), independent, f"eval mode, batch size {size}")
    count = sum(node.op == "call_module" for node in staged.graph.nodes)
    return comparison.check(f"{count} stages over {len(parts)} micro-batches match eager")


def _independent_outputs(whole: Leaves, parts: list[Leaves], job: Job) -> Leaves:
    """The outputs that eager gives alike for a whole batch and for its parts. A loss is not among them."""
    joined = _joined(parts, list(whole))
    comparison = Comparison("", job.conditions)
    return {path: whole[path] for path in joined if not comparison.difference(joined[path], whole[path])}


def _joined(parts: list[Leaves], paths: list[str]) -> Leaves:
    joined = {}
    for path in paths:
        pieces: list[Any] = [part.get(path) for part in parts]
        has_rows = all(isinstance(piece, torch.Tensor) and piece.dim() for piece in pieces)
        if has_rows and len({piece.shape[1:] for piece in pieces}) == 1:
            joined[path] = torch.cat(pieces)
    return joined


def _cut(graph: torch.fx.GraphModule, model: torch.nn.Module, count: int) -> torch.fx.GraphModule:
    operations = [node for node in graph.graph.nodes if node.op.startswith("call_")]
    stage_of = {node: index * count // len(operations) for index, node in enumerate(operations)}
    staged: torch.fx.GraphModule = split_module(graph, model, lambda n: stage_of.get(n, 0), keep_original_order=True)
    return staged


def _run_in_turn(staged: torch.fx.GraphModule, parts: list[Call]) -> list[Any]:
    """Every micro-batch passes a stage before any enters the next, so state that leaks between them shows."""
    interpreters = [torch.fx.Interpreter(staged) for _ in parts]
    for interpreter, part in zip(interpreters, parts, strict=True):
        interpreter.args_iter = iter(positional(staged, part).args)
    for node in staged.graph.nodes:
        for interpreter in interpreters:
            interpreter.env[node] = interpreter.run_node(node)
    return [interpreter.env[node] for interpreter in interpreters]
