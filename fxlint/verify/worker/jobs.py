"""The jobs that fxlint can ask of a worker."""

import contextlib
import os
from collections.abc import Callable

import torch

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker.compiling import check_compilers
from fxlint.verify.worker.eager import guess_on_the_cpu, run_again, run_original
from fxlint.verify.worker.errors import Unverifiable, failed_with
from fxlint.verify.worker.exporting import check_export
from fxlint.verify.worker.fake_cuda import check_fake_cuda
from fxlint.verify.worker.loading import imported_files
from fxlint.verify.worker.pipeline import check_pipeline
from fxlint.verify.worker.quantizing import check_quantization
from fxlint.verify.worker.schedule import check_schedule
from fxlint.verify.worker.split_check import check_split
from fxlint.verify.worker.stages import check_stages
from fxlint.verify.worker.subject import NotAModel
from fxlint.verify.worker.timing import time_eager, time_pipeline
from fxlint.verify.worker.tracing import check_trace

_JOBS: dict[str, Callable[[Job, Outcome], None]] = {
    "run": run_original,
    "eager": run_again,
    "trace": check_trace,
    "export": check_export,
    "stages": check_stages,
    "split": check_split,
    "schedule": check_schedule,
    "pipeline": check_pipeline,
    "quantize": check_quantization,
    "guess": guess_on_the_cpu,
    "compile": check_compilers,
    "fake-cuda": check_fake_cuda,
    "time-eager": time_eager,
    "time-pipeline": time_pipeline,
}


def perform(name: str, job: Job) -> Outcome | None:
    """None for a class that is not a model."""
    # When memory runs out, Linux should end this job and not the user's other work.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")
    # A fork rebuilds torch's thread pool on first use, and aborts if two threads, such as autograd's, do so at once.
    torch.set_num_threads(1)
    os.environ.update(job.conditions.environment)
    outcome = Outcome()
    try:
        _JOBS[name](job, outcome)
    except NotAModel:
        return None
    except Unverifiable as reason:
        outcome.checks.append(Check(name, "skipped", str(reason)))
    except BaseException as error:  # a script may call sys.exit when it is imported
        outcome.checks.append(failed_with(name, error, job.project))
    outcome.imported = imported_files(job.project)
    return outcome
