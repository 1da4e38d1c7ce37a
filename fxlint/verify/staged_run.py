"""The two jobs that verify a model which torch.distributed.pipelining cuts into stages."""

from dataclasses import replace

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.workers import Overlay, Workers


def run_stages(workers: Workers, job: Job, overlay: Overlay) -> Outcome:
    """The split tells how many ranks the schedule needs."""
    outcome = workers.run("split", job, overlay) or Outcome()
    if count := len(outcome.stages):
        is_short_of_gpus = job.conditions.device != "cpu" and not workers.has_gpus_for(count)
        conditions = replace(
            job.conditions, world_size=count, device="cpu" if is_short_of_gpus else job.conditions.device
        )
        ranks = workers.run("schedule", replace(job, conditions=conditions, stages=tuple(outcome.stages)), overlay)
        if not ranks:
            return outcome
        note = "; on the CPU, for want of a GPU for each stage" if is_short_of_gpus else ""
        for check in ranks.checks:
            check = _explained(check, outcome.suspects)
            outcome.checks.insert(1, replace(check, detail=check.detail + note))
    return outcome


def _explained(check: Check, suspects: list[Check]) -> Check:
    """A suspect with no fault of its own can cause either a crash or a difference."""
    kind = "difference" if check.fault == "difference" else "error"
    cause = next((each for each in suspects if each.fault in (kind, "")), None)
    if check.status != "failed" or cause is None:
        return check
    return replace(check, detail=f"{cause.detail}; {check.detail}", place=cause.place or check.place)
