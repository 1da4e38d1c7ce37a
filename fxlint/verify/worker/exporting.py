"""Exports a model, and checks that the program does what the model does, at each size that it claims to serve."""

import contextlib
import importlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from fxlint.verify.protocol import Axis, Check, Job, Outcome
from fxlint.verify.worker.compare import Comparison
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.errors import Unverifiable, failed_with
from fxlint.verify.worker.observe import Case, Depth, Observation, observe
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.values import Call, copy_to, count_rows

_OTHER_DRAWS = (1, 2)


def check_export(job: Job, outcome: Outcome) -> None:
    replay, conditions = Replay(Subject(job), Reference.load(job)), job.conditions
    modes = [mode for mode in (False, True) if conditions.training in (None, mode) and replay.working_calls(mode)]
    if not modes:
        raise Unverifiable("the model does not run in the target's mode")
    comparison, count, varied = Comparison("export", conditions, precision=replay.reference.precision), 0, set[str]()
    gradients = Comparison("export", conditions, scaled=True, precision=replay.reference.precision)
    for training in modes:
        example, model, eager = replay.working_calls(training)[0], replay.model().train(training), replay.model()
        try:
            program = _exported(model, copy_to(example, replay.subject.device), job)
        except Unverifiable:
            raise
        except Exception as error:
            outcome.checks.append(failed_with("export", error, job.project, "the export stops", "trace"))
            return
        depth = replay.reference.depths[training] if conditions.has_gradients else Depth.NONE
        for index, (label, call) in enumerate(_calls(replay, model, example)):
            case, device = Case(training, index), replay.subject.device
            where = f"{'train' if training else 'eval'} mode, {label or 'the size of the example'}"
            try:
                want = observe(eager, eager, call, case, depth, device)
            except Exception:  # The model does not take this size.
                continue
            try:
                got = observe(model, program.forward, call, case, depth, device)
            except Exception as error:
                outcome.checks.append(failed_with("export", error, job.project, f"the program fails in {where}"))
                return
            comparison.add(_values(got), _values(want), f"the program against eager, {where}")
            gradients.add(got.gradients, want.gradients, f"the program against eager, {where}")
            count, varied = count + 1, varied | ({label} - {""})
    if not count:
        raise Unverifiable("it exports, but the model then ran on none of the inputs")
    if gradients.first_difference and not comparison.first_difference:
        comparison = gradients
    if conditions.dynamic_shapes and not (varied or comparison.first_difference):
        outcome.checks.append(Check("export", "skipped", "it exports, but the model ran at no other dynamic size"))
        return
    sizes = f", also with {', '.join(sorted(varied))}" if varied else ""
    outcome.checks.append(comparison.check(f"the program matches eager over {count} calls{sizes}"))


def _values(seen: Observation) -> dict[str, Any]:
    return {**seen.outputs, **seen.buffers, **seen.inputs}


def _exported(model: nn.Module, call: Call, job: Job) -> nn.Module:
    """It shares the model's parameters and buffers."""
    axes, shapes = job.conditions.dynamic_shapes, torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    dims = {each.name: torch.export.Dim(each.name, min=each.low, max=each.high) for each in axes if each.name}
    wanted: dict[torch.Tensor, dict[int, Any]] = {}
    for axis in axes:
        hint = torch.export.Dim.AUTO if axis.is_optional else torch.export.Dim.DYNAMIC
        tensor = _tensor_at(model, call, axis)
        wanted.setdefault(tensor, {})[axis.axis % tensor.dim()] = dims.get(axis.name, hint)
    for tensor, spec in wanted.items():
        shapes[tensor] = spec

    def export(strict: bool) -> nn.Module:
        seed(0)
        with torch.set_grad_enabled(job.conditions.has_gradients):
            given: Any = shapes if axes else None
            return torch.export.export(model, call.args, call.kwargs, dynamic_shapes=given, strict=strict).module()

    strict = job.conditions.strict
    return _as_onnx_does(export) if strict is None else export(strict)


def _as_onnx_does(export: Callable[[bool], nn.Module]) -> nn.Module:
    """It tries a strict export second. From torch 2.8, a model can ask whether it is at work."""
    with contextlib.suppress(ImportError):
        export = importlib.import_module("torch.onnx._internal.exporter._flags").set_onnx_exporting_flag(export)
    try:
        return export(False)
    except Exception as error:
        with contextlib.suppress(Exception):
            return export(True)
        raise error


def _tensor_at(model: nn.Module, call: Call, axis: Axis) -> torch.Tensor:
    bound = inspect.signature(model.forward).bind(*call.args, **call.kwargs).arguments
    first, *keys = axis.address
    try:
        found = [*call.args, *call.kwargs.values()][first] if isinstance(first, int) else bound[first]
        for key in keys:
            found = found[key]
        found.size(axis.axis)
    except (LookupError, TypeError, AttributeError) as error:
        raise Unverifiable(f"its inputs lack the dynamic dimension {axis.axis} of `{first}`") from error
    assert isinstance(found, torch.Tensor)
    return found


def _calls(replay: Replay, model: nn.Module, example: Call) -> Iterator[tuple[str, Call]]:
    """The example, other data of its size, and then each dynamic dimension at other sizes."""
    yield "", example
    for draw in _OTHER_DRAWS if (rows := count_rows(example)) else ():
        other = replay.subject.call_of_size(rows or 0, draw)
        yield "", other if _sizes(other) == _sizes(example) else example
    groups: dict[object, list[tuple[torch.Tensor, Axis]]] = {}
    for axis in (each for each in replay.subject.job.conditions.dynamic_shapes if not each.is_optional):
        tensor = _tensor_at(model, example, axis)
        groups.setdefault(axis.name or tensor.size(axis.axis), []).append((tensor, axis))
    for group in groups.values():
        tensor, axis = group[0]
        size, name = tensor.size(axis.axis), f"`{axis.name}`" if axis.name else f"dimension {axis.axis}"
        for other_size in dict.fromkeys((2 * size + 1, size + 1, size - 1, *[1] * bool(axis.name))):
            if other_size != size and max(axis.low, 1 if axis.name else 2) <= other_size <= (axis.high or other_size):
                yield f"{name} at {other_size}", _resized(example, group, other_size)


def _sizes(call: Call) -> list[object]:
    return [each.shape for each in pytree.tree_leaves(tuple(call)) if torch.is_tensor(each)]


def _resized(call: Call, group: list[tuple[torch.Tensor, Axis]], size: int) -> Call:
    """Slices are repeated or left out, so that ids and masks stay valid."""

    def resized(tensor: torch.Tensor) -> torch.Tensor:
        for axis in [axis.axis for each, axis in group if each is tensor]:
            tensor = tensor.index_select(axis, torch.arange(size) % tensor.size(axis))
        return tensor

    return Call(*pytree.tree_map_only(torch.Tensor, resized, tuple(call)))
