"""Pickles constructor arguments and inputs so that they load into another version of the code.

Recordings name the `restore_*` functions, so their names and parameters are part of the format.
"""

import ctypes
import inspect
import io
import os
import pickle
import re
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch

from fxlint.verify.protocol import PICKLE_PROTOCOL, Project
from fxlint.verify.worker.loading import defining_file, resolve
from fxlint.verify.worker.values import Call

_LARGEST_KEPT_PARAMETER = 4096

ConstructorOf = Callable[[torch.nn.Module], bytes]
"""The pickled constructor call of one of the project's modules."""

_loading: list[tuple[Project, torch.device]] = []


class TooLarge(pickle.PicklingError):
    """A value that is over the limit."""


class NotRealData(pickle.PicklingError):
    """A stand-in for a tensor, as in a call that a tracer makes."""


def dumps(value: Any, project: Project, limit: int = sys.maxsize, constructor_of: ConstructorOf | None = None) -> bytes:
    buffer = _BoundedBuffer(limit)
    _Pickler(buffer, project, constructor_of).dump(value)
    return buffer.getvalue()


def loads(data: bytes, project: Project, device: torch.device) -> Any:
    """Tensors load on the CPU. A `torch.device` loads as `device`."""
    _loading.append((project, device))
    try:
        return pickle.loads(data)
    finally:
        _loading.pop()


def for_device(cls: type, call: Call, device: torch.device) -> Call:
    """A constructor's recorded arguments, with its plain tensors and the name of its device in the right place."""
    bound = inspect.signature(cls.__init__).bind_partial(None, *call.args, **call.kwargs)  # type: ignore[misc]

    def placed(name: str, value: Any) -> Any:
        if isinstance(value, str):
            return str(device) if "device" in name and re.fullmatch(r"cpu|cuda(:\d+)?", value) else value
        if type(value) in (list, tuple):
            return type(value)(placed(name, each) for each in value)
        if type(value) is dict:
            return {key: placed(str(key), each) for key, each in value.items()}
        return value.to(device) if type(value) is torch.Tensor and not value.is_meta else value

    bound.arguments.update({name: placed(name, value) for name, value in bound.arguments.items()})
    return Call(bound.args[1:], bound.kwargs)


class _BoundedBuffer(io.BytesIO):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def require(self, size: int) -> None:
        if self.tell() + size > self._limit:
            raise TooLarge(f"larger than the limit of {self._limit >> 20} MiB")

    def write(self, data: Any) -> int:
        self.require(len(data))
        return super().write(data)


class _Pickler(pickle.Pickler):
    def __init__(self, buffer: _BoundedBuffer, project: Project, constructor_of: ConstructorOf | None) -> None:
        super().__init__(buffer, PICKLE_PROTOCOL)
        self._buffer = buffer
        self._project = project
        self._constructor_of = constructor_of

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, (torch.fx.Proxy, torch._subclasses.FakeTensor)):
            raise NotRealData(type(value).__name__)
        if isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
            return self._reduce_tensor(value)
        if isinstance(value, torch.device) and value.type != "meta":
            return restore_device, ()
        if isinstance(value, (type, FunctionType)) and self._project.owns(file := defining_file(value)):
            if "<" in value.__qualname__:
                raise pickle.PicklingError(f"`{value.__qualname__}` is not defined at the top level of a file")
            # By file, because the module may be `__main__`, or have a name that only a test runner knows.
            return restore_definition, (os.path.relpath(file, self._project.root), value.__qualname__)
        is_module = isinstance(value, torch.nn.Module)
        if is_module and self._constructor_of and self._project.owns(defining_file(type(value))):
            # Restoring its attributes would miss whatever a changed `__init__` does.
            return restore_module, (self._constructor_of(value),)
        return NotImplemented

    def _reduce_tensor(self, tensor: torch.Tensor) -> Any:
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            return NotImplemented
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:  # It may have no memory to read.
            raise pickle.PicklingError(f"a `{type(tensor).__name__}` is no plain tensor")
        dtype, shape = str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        trainable = tensor.requires_grad if is_parameter else None
        if tensor.is_meta:
            return restore_tensor, (dtype, shape, None, trainable)
        if is_parameter and tensor.is_floating_point() and tensor.numel() > _LARGEST_KEPT_PARAMETER:
            # The spread is rounded so that equal constructions with other random weights give equal bytes.
            sample = tensor.detach().flatten()[:_LARGEST_KEPT_PARAMETER].float()
            return restore_random_parameter, (dtype, shape, float(f"{sample.std():.0e}"), trainable)
        size = tensor.numel() * tensor.element_size()
        self._buffer.require(size)
        dense = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()
        return restore_tensor, (dtype, shape, ctypes.string_at(dense.data_ptr(), size), trainable)


def restore_tensor(dtype: str, shape: tuple[int, ...], data: bytes | None, trainable: bool | None) -> torch.Tensor:
    if data:
        tensor = torch.frombuffer(bytearray(data), dtype=getattr(torch, dtype)).reshape(shape).clone()
    else:
        tensor = torch.empty(shape, dtype=getattr(torch, dtype), device="meta" if data is None else "cpu")
    return tensor if trainable is None else torch.nn.Parameter(tensor, trainable)


def restore_random_parameter(dtype: str, shape: tuple[int, ...], spread: float, trainable: bool) -> torch.Tensor:
    return torch.nn.Parameter((torch.randn(shape) * spread).to(getattr(torch, dtype)), trainable)


def restore_device() -> torch.device:
    return _loading[-1][1]


def restore_definition(file: str, name: str) -> Any:
    project = _loading[-1][0]
    return resolve(f"{os.path.normpath(os.path.join(project.root, file))}:{name}", project)


def restore_module(constructor: bytes) -> Any:
    module_class, args, kwargs = pickle.loads(constructor)
    args, kwargs = for_device(module_class, Call(args, kwargs), restore_device())
    return module_class(*args, **kwargs)
