"""Which of the modules that a trainer calls from outside any other are its models."""

import sys
import threading
import traceback

import torch
from torch import nn

from fxlint.verify.protocol import Project
from fxlint.verify.worker.loading import defining_file
from fxlint.verify.worker.values import torchrec_class

_WRAPPED = ("_dmp_wrapped_module", "_fsdp_wrapped_module", "_orig_mod", "module")


def is_model(module: nn.Module, project: Project) -> bool:
    if isinstance(module, nn.utils.parametrize.ParametrizationList) or _is_pipelines_own(module) or _is_loading_data():
        return False
    if has_weights(module):
        return True
    is_torchs = isinstance(module, (torch.fx.GraphModule, torch.jit.ScriptModule, nn.modules.loss._Loss))
    is_of_interest = is_torchs or any(project.owns(defining_file(type(part))) for part in module.modules())
    # Another thread's may be a loader's transform, which runs ahead by chance.
    return is_of_interest and threading.current_thread() is threading.main_thread()


def has_weights(module: nn.Module) -> bool:
    return next(module.parameters(), None) is not None


def unwrapped(model: nn.Module) -> nn.Module:
    """Without the wrappers for data parallelism, sharding and compiling."""
    while type(model).__module__.startswith(("torch.", "torchrec.distributed.")):
        inner = [part for name, part in model._modules.items() if name in _WRAPPED and part is not None]
        if not inner:
            break
        model = inner[0]
    return model


def _is_pipelines_own(module: nn.Module) -> bool:
    """What a pipeline calls ahead of the model differs with what it pipelines."""
    wholes = (
        torchrec_class("distributed.model_parallel", "DistributedModelParallel"),
        torchrec_class("distributed.types", "ShardedModule"),
    )
    return type(module).__module__.startswith("torchrec.distributed.") and not isinstance(module, wholes)


def _is_loading_data() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return any(str(frame.f_globals.get("__name__")).startswith("torch.utils.data._utils") for frame, _ in frames)
