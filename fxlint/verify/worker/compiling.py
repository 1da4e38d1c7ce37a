"""Hands a model to the compilers that its project uses, and counts the calls that each gets right."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker.compare import Comparison
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.errors import failed_with
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Call, Leaves, copy_to, flatten, snapshot

_CALLS = 2
"""Another batch size shows what a compiler has frozen."""
_COMPILERS: dict[str, Callable[[nn.Module, Call], Any]] = {
    "script": lambda model, _: torch.jit.script(model),
    "jit-trace": lambda model, call: torch.jit.trace(model, call.args, check_trace=False, strict=False),  # type: ignore[no-untyped-call]
    "export": lambda model, call: torch.export.export(model, call.args, call.kwargs).module(),
    "compile": lambda model, _: torch.compile(model, backend="eager", fullgraph=True),
}


def check_compilers(job: Job, outcome: Outcome) -> None:
    replay = Replay(Subject(job), Reference.load(job))
    for name in job.conditions.compilers:
        outcome.checks.append(_check(name, replay, outcome))


def _check(name: str, replay: Replay, outcome: Outcome) -> Check:
    job, device = replay.subject.job, replay.subject.device
    calls, comparison = replay.working_calls(training=False)[:_CALLS], Comparison(name, job.conditions)

    def outputs(forward: Callable[..., Any], call: Call) -> Leaves:
        call = copy_to(call, device)
        seed(0)
        return snapshot(flatten(forward(*call.args, **call.kwargs), "output"))

    if not calls:
        return Check(name, "skipped", "the model does not run in eval mode")
    try:
        compiled, model = _COMPILERS[name](replay.model().eval(), copy_to(calls[0], device)), replay.model().eval()
        for number, call in enumerate(calls, 1):
            comparison.add(outputs(compiled, call), outputs(model, call), f"compiled against eager, input {number}")
            if not comparison.first_difference:
                outcome.compiled[name] = number
    except Exception as error:
        return failed_with(name, error, job.project)
    return comparison.check("it compiles, and gives the eager outputs")
