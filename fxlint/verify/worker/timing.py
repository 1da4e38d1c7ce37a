"""Times a training step. These are jobs of their own, so that nothing that goes wrong here decides a verdict."""

import contextlib
import statistics
import time
from collections.abc import Callable

import torch

from fxlint.verify.protocol import Job, Outcome, StepTime
from fxlint.verify.worker.observe import Depth, plain_sum
from fxlint.verify.worker.pipeline import PipelineRun
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Call, copy_to, count_rows, flatten

_WARM_UP_STEPS = 3
STEPS = 13

Step = Callable[[], object]


def time_eager(job: Job, outcome: Outcome) -> None:
    replay = _replay(job)
    training = next(iter(replay.reference.observations)).training

    def prepare(call: Call) -> Step:
        model = replay.model().train(training)
        calls = [copy_to(call, replay.subject.device) for _ in range(STEPS)]

        def step() -> None:
            args, kwargs = calls.pop()
            loss = plain_sum(flatten(model(*args, **kwargs), ""))
            if loss is not None and replay.reference.depths[training] is not Depth.NONE:
                torch.autograd.backward(loss)

        return step

    outcome.step_time = _step_time(replay, training, prepare)


def time_pipeline(job: Job, outcome: Outcome) -> None:
    replay = _replay(job)
    run = PipelineRun(replay, Outcome())
    outcome.step_time = _step_time(replay, True, lambda call: run.stepper(call, STEPS))


def _replay(job: Job) -> Replay:
    return Replay(Subject(job, is_strict=False), Reference.load(job))


def _step_time(replay: Replay, training: bool, prepare: Callable[[Call], Step]) -> StepTime:
    """On a batch of the size for timing, or on one that was verified if the model does not take that."""
    subject = replay.subject

    def timed(call: Call) -> StepTime:
        return StepTime(_median_ms(prepare(call), subject.device), count_rows(call))

    size = subject.job.conditions.timed_batch_size
    with contextlib.suppress(Exception):
        return timed(subject.call_of_size(size))
    return timed(replay.working_calls(training)[0])._replace(refused_size=size)


def _median_ms(step: Step, device: torch.device) -> float:
    durations = []
    for _ in range(STEPS):
        start = time.perf_counter()
        step()
        if device.type == "cuda":
            torch.cuda.current_stream(device).synchronize()  # other streams keep working ahead, as in training
        durations.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations[_WARM_UP_STEPS:])
