"""Fits the conditions of a run to the targets that trace the model, and lists where it cannot."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fxlint.knowledge.entry_points import PREPARE, PREPARE_QAT
from fxlint.options import Target
from fxlint.tracer.real import tracer_named
from fxlint.tracers import Traits
from fxlint.verify.protocol import Axis, Conditions

_RUN_ON_A_CPU = ("TrainPipelineSparseDist", "EvalPipelineSparseDist")
_QUANTIZERS = tuple(name.rpartition(".")[2] for name in (PREPARE, PREPARE_QAT))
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
    quantizes: bool = False
    exports: bool = False


def fitted(base: Conditions, uses: list[Target], cls: str, has_lookups: bool, has_split: bool) -> list[Fit]:
    """One run for each way in which `cls` is traced. The first takes a target of each tracer, if they agree."""
    uses = sorted(dict.fromkeys(uses), key=lambda use: use.root_name != cls)
    piped = [use for use in uses if has_lookups and _traits(use, has_lookups).plans_lookups]
    traced = [use for use in uses if _traits(use, has_lookups).takes_concrete_args]
    staged = [use for use in uses if _traits(use, has_lookups).cuts_stages]
    fits = [_fit(base, cls, [use], []) for use in piped] + [_fit(base, cls, [], [use]) for use in traced]
    if piped and traced and piped[0].environment == traced[0].environment:
        fits = [_fit(base, cls, piped[:1], traced[:1]), *fits[1 : len(piped)], *fits[len(piped) + 1 :]]
    exported = (use for use in uses if _traits(use, has_lookups).exports and use not in staged)
    fits = [*_staged(base, cls, staged, has_split), *fits, *(_exported(base, cls, use) for use in exported)]
    ways = [(*fit[:3], fit.cuts, fit.quantizes, fit.exports) for fit in fits]
    distinct = [fit for index, fit in enumerate(fits) if ways[index] not in ways[:index]]
    return distinct or [Fit(base, has_lookups, not has_lookups, [])]


def _traits(use: Target, has_lookups: bool) -> Traits:
    return tracer_named(use.tracer or ("torchrec" if has_lookups else "fx")).traits


def _staged(base: Conditions, cls: str, uses: list[Target], has_split: bool) -> Iterator[Fit]:
    """A factory's or a recording's split stands for those of the targets."""
    if has_split:
        yield Fit(base, False, False, [], "its split", cuts=True)
        return
    for use in uses:
        spec = use.split_spec if use.root_name == cls else None
        conditions = replace(base, split_spec=spec, training=use.training, environment=dict(use.environment))
        departures = [f"it was not cut as `{use.name}` cuts it. {_HOW_TO_SPLIT}"] if spec is None else []
        yield Fit(conditions, False, False, departures, f"`{use.name}`", cuts=spec is not None)


def _exported(base: Conditions, cls: str, use: Target) -> Fit:
    is_root = use.root_name == cls
    conditions = replace(
        base,
        training=use.training,
        environment={**base.environment, **dict(use.environment)},
        dynamic_shapes=tuple(Axis(*each) for each in use.dynamic_shapes if is_root),
        strict=use.strict,
        has_gradients=use.has_gradients,
    )
    departures = [] if is_root else [_on_its_own(use)]
    if use.unread_shapes and is_root:
        departures.append(f"its sizes were static, since the `dynamic_shapes` of `{use.name}` could not be read")
    return Fit(conditions, False, False, departures, f"`{use.name}`", exports=True)


def _on_its_own(use: Target) -> str:
    return f"it ran on its own, where `{use.name}` has it inside `{use.root_name or 'a Sequential'}`"


def _fit(conditions: Conditions, cls: str, piped: list[Target], traced: list[Target]) -> Fit:
    departures: list[str] = []
    for use in (*piped, *traced):
        conditions = replace(conditions, environment={**conditions.environment, **dict(use.environment)})
        if use in traced:
            concrete = dict(use.concrete_args) if use.root_name == cls else {}
            conditions = _as_traced(conditions, use, concrete, departures)
        else:
            conditions = _as_pipelined(conditions, use, departures)
        if use.root_name != cls:
            departures.append(_on_its_own(use))
        if use.apply_jit:
            departures.append(f"it ran without the `apply_jit` of `{use.name}`")
        if use.has_custom_forward:
            departures.append(f"it ran without the `custom_model_fwd` of `{use.name}`")
    quantizes = any(use.entry in _QUANTIZERS for use in traced)
    names = " and ".join(dict.fromkeys(f"`{use.name}`" for use in (*piped, *traced)))
    return Fit(conditions, bool(piped), bool(traced), departures, names, quantizes=quantizes)


def _as_traced(conditions: Conditions, use: Target, concrete: dict[str, object], departures: list[str]) -> Conditions:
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


def _as_pipelined(conditions: Conditions, use: Target, departures: list[str]) -> Conditions:
    if use.entry and use.entry != conditions.pipeline:
        is_free = conditions.pipeline == Conditions().pipeline
        if is_free and use.entry in _RUN_ON_A_CPU:
            conditions = replace(conditions, pipeline=use.entry)
        else:
            departures.append(f"it ran under {conditions.pipeline}, where the project uses {use.entry}")
    stated = [value for key, value in conditions.pipeline_options.items() if key.startswith("pipeline_p")]
    if use.pipeline_postproc is None and not stated:
        departures.append("`pipeline_postproc` was on, and whether the project turns it on is not known")
    elif stated and use.pipeline_postproc not in (None, stated[0]):
        departures.append(f"`pipeline_postproc` was {stated[0]} as configured, unlike in `{use.name}`")
    return replace(conditions, runs_postprocs=use.pipeline_postproc is not False)
