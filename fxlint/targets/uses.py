"""The targets under which a project traces one of its classes, for running it in the same way."""

from __future__ import annotations

from dataclasses import replace

from fxlint.options import Target
from fxlint.program.classes import Class
from fxlint.targets import records
from fxlint.targets.declared import Declared
from fxlint.targets.discovery import Discovery
from fxlint.trace.record import PipelineBuilt
from fxlint.tracer.real import tracer_named
from fxlint.tracer.real.torchrec import TORCHREC


def uses_of(cls: Class, discovery: Discovery, declared: Declared) -> list[Target]:
    """A class under no pipeline that is known is taken to go to those whose models are not."""
    if declared.targets:
        found = list(declared.taking(cls))
    else:
        holding = (each for each in discovery.targets(cls.scope) if records.definition(cls) in each.settles)
        found = [replace(each, name=each.call) for each in holding]
    loose = discovery.loose_pipelines(cls.scope)
    if loose and not found:
        found = [replace(records.guessed(cls, TORCHREC), name="the project's pipeline")]
    return [_with_pipeline(each, loose) for each in found]


def _with_pipeline(target: Target, loose: list[PipelineBuilt]) -> Target:
    """A target that names no pipeline, with what all the project's pipelines agree on."""
    if target.entry or (target.tracer and not tracer_named(target.tracer).traits.plans_lookups):
        return target
    switches, classes = {each.runs_postprocs for each in loose}, {each.pipeline.rpartition(".")[2] for each in loose}
    if target.pipeline_postproc is None and len(switches) == 1:
        target = replace(target, pipeline_postproc=switches.pop())
    return replace(target, entry=classes.pop()) if len(classes) == 1 else target
