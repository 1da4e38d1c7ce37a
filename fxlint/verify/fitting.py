"""Fits the conditions of a run to the targets that trace the model, and lists where it cannot."""

from dataclasses import replace
from typing import NamedTuple

from fxlint.targets.uses import Use
from fxlint.verify.protocol import Conditions

_RUN_ON_A_CPU = ("TrainPipelineSparseDist", "EvalPipelineSparseDist")


class Fit(NamedTuple):
    conditions: Conditions
    pipelines: bool
    traces: bool
    departures: list[str]
    """How the run differs from what the project does, each as a clause."""
    targets: str = ""


def fitted(base: Conditions, uses: list[Use], has_lookups: bool) -> list[Fit]:
    """One run for each way in which the model is traced. The first takes a target of each tracer, if they agree."""
    uses = sorted(dict.fromkeys(uses), key=lambda use: use.wrapper is not None)
    piped = [use for use in uses if has_lookups and use.tracer != "fx"]
    traced = [use for use in uses if use.tracer == "fx" or (use.tracer is None and not has_lookups)]
    fits = [_fit(base, [use], []) for use in piped] + [_fit(base, [], [use]) for use in traced]
    if piped and traced and piped[0].environment == traced[0].environment:
        fits = [_fit(base, piped[:1], traced[:1]), *fits[1 : len(piped)], *fits[len(piped) + 1 :]]
    distinct = [fit for index, fit in enumerate(fits) if fit[:3] not in [each[:3] for each in fits[:index]]]
    return distinct or [Fit(base, has_lookups, not has_lookups, [])]


def _fit(conditions: Conditions, piped: list[Use], traced: list[Use]) -> Fit:
    departures: list[str] = []
    for use in (*piped, *traced):
        conditions = replace(conditions, environment={**conditions.environment, **dict(use.environment)})
        conditions = (_as_traced if use in traced else _as_pipelined)(conditions, use, departures)
        departures += [f"it ran on its own, where `{use.name}` has it inside `{use.wrapper}`"] * bool(use.wrapper)
        departures += [f"it ran without the `{each}` of `{use.name}`" for each in use.extras]
    names = " and ".join(dict.fromkeys(f"`{use.name}`" for use in (*piped, *traced)))
    return Fit(conditions, bool(piped), bool(traced), departures, names)


def _as_traced(conditions: Conditions, use: Use, departures: list[str]) -> Conditions:
    concrete = {} if use.wrapper else dict(use.concrete)
    departures += [
        f"`{name}` was traced, since its concrete value is not known" for name in concrete if concrete[name] is ...
    ]
    return replace(
        conditions,
        enters_every_child=True,
        sets_torchrec_flag=use.sets_torchrec_flag,
        training=use.training,
        leaf_names=(*conditions.leaf_names, *use.leaf_names),
        concrete_args={name: value for name, value in concrete.items() if value is not ...},
    )


def _as_pipelined(conditions: Conditions, use: Use, departures: list[str]) -> Conditions:
    if use.pipeline and use.pipeline != conditions.pipeline:
        is_free = conditions.pipeline == Conditions().pipeline
        if is_free and use.pipeline in _RUN_ON_A_CPU:
            conditions = replace(conditions, pipeline=use.pipeline)
        else:
            departures.append(f"it ran under {conditions.pipeline}, where the project uses {use.pipeline}")
    stated = [value for key, value in conditions.pipeline_options.items() if key.startswith("pipeline_p")]
    if use.runs_postprocs is None and not stated:
        departures.append("`pipeline_postproc` was on, and whether the project turns it on is not known")
    elif stated and use.runs_postprocs not in (None, stated[0]):
        departures.append(f"`pipeline_postproc` was {stated[0]} as configured, unlike in `{use.name}`")
    return replace(conditions, runs_postprocs=use.runs_postprocs is not False)
