"""The targets under which a project traces one of its classes, for running it in the same way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fxlint.options import Target
from fxlint.program.classes import Class
from fxlint.targets import records
from fxlint.targets.models import Models
from fxlint.trace.record import PipelineBuilt
from fxlint.tracer.real import tracer_named
from fxlint.tracer.real.torchrec import TORCHREC


def uses_of(cls: Class, models: Models) -> list[Target]:
    """A class under no pipeline that is known is taken to go to those whose models are not."""
    found = list(models.declared.taking(cls, models.gate(cls.scope).repeated))
    holding = (each for each in models.discovery.targets(cls.scope) if records.definition(cls) in each.settles)
    found += [replace(each, name=each.call) for each in holding]
    if models.chosen and models.chosen.traits.exports and not models.chosen.traits.cuts_stages:
        own = [each for each in found if each.tracer == models.chosen.name]
        return own or [replace(records.guessed(cls, models.chosen), name=f"--tracer {models.chosen.name}")]
    if not found and models.loose_pipelines(cls.scope):
        found = [replace(records.guessed(cls, TORCHREC), name="the project's pipeline")]
    return [_with_pipeline(each, models.loose_pipelines(cls.scope, each)) for each in found]


def _with_pipeline(target: Target, loose: Sequence[PipelineBuilt]) -> Target:
    """A target that names no pipeline, with what all the project's pipelines agree on."""
    if target.entry or (target.tracer and not tracer_named(target.tracer).traits.plans_lookups):
        return target
    switches, classes = {each.runs_postprocs for each in loose}, {each.pipeline.rpartition(".")[2] for each in loose}
    if target.pipeline_postproc is None and len(switches) == 1:
        target = replace(target, pipeline_postproc=switches.pop())
    return replace(target, entry=classes.pop()) if len(classes) == 1 else target
