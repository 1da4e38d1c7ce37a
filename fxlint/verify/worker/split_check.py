"""Checks, in one process, that a model is captured, that each cut makes a stage, and that rows do not mix."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker import stage_faults
from fxlint.verify.worker.compare import Comparison
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.errors import failed_with
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.schedule import in_micro_batches, joined
from fxlint.verify.worker.splitting import Cut, Splitter, announcing_cuts
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Leaves, copy_to, flatten, snapshot


def check_split(job: Job, outcome: Outcome) -> None:
    splitter, cuts = Splitter(Replay(Subject(job), Reference.load(job))), list[Cut]()
    handed = splitter.handed()
    if missing := [
        name for name in handed.spec if name not in dict(handed.module.named_modules(remove_duplicate=False))
    ]:
        outcome.checks.append(_failed(f"the split point `{missing[0]}` names no module"))
        return
    try:
        pipe, is_training = splitter.captured()
    except Exception as error:
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        stop = failed_with("split", cause, job.project, "capture stops", "trace")
        outcome.checks.append(stage_faults.region(handed, job.project) or stop)
        return
    with announcing_cuts(handed, cuts.append):
        example = copy_to(handed.example, splitter.device)
        output = handed.module(*example.args, **example.kwargs)
    if handed.has_policy:
        cuts = [Cut(f"cut {number} of the policy") for number in range(1, max(_numbers(pipe)) + 1)]
    if problem := next(_idle_cuts(pipe, list(handed.spec), cuts), None):
        outcome.checks.append(problem)
        return
    outcome.stages = [f"stage 0 (up to {cuts[0].name})"]
    outcome.stages += [f"stage {number} (from {cuts[number - 1].name})" for number in range(1, pipe.num_stages)]
    outcome.suspects = list(stage_faults.suspects(pipe, splitter.handed(), output, outcome.stages, job.project))
    outcome.checks += [Check("split", "passed", f"{pipe.num_stages} stages"), _check_rows(splitter, is_training)]


def _failed(detail: str, cut: Cut | None = None) -> Check:
    return Check("split", "failed", detail, "difference", place=cut and cut.place)


def _numbers(pipe: Any) -> list[int]:
    """A stage is named after the count of cuts before it, and an empty one is dropped."""
    return [int(node.target.rpartition("_")[2]) for node in pipe.info().graph.nodes if node.op == "call_module"]


def _idle_cuts(pipe: Any, points: list[str], cuts: list[Cut]) -> Iterator[Check]:
    fired, numbers = Counter(cut.module for cut in cuts), _numbers(pipe)
    for name in points:
        if not fired[name]:
            yield _failed(f"the split point `{name}` makes no stage, since its `forward` never runs")
        elif fired[name] > 1:
            yield _failed(f"the split point `{name}` cuts {fired[name]} times, once for each call")
    for empty in (number for number in range(min(max(numbers), len(cuts))) if number not in numbers):
        since = f"between {cuts[empty - 1].name} and" if empty else "before"
        yield _failed(f"stage {empty} is empty: nothing is computed {since} {cuts[empty].name}", cuts[empty])
    if len(numbers) < 2 or not cuts:
        reason = f"nothing is computed after {cuts[0].name}" if cuts else "no split point and no `pipe_split()` cuts it"
        yield _failed(f"the model is one stage, since {reason}")


def _check_rows(splitter: Splitter, is_training: bool) -> Check:
    """Random numbers fall differently on a batch and on its parts, so a model that draws some is run in eval mode."""
    for training in dict.fromkeys([is_training, False]):
        whole, draws = _outputs(splitter, training, 1)
        if not draws:
            comparison = Comparison("rows", splitter.job.conditions)
            with_rows = {path: leaf for path, leaf in whole.items() if torch.is_tensor(leaf) and leaf.dim()}
            parts = _outputs(splitter, training, 2)[0]
            comparison.add({path: parts.get(path) for path in with_rows}, with_rows, "two micro-batches against one")
            check = comparison.check("micro-batches give the outputs of the whole batch")
            return (
                replace(check, detail=f"the model mixes the rows of a batch: {check.detail}") if check.fault else check
            )
    return Check("rows", "skipped", "the model draws random numbers in eval mode too")


def _outputs(splitter: Splitter, training: bool, parts: int) -> tuple[Leaves, bool]:
    """With whether torch's random numbers were drawn."""
    handed, results, draws = splitter.handed(), [], False
    handed.module.train(training)
    for call in in_micro_batches(splitter.batch(handed, 2, draw=0), parts):
        seed(0)
        before = _random_state(splitter.device)
        results.append(snapshot(flatten(handed.module(*call.args, **call.kwargs), "output")))
        draws = draws or not torch.equal(before, _random_state(splitter.device))
    return joined(results), draws


def _random_state(device: torch.device) -> torch.Tensor:
    return torch.cat([torch.get_rng_state(), *[torch.cuda.get_rng_state(device) for _ in range(device.type == "cuda")]])
