"""Builds a target's model and inputs, from factories, from a recording or by inference."""

import contextlib
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fxlint.verify.protocol import Job
from fxlint.verify.recordings import RecordingError, read_manifest, read_pickles
from fxlint.verify.worker import inference, pickling
from fxlint.verify.worker.devices import seed, select_device
from fxlint.verify.worker.errors import Unverifiable, describe, is_out_of_memory
from fxlint.verify.worker.loading import resolve, resolve_factory
from fxlint.verify.worker.values import Call, copy_to, count_rows, take_rows

_CPU = torch.device("cpu")


class NotAModel(Exception):
    """A class that turns out not to be a module with a `forward`."""


class Subject:
    """One version of one model."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.device = select_device(job.conditions.device, job.rank)

    def build(self) -> nn.Module:
        """A new model, from the same seed each time."""
        model = self._construct()
        if not isinstance(model, nn.Module):
            raise TypeError(f"the factory returned {type(model).__name__}, which is not a torch.nn.Module")
        _materialize(model)
        select_device(self.job.conditions.device, self.job.rank)  # the user's imports may have turned TF32 on
        return model.to(self.device)

    def calls(self) -> list[Call]:
        """The inputs, on the CPU."""
        target = self.job.target
        if target.origin == "recorded":
            return _with_other_sizes([Call(*self._load(call)) for call in self._recorded()[1]])
        make = resolve_factory(target.inputs, self.job.project) if target.origin == "factory" else self._inferred()
        calls, errors = [], []
        for size in self.job.conditions.batch_sizes:
            seed(size)
            try:
                calls.append(_as_call(make(size)))
            except Exception as error:  # a factory may refuse a size, such as one that is odd
                errors.append(error)
        if not calls:
            raise errors[0]
        return calls

    def _construct(self) -> Any:
        target, project = self.job.target, self.job.project
        if target.origin == "factory":
            build = resolve_factory(target.build, project)
        elif target.origin == "inferred":
            build = resolve(f"{target.file}:{target.name}", project)
            if not (isinstance(build, type) and issubclass(build, nn.Module)) or build.forward is nn.Module.forward:
                raise NotAModel
            inference.require_default_constructor(build)
        else:
            return self._replay_constructor()
        seed(0)
        return build()

    def _replay_constructor(self) -> nn.Module:
        constructor = self._recorded()[0]
        self._load(constructor)  # importing may draw random numbers, so it is done before seeding
        seed(0)
        cls, args, kwargs = self._load(constructor)
        model: nn.Module = cls(*args, **kwargs)
        dtype = read_manifest(Path(self.job.target.recording)).dtype
        return model.to(getattr(torch, dtype)) if dtype not in ("", "float32") else model

    def _recorded(self) -> tuple[bytes, list[bytes]]:
        path = Path(self.job.target.recording)
        try:
            manifest = read_manifest(path)
            if manifest.problem:
                raise Unverifiable(f"it was seen while recording, but {manifest.problem}")
            folders = (os.path.normpath(os.path.join(self.job.project.root, f)) for f in manifest.import_roots)
            sys.path += [folder for folder in folders if folder not in sys.path]
            return read_pickles(path)
        except RecordingError as error:
            raise Unverifiable(str(error)) from error

    def _load(self, data: bytes) -> Any:
        return pickling.loads(data, self.job.project, self.device)

    def _inferred(self) -> Any:
        model = self.build().eval()
        first_error = ""
        for make in inference.guess_inputs(model):
            try:
                with torch.no_grad():
                    call = copy_to(make(self.job.conditions.batch_sizes[0]), self.device)
                    model(*call.args)
                return make
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                first_error = first_error or describe(error)
        raise Unverifiable(f"it does not run on inputs sized from its first layers ({first_error})")


def _as_call(inputs: Any) -> Call:
    """A tuple or list holds positional arguments and a dict keyword arguments. Anything else is one argument."""
    if isinstance(inputs, Call):
        return inputs
    if type(inputs) is dict:
        return Call((), copy_to(inputs, _CPU))
    return Call(copy_to(tuple(inputs) if type(inputs) in (tuple, list) else (inputs,), _CPU), {})


def _with_other_sizes(calls: list[Call]) -> list[Call]:
    """Recorded batches often have one size, which would hide a size that is frozen in."""
    sizes = {count_rows(call) for call in calls}
    size = count_rows(calls[0])
    if len(sizes) > 1 or not size:
        return calls
    with contextlib.suppress(Exception):
        for other in (size + 1, size // 2 if size > 3 else size + 2):
            calls.append(take_rows(calls[0], [-(row + 1) % size for row in range(other)]))
    return calls


def _materialize(model: nn.Module) -> None:
    """Give memory to what is built on the meta device, as TorchRec's tables usually are."""
    real: dict[torch.Tensor, torch.Tensor] = {}
    for module in model.modules():
        for store in (module._parameters, module._buffers):
            tensors: dict[str, Any] = store
            for name, tensor in tensors.items():
                if tensor is not None and tensor.is_meta:
                    tensors[name] = real.setdefault(tensor, _filled(tensor))


def _filled(meta: torch.Tensor) -> torch.Tensor:
    tensor = torch.zeros_like(meta, device="cpu")
    if not isinstance(meta, nn.Parameter):
        return tensor
    return nn.Parameter(tensor.uniform_(-0.1, 0.1) if tensor.is_floating_point() else tensor, meta.requires_grad)


def has_lazy_parameters(model: nn.Module) -> bool:
    return any(map(nn.parameter.is_lazy, itertools.chain(model.parameters(), model.buffers())))


def vary_uniform_parameters(model: nn.Module) -> None:
    """A weight that starts at zero would hide the whole branch in front of it."""
    noise = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.is_floating_point() and parameter.numel() and parameter.min() == parameter.max():
                parameter.add_((0.1 + 0.1 * torch.rand(parameter.shape, generator=noise)).to(parameter))
