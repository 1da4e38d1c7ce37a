"""Takes a model through `prepare_fx`, calibration and `convert_fx`, whose graph passes can break what traces well."""

import math
from typing import Any

import torch
from torch import nn

from fxlint.verify.protocol import Check, Job, Outcome
from fxlint.verify.worker.compare import Comparison
from fxlint.verify.worker.devices import seed
from fxlint.verify.worker.errors import Unverifiable, describe, failed_with
from fxlint.verify.worker.reference import Reference, Replay
from fxlint.verify.worker.subject import Subject
from fxlint.verify.worker.tracing import leaf_modules, positional, tracer_for
from fxlint.verify.worker.values import Call, Leaves, copy_to, flatten, snapshot

_CPU = torch.device("cpu")


@torch.no_grad()
def check_quantization(job: Job, outcome: Outcome) -> None:
    """First with no layer quantized, which has to be exact, and then in 8 bits."""
    from torch.ao.quantization import QConfigMapping, get_default_qconfig_mapping

    try:
        replay = Replay(Subject(job), Reference.load(job))
        calls = replay.working_calls(training=False)
        eager = _outputs(replay.model().eval(), calls)
    except Exception as error:  # It has run, but perhaps on a GPU.
        raise Unverifiable(f"the model does not run on the CPU ({describe(error)})") from error
    if not calls:
        raise Unverifiable("the model does not run in eval mode")
    comparison = Comparison("quantize", job.conditions, scaled=True)
    try:
        comparison.add(_converted_outputs(replay, calls, QConfigMapping()), eager, "converted against eager")
    except Exception as error:
        outcome.checks.append(failed_with("quantize", error, job.project, "`prepare_fx` and `convert_fx` fail"))
        return
    if comparison.first_difference:
        outcome.checks.append(comparison.check())
        return
    try:
        mapping = get_default_qconfig_mapping(torch.backends.quantized.engine)
        outcome.quantization_error = _relative_error(_converted_outputs(replay, calls, mapping), eager)
    except Exception as error:  # The project's own qconfig may leave out the layer that has no quantized kernel.
        detail = f"it converts as floats, but not under the default qconfig ({describe(error)})"
        outcome.checks.append(Check("quantize", "skipped", detail))
        return
    detail = f"under the default qconfig, its outputs are {outcome.quantization_error:.1%} off those of eager"
    outcome.checks.append(Check("quantize", "passed", detail))


def _converted_outputs(replay: Replay, calls: list[Call], mapping: Any) -> Leaves:
    from torch.ao.quantization.fx.custom_config import PrepareCustomConfig
    from torch.ao.quantization.quantize_fx import convert_fx, prepare_fx

    job, model = replay.subject.job, replay.model().eval()
    tracer = tracer_for(job, leaf_modules(model, job))
    leaves = [name for name, part in model.named_modules() if name and tracer.is_leaf_module(part, name)]
    own = [name for name in leaves if not type(model.get_submodule(name)).__module__.startswith("torch.")]
    config = PrepareCustomConfig().set_non_traceable_module_names(own)
    calls = [positional(model, call) for call in calls]
    prepared = prepare_fx(model, mapping, copy_to(calls[0], _CPU).args, config)
    _outputs(prepared, calls)
    return _outputs(convert_fx(prepared), calls)


def _outputs(model: nn.Module, calls: list[Call]) -> Leaves:
    leaves: Leaves = {}
    for number, call in enumerate(calls, 1):
        call = copy_to(call, _CPU)
        seed(0)
        leaves |= snapshot(flatten(model(*call.args, **call.kwargs), f"output {number}"))
    return leaves


def _relative_error(got: Leaves, eager: Leaves) -> float:
    """Of the output that is furthest off, by its norm. One that is missing or has another shape is wholly wrong."""
    errors = [0.0]
    for path, wanted in eager.items():
        if torch.is_tensor(wanted) and wanted.is_floating_point() and wanted.isfinite().all() and wanted.any():
            leaf = got.get(path)
            if not isinstance(leaf, torch.Tensor) or leaf.shape != wanted.shape:
                return 1.0
            error = float((leaf - wanted).norm() / wanted.norm())
            errors.append(error if math.isfinite(error) else 1.0)
    return max(errors)
