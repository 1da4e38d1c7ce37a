"""Fits any model to what a train pipeline expects: one pipelineable batch in, a loss and an output out."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from torchrec.streamable import Pipelineable

from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.observe import plain_sum, weighted_sum
from fxlint.verify.worker.values import Call, Leaves, flatten, moved, tensors_in


class Arguments(Pipelineable):  # type: ignore[misc]
    """A batch made of the arguments of a `forward` that takes several, or one that is not pipelineable."""

    def __init__(self, call: Call) -> None:
        self.args, self.kwargs = call

    def to(self, device: torch.device, non_blocking: bool = False) -> "Arguments":
        return Arguments(moved(Call(self.args, self.kwargs), device, non_blocking))

    def record_stream(self, stream: Any) -> None:
        for tensor in tensors_in((self.args, self.kwargs)):
            if tensor.is_cuda:
                tensor.record_stream(stream)


class Unpacking(nn.Module):
    """Reads the arguments with attributes and subscripts alone, which the pipeline can replay."""

    def __init__(self, model: nn.Module, call: Call) -> None:
        super().__init__()
        self.model = model
        # Flags and absent arguments stay constants, as they would be in a hand-written training module.
        self._constants = {key: value for key, value in _keyed(call) if _is_constant(value)}
        self._count, self._keywords = len(call.args), list(call.kwargs)

    def forward(self, batch: Arguments) -> Any:
        constants = self._constants
        args = [constants[i] if i in constants else batch.args[i] for i in range(self._count)]
        return self.model(*args, **{k: constants[k] if k in constants else batch.kwargs[k] for k in self._keywords})


def _keyed(call: Call) -> Iterator[tuple[int | str, Any]]:
    yield from enumerate(call.args)
    yield from call.kwargs.items()


def _is_constant(value: object) -> bool:
    return value is None or isinstance(value, (bool, str))


def takes_one_batch(call: Call) -> bool:
    return len(call.args) == 1 and not call.kwargs and isinstance(call.args[0], Pipelineable)


def same_signature(calls: list[Call]) -> list[Call]:
    """The calls that one `Unpacking` can serve: those with the arguments and constants of the first."""
    signatures = [{key: (value,) if _is_constant(value) else () for key, value in _keyed(call)} for call in calls]
    return [call for call, signature in zip(calls, signatures, strict=True) if signature == signatures[0]]


def return_loss_and_output(sharded: nn.Module) -> None:
    """Hooks on the outermost wrapper, which the pipeline calls but does not trace."""
    steps = itertools.count()
    sharded.register_forward_pre_hook(lambda module, args: seed(next(steps)))
    sharded.register_forward_hook(lambda module, args, output: _loss_and_output(output))


def return_any_loss(sharded: nn.Module) -> None:
    """For timing, with no reseeding and no work on the host."""
    sharded.register_forward_hook(lambda module, args, output: (plain_sum(flatten(output, "")), None))


def _loss_and_output(output: Any) -> tuple[torch.Tensor, Leaves]:
    leaves = flatten(output, "output")
    loss = output[0] if isinstance(output, tuple) and len(output) == 2 else None
    if not (isinstance(loss, torch.Tensor) and loss.dim() <= 1 and loss.requires_grad):
        loss = weighted_sum(leaves)
        size = sum(leaf.numel() for leaf in leaves.values() if isinstance(leaf, torch.Tensor) and leaf.requires_grad)
        loss = torch.zeros((), requires_grad=True) if loss is None else loss / max(size, 1)
    return loss, {"the loss": loss.detach(), **leaves}
