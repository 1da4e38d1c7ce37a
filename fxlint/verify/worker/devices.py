"""Makes runs repeatable, and times them."""

import random
import statistics
import sys
import time
from collections.abc import Callable

import torch

_WARM_UP_STEPS = 3
TIMED_STEPS = 13


def select_device(name: str, rank: int = 0) -> torch.device:
    """The device of a rank. On CUDA, ranks take consecutive GPUs from the one that is named."""
    device = torch.device(name)
    if device.type == "cuda":
        device = torch.device("cuda", (device.index or 0) + rank)
        torch.cuda.set_device(device)
        make_cuda_deterministic()
    return device


def make_cuda_deterministic() -> None:
    # An operation with no deterministic kernel still runs: the second run of the original shows if it matters.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False


def seed(value: int) -> None:
    torch.manual_seed(value)
    random.seed(value)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(value)


def median_step_ms(step: Callable[[], object], device: torch.device) -> float:
    """Calls `step` TIMED_STEPS times."""
    durations = []
    for _ in range(TIMED_STEPS):
        start = time.perf_counter()
        step()
        if device.type == "cuda":
            torch.cuda.current_stream(device).synchronize()  # other streams keep working ahead, as in training
        durations.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations[_WARM_UP_STEPS:])
