"""Runs one call of a model and keeps everything that the call did."""

import contextlib
import enum
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import nn

from fxlint.verify.worker.condensing import folded
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.values import Call, Leaves, copy_to, count_rows, flatten, map_tensors, snapshot

_LARGEST_KEPT_GRADIENT = 1 << 16
_SAMPLED_ELEMENTS = 256


class Depth(enum.Enum):
    """How far back gradients are taken. Some models cannot be differentiated, or not by their inputs."""

    INPUTS = enum.auto()
    PARAMETERS = enum.auto()
    NONE = enum.auto()


class Case(NamedTuple):
    training: bool
    call_index: int

    def describe(self, calls: list[Call]) -> str:
        rows = count_rows(calls[self.call_index])
        batch = f"input {self.call_index + 1}" if rows is None else f"batch size {rows}"
        return f"{'train' if self.training else 'eval'} mode, {batch}"


@dataclass
class Observation:
    outputs: Leaves
    gradients: Leaves
    buffers: Leaves
    inputs: Leaves
    modules: dict[tuple[str, int], Leaves] = field(default_factory=dict)
    """A sample of what each module returned, by its name and the number of the call, in the order of returning."""


def observe(
    model: nn.Module,
    forward: Callable[..., Any],
    call: Call,
    case: Case,
    depth: Depth,
    device: torch.device,
) -> Observation:
    """`forward` is the model, or a graph module that shares its parameters and buffers."""
    for module in (forward, model):
        if isinstance(module, nn.Module):
            module.train(case.training)
    model.zero_grad()
    call = copy_to(call, device)
    sources: dict[int, torch.Tensor] = {}
    if depth is Depth.INPUTS:
        call = map_tensors(call, lambda tensor: _differentiable(tensor, sources))
    given = _flatten_call(call)
    seed(2 * case.call_index + case.training)
    with _module_samples(model) as samples, torch.set_grad_enabled(depth is not Depth.NONE):
        outputs = flatten(forward(*call.args, **call.kwargs), "output")
        loss = weighted_sum(outputs)
    kept = snapshot(outputs)
    if loss is not None:
        with torch.autograd.set_multithreading_enabled(False):  # The lines that its own thread runs would be missed.
            torch.autograd.backward(loss)
    roots = {
        **dict(model.named_parameters()),
        **{path: sources[id(leaf)] for path, leaf in given.items() if id(leaf) in sources},
    }
    return Observation(
        outputs=kept,
        gradients={f"the gradient of {name}": _gradient(root) for name, root in roots.items()},
        buffers=snapshot({f"the buffer {name}": buffer for name, buffer in model.named_buffers()}),
        inputs=snapshot(_flatten_call(call)),
        modules=samples,
    )


def _flatten_call(call: Call) -> Leaves:
    return {**flatten(call.args, "input"), **(flatten(call.kwargs, "input") if call.kwargs else {})}


def _differentiable(tensor: torch.Tensor, sources: dict[int, torch.Tensor]) -> torch.Tensor:
    if not tensor.is_floating_point():
        return tensor
    source = tensor.detach().requires_grad_()
    passed = source.clone()  # a model may change its input in place, which a leaf does not allow
    sources[id(passed)] = source
    return passed


def weighted_sum(outputs: Leaves) -> torch.Tensor | None:
    """A loss in which every output element counts differently. A plain sum is constant after a softmax."""
    terms = []
    for path in sorted(outputs):
        leaf = outputs[path]
        if isinstance(leaf, torch.Tensor) and leaf.requires_grad:
            leaf = torch.view_as_real(leaf) if leaf.is_complex() else leaf.to_dense()
            # Drawn where they are used: a copy to the GPU would make the host wait, which could hide a race.
            generator = torch.Generator(leaf.device).manual_seed(len(path))
            weights = torch.rand(leaf.shape, generator=generator, device=leaf.device) + 0.5
            terms.append((leaf * weights.to(leaf)).sum().float())
    return torch.stack(terms).sum() if terms else None


def plain_sum(outputs: Leaves) -> torch.Tensor | None:
    """A loss that costs next to nothing, for timing."""
    trained = [leaf for leaf in outputs.values() if isinstance(leaf, torch.Tensor) and leaf.requires_grad]
    return torch.stack([leaf.sum().real.float() for leaf in trained]).sum() if trained else None


def _gradient(root: torch.Tensor) -> torch.Tensor | None:
    """A large gradient is folded into sums of distant elements, so that every case can be kept."""
    if root.grad is None and isinstance(root, nn.Parameter):
        return None  # not the same as zeros, which an optimizer would apply its weight decay to
    gradient = torch.zeros_like(root) if root.grad is None else root.grad.to_dense()
    if gradient.numel() > _LARGEST_KEPT_GRADIENT:
        gradient = folded(gradient, _LARGEST_KEPT_GRADIENT - 15).to(gradient.real.dtype)
    return gradient.to("cpu", copy=True)


@contextlib.contextmanager
def _module_samples(model: nn.Module) -> Iterator[dict[tuple[str, int], Leaves]]:
    names = {id(module): name for name, module in model.named_modules() if name}
    samples: dict[tuple[str, int], Leaves] = {}
    calls: Counter[str] = Counter()

    def keep(module: nn.Module, args: Any, output: Any) -> None:
        if name := names.get(id(module)):
            calls[name] += 1
            with contextlib.suppress(Exception), torch.no_grad():  # the samples only add to an explanation
                samples[name, calls[name]] = snapshot({p: _sample(v) for p, v in flatten(output, "").items()})

    # A global hook leaves the modules as they are: some take another path when they have hooks of their own.
    with nn.modules.module.register_module_forward_hook(keep):
        yield samples


def _sample(leaf: Any) -> Any:
    if not isinstance(leaf, torch.Tensor) or leaf.numel() <= _SAMPLED_ELEMENTS:
        return leaf
    return leaf.flatten()[:: leaf.numel() // _SAMPLED_ELEMENTS | 1]
