"""What a worker does once, before it is forked for jobs."""

import contextlib
import gc
import importlib
import importlib.machinery
import importlib.util
import logging
import os
import sys
import warnings
from collections.abc import Mapping, Sequence

from fxlint.verify.protocol import Project
from fxlint.verify.worker import overlay

# torch imports these on first use, which would be once in every job.
_LAZY_TORCH_MODULES = ("torch._dynamo", "torch.fx.passes.split_module", "torch.fx.experimental.symbolic_shapes")
_FOR_STAGES = ("torch.distributed.pipelining", "torch.export._trace", "torch.export._unlift", "torch._inductor.config")


def import_torch(project: Project, with_torchrec: bool, with_stages: bool) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    gc.disable()
    import torch

    torch.set_num_threads(1)  # a process that has used OpenMP threads cannot be forked
    names = [*_LAZY_TORCH_MODULES, *_FOR_STAGES * with_stages, "fxlint.verify.worker.jobs"]
    if with_torchrec and _is_library("torchrec", project):
        names.append("torchrec.distributed.train_pipeline")
    for name in names:
        with contextlib.suppress(Exception):  # a job that needs the module reports the error
            importlib.import_module(name)
    gc.freeze()
    gc.enable()


def _is_library(package: str, project: Project) -> bool:
    """A package that the project itself holds must wait for the overlay."""
    if importlib.machinery.PathFinder.find_spec(package, list(project.import_roots)):
        return False
    spec = importlib.util.find_spec(package)
    return spec is not None and not project.owns(spec.origin or "")


def enter_project(project: Project, substitutes: Mapping[str, str], packages: Sequence[str], device: str) -> None:
    if device == "cpu":  # or code that asks whether there is a GPU would put some of its tensors there
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    sys.dont_write_bytecode = True
    sys.path[:0] = project.import_roots
    overlay.install(substitutes)
    for package in packages:
        importlib.import_module(package)
    gc.freeze()


def count_gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def open_device(device: str) -> str:
    """The device's name. Raises in a fork of a process that has already used CUDA."""
    import torch

    torch.zeros(1, device=device)
    return torch.cuda.get_device_name(device) if device != "cpu" else "CPU"
