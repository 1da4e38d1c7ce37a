"""Without a GPU, finds tensors left on the CPU by running on CUDA tensors that have a shape and no data."""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_map_only

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker.errors import describe, failed_with
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.sharding import find_lookups
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Call, copy_to, is_kjt, map_data, map_tensors

_NAME = "fake-cuda"
_MIXED_DEVICES = re.compile("two different devices|at least two devices")


def check_fake_cuda(job: Job, outcome: Outcome) -> None:
    replay = Replay(Subject(job), Reference.load(job))
    unsupported = ""
    for training in (True, False):
        for call in replay.working_calls(training)[:1]:
            model = replay.model().train(training)
            _stand_in_for_lookups(model, call)
            # A KeyedJaggedTensor reads its lengths to split itself, and can do so only while they are real.
            call = map_data(call, lambda item: item.sync() if is_kjt(item) else item)
            try:
                with (
                    FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()),
                    _WithoutDriver(),
                    torch.no_grad(),
                ):
                    _move(model)
                    call = map_tensors(call, _on_cuda)
                    model(*call.args, **call.kwargs)
            except Exception as error:
                if _MIXED_DEVICES.search(str(error)):
                    context = "a tensor is left on the CPU (simulated, not a GPU run)"
                    outcome.checks.append(failed_with(_NAME, error, job.project, context))
                    return
                unsupported = describe(error)
    if unsupported:
        outcome.checks.append(Check(_NAME, "skipped", f"an operation needs real data or a driver ({unsupported})"))
    else:
        outcome.checks.append(Check(_NAME, "passed", "no tensor is left on the CPU (simulated, not a GPU run)"))


def _stand_in_for_lookups(model: torch.nn.Module, call: Call) -> None:
    """A lookup needs real ids. It gives what it did in a real run, so that the code after it is reached."""
    results: dict[torch.nn.Module, list[Any]] = {lookup: [] for lookup in find_lookups(model).values()}
    if not results:
        return

    def replay(lookup: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
        if any(is_kjt(ids) and not ids.values().is_cuda for ids in (*args, *kwargs.values())):
            raise RuntimeError("a lookup's tables and ids are on two different devices")
        return map_tensors(results[lookup].pop(0), _on_cuda)

    with contextlib.ExitStack() as hooks, torch.no_grad():
        for lookup in results:
            hooks.enter_context(lookup.register_forward_hook(lambda module, _, output: results[module].append(output)))
        call = copy_to(call, torch.device("cpu"))
        model(*call.args, **call.kwargs)
    for lookup in results:
        lookup.forward = functools.partial(replay, lookup)


def _on_cuda(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cuda:0")


def _on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")


def _move(model: torch.nn.Module) -> None:
    """Moves what `model.cuda()` would: parameters and buffers, and no other attribute."""
    for module in model.modules():
        for store in (module._parameters, module._buffers):
            tensors: dict[str, Any] = store
            tensors.update({name: _on_cuda(tensor) for name, tensor in tensors.items() if tensor is not None})


class _WithoutDriver(torch.overrides.TorchFunctionMode):
    """Indexing and a few other methods ask for the CUDA driver. Their shapes are worked out on the CPU."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        try:
            return func(*args, **kwargs)
        except RuntimeError as error:
            if not re.search("not linked with support for cuda|NVIDIA driver|CUDA driver|No CUDA GPUs", str(error)):
                raise
        args, kwargs = tree_map_only(torch.Tensor, _on_cpu, (args, kwargs))
        return tree_map_only(torch.Tensor, _on_cuda, func(*args, **kwargs))
