"""Looks into, copies and slices the nested values that models take and return."""

import copy
import dataclasses
import enum
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeVar

import torch

T = TypeVar("T")
Leaves = dict[str, Any]
"""Tensors and plain values, by a path such as `output[1].logits`."""

keeps_lengths_on_cpu = threading.Event()
"""Set for a whole job, since some pipelines move their batches in a thread."""

_PLAIN = (bool, int, float, complex, str, bytes, type(None))
_OPAQUE = (type, FunctionType, MethodType, ModuleType, torch.nn.Module, enum.Enum)


class Call(NamedTuple):
    """The arguments of one call of `forward`."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def torchrec_class(module: str, name: str) -> Any:
    """A class for `isinstance`. Nothing can be an instance if TorchRec has not been imported."""
    return getattr(sys.modules.get(f"torchrec.{module}"), name, ())


def is_kjt(value: object) -> bool:
    return isinstance(value, torchrec_class("sparse.jagged_tensor", "KeyedJaggedTensor"))


def flatten(value: Any, path: str, seen: frozenset[int] = frozenset(), waits: bool = True) -> Leaves:
    if isinstance(value, torchrec_class("distributed.types", "Awaitable")):
        value = value.wait() if waits else "something to wait for"
    if isinstance(value, torch.Tensor) or type(value) in _PLAIN:
        return {path: value}
    if type(value).__module__ == "numpy" and hasattr(value, "dtype"):
        return {path: torch.tensor(value.copy()) if value.dtype.kind in "biufc" else repr(value.tolist())}
    parts = None if id(value) in seen else _public_parts(value)
    if parts is None:
        text = "" if callable(value) or id(value) in seen else repr(value)
        return {path: text if text and " at 0x" not in text else type(value).__name__}
    leaves: Leaves = {} if parts else {path: "empty"}
    for step, part in parts.items():
        leaves.update(flatten(part, path + step, seen | {id(value)}, waits))
    return leaves


def _public_parts(value: Any) -> dict[str, Any] | None:
    """Jagged tensors fill caches as they are used, so they are read through their methods."""
    if is_kjt(value):
        return _results(value, "keys", "values", "lengths", "weights_or_none")
    if isinstance(value, torchrec_class("sparse.jagged_tensor", "JaggedTensor")):
        return _results(value, "values", "lengths", "weights_or_none")
    if isinstance(value, torchrec_class("sparse.jagged_tensor", "KeyedTensor")):
        return _results(value, "keys", "length_per_key", "values")
    return _parts(value)


def _results(value: Any, *methods: str) -> dict[str, Any]:
    return {f".{method}()": getattr(value, method)() for method in methods}


def _parts(value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return {f"[{index}]": item for index, item in enumerate(value)}
    if isinstance(value, (*_OPAQUE, torch.Tensor)):
        return None
    if dataclasses.is_dataclass(value) and not hasattr(value, "__dict__"):
        return {f".{field.name}": getattr(value, field.name, None) for field in dataclasses.fields(value)}
    slots = [name for name in getattr(value, "__slots__", ()) if not name.startswith("__")]
    attributes = {**{name: getattr(value, name, None) for name in slots}, **getattr(value, "__dict__", {})}
    return {f".{name}": item for name, item in attributes.items()} or None


def outermost(value: Any, wanted: Callable[[Any], bool], seen: set[int] | None = None) -> Iterator[Any]:
    seen = set() if seen is None else seen
    if id(value) in seen:
        return
    seen.add(id(value))
    if wanted(value):
        yield value
    else:
        for part in (_parts(value) or {}).values():
            yield from outermost(part, wanted, seen)


def _is_data(value: object) -> bool:
    return isinstance(value, torch.Tensor) or is_kjt(value)


def map_data(value: T, convert: Callable[[Any], Any], wanted: Callable[[Any], bool] = _is_data) -> T:
    """A deep copy with each tensor and KeyedJaggedTensor converted. What was shared stays shared."""
    found = list(outermost(value, wanted))
    return copy.deepcopy(value, {id(item): convert(item) for item in found})


def map_tensors(value: T, convert: Callable[[torch.Tensor], Any]) -> T:
    """Like `map_data`, but goes into a KeyedJaggedTensor."""
    return map_data(value, convert, torch.is_tensor)


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    return outermost(value, torch.is_tensor)


def copy_to(value: T, device: torch.device) -> T:
    """By way of the CPU, wherever a factory has made it."""
    fresh = map_tensors(value, lambda tensor: tensor.detach().cpu() if tensor.is_cuda else tensor.detach().clone())
    return fresh if device.type == "cpu" else moved(fresh, device)


def moved(value: T, device: torch.device, non_blocking: bool = False) -> T:
    def move(item: Any) -> Any:
        return item if id(item) in staying else item.to(device, non_blocking=non_blocking)

    items = outermost(value, _is_movable) if keeps_lengths_on_cpu.is_set() else ()
    staying = {id(each) for each in items if torch.is_tensor(each) and each.dim() == 1 and each.dtype is torch.int64}
    return map_data(value, move, _is_movable)


def _is_movable(value: object) -> bool:
    """A batch that moves itself knows which of its tensors have to stay on the CPU."""
    return _is_data(value) or isinstance(value, torchrec_class("streamable", "Pipelineable"))


def count_rows(call: Call) -> int | None:
    """The batch size: the stride of the first KeyedJaggedTensor, or else the length of the first tensor."""
    data = list(outermost(call, _is_data))
    sizes = [item.stride() for item in data if is_kjt(item)] or [len(item) for item in data if item.dim()]
    return int(sizes[0]) if sizes else None


def take_rows(call: Call, rows: list[int]) -> Call:
    """The batch that is made of the given rows. What is not as long as the batch stays whole."""
    size = count_rows(call)

    def take(item: Any) -> Any:
        if is_kjt(item):
            return _take_kjt_rows(item, rows)
        return item.detach()[rows] if item.dim() and len(item) == size else item.detach().clone()

    return map_data(call, take)


def _take_kjt_rows(kjt: Any, rows: list[int]) -> Any:
    if kjt.variable_stride_per_key():
        raise ValueError("a KeyedJaggedTensor with a batch size for each key has no common rows")
    offsets = kjt.offsets().tolist()
    bags = [key * kjt.stride() + row for key in range(len(kjt.keys())) for row in rows]
    positions = [position for bag in bags for position in range(offsets[bag], offsets[bag + 1])]
    weights = kjt.weights_or_none()
    return type(kjt)(
        keys=list(kjt.keys()),
        values=kjt.values()[positions],
        weights=None if weights is None else weights.detach()[positions],
        lengths=kjt.lengths()[bags],
    )


def snapshot(leaves: Leaves) -> Leaves:
    """Plain CPU copies, which later changes in place do not reach."""
    return {path: _plain(leaf) if isinstance(leaf, torch.Tensor) else leaf for path, leaf in leaves.items()}


def kept_on_device(leaves: Leaves) -> Leaves:
    """Copies that do not make the host wait, as `snapshot` does."""
    return {path: leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf for path, leaf in leaves.items()}


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    return dense(tensor).to("cpu", copy=True).as_subclass(torch.Tensor)


def dense(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach()
    if tensor.is_nested:
        tensor = torch.nested.to_padded_tensor(tensor, 0)
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    return tensor.to_dense()
