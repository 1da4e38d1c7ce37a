"""Fits the conditions of a run to the targets that trace the model, and lists where it cannot."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fxlint.targets.uses import Use
from fxlint.verify.protocol import Conditions

_RUN_ON_A_CPU = ("TrainPipelineSparseDist", "EvalPipelineSparseDist")
_HOW_TO_SPLIT = "Add a factory `split(model, example_args)`, or record a run"


class Fit(NamedTuple):
    conditions: Conditions
    pipelines: bool
    traces: bool
    departures: list[str]
    """How the run differs from what the project does, each as a clause."""
    targets: str = ""
    cuts: bool = False
    """Whether the model is cut into stages."""


def fitted(base: Conditions, uses: list[Use], has_lookups: bool, has_split: bool) -> list[Fit]:
    """One run for each way in which the model is traced. The first takes a target of each tracer, if they agree."""
    uses = sorted(dict.fromkeys(uses), key=lambda use: use.wrapper is not None)
    piped = [use for use in uses if has_lookups and use.tracer in ("torchrec", None)]
    traced = [use for use in uses if use.tracer == "fx" or (use.tracer is None and not has_lookups)]
    fits = [_fit(base, [use], []) for use in piped] + [_fit(base, [], [use]) for use in traced]
    if piped and traced and piped[0].environment == traced[0].environment:
        fits = [_fit(base, piped[:1], traced[:1]), *fits[1 : len(piped)], *fits[len(piped) + 1 :]]
    fits = [*_staged(base, [use for use in uses if use.tracer == "stages"], has_split), *fits]
    ways = [(*fit[:3], fit.cuts) for fit in fits]
    distinct = [fit for index, fit in enumerate(fits) if ways[index] not in ways[:index]]
    return distinct or [Fit(base, has_lookups, not has_lookups, [])]


def _staged(base: Conditions, uses: list[Use], has_split: bool) -> Iterator[Fit]:
    """A factory's or a recording's split stands for those of the targets."""
    if has_split:
        yield Fit(base, False, False, [], "its split", cuts=True)
    for use in () if has_split else uses:
        spec = None if use.wrapper else use.split_spec
        conditions = replace(base, split_spec=spec, training=use.training, environment=dict(use.environment))
        departures = [f"it was not cut as `{use.name}` cuts it. {_HOW_TO_SPLIT}"] * (spec is None)
        yield Fit(conditions, False, False, departures, f"`{use.name}`", cuts=spec is not None)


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
