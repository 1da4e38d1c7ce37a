"""Chooses a job's device, and makes runs on it repeatable."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch.utils.deterministic

from fxlint.verify.protocol import Job


def select_device(job: Job) -> torch.device:
    """On CUDA, the ranks of a machine take the GPUs in sight in turn."""
    if job.conditions.device == "cpu":
        return torch.device("cpu")
    device = torch.device("cuda", job.launch.local_rank if job.launch else job.rank)
    torch.cuda.set_device(device)
    return device


def make_cuda_deterministic() -> None:
    # An operation with no deterministic kernel still runs: the second run of the original shows if it matters.
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # With `warn_only`, the fused kernels of attention keep their nondeterministic backward.
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cuda.enable_math_sdp(True)
    torch.backends.cudnn.benchmark = False
    torch.backends.cudnn.deterministic = True
    _turn_tf32_off()


def _turn_tf32_off() -> None:
    """Through both interfaces, since a getter of the old one raises where they disagree."""
    backends: Any = torch.backends
    if hasattr(backends, "fp32_precision"):  # from torch 2.9
        backends.fp32_precision = backends.cudnn.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = False


@contextlib.contextmanager
def autocast_types(found: set[torch.dtype]) -> Iterator[None]:
    """Adds the types to which the code within casts. A result in float32 is no more exact than they are."""
    autocast: Any = torch.autocast
    real_enter = autocast.__enter__

    def enter(block: Any) -> Any:
        if block._enabled:
            found.add(block.fast_dtype)
        return real_enter(block)

    autocast.__enter__ = enter
    try:
        yield
    finally:
        autocast.__enter__ = real_enter


def seed(value: int) -> None:
    torch.manual_seed(value)
    random.seed(value)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(value)
