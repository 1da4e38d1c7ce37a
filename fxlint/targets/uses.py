"""The settings under which a project traces one of its classes, for running it in the same way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from fxlint.options import DeclaredTarget, Table
from fxlint.program.classes import Class
from fxlint.targets.declared import Declared
from fxlint.targets.discovery import Discovery, class_key, reference
from fxlint.trace.record import PipelineBuilt
from fxlint.tracer.real.behaviour import Habit


class Use(NamedTuple):
    name: str
    tracer: str | None
    """None for either."""
    wrapper: str | None = None
    """The target's root, where the class is only a part of it."""
    training: bool | None = None
    leaf_names: tuple[str, ...] = ()
    concrete: tuple[tuple[str, object], ...] = ()
    """`...` stands for a value that is not known."""
    environment: tuple[tuple[str, str], ...] = ()
    pipeline: str | None = None
    runs_postprocs: bool | None = None
    extras: tuple[str, ...] = ()
    sets_torchrec_flag: bool = True
    split_spec: tuple[tuple[str, str], ...] | None = None
    """None where the split points are not known."""


def uses_of(cls: Class, discovery: Discovery, declared: Declared) -> list[Use]:
    """A class under no pipeline that is known is taken to go to those whose models are not."""
    found = [_declared_use(target, root) for target, root in declared.taking(cls)]
    if not declared.targets:
        found += _discovered_uses(cls, discovery)
    loose = discovery.loose_pipelines(cls.scope)
    if loose and not found:
        found.append(Use("the project's pipeline", "torchrec"))
    return [
        _with_pipeline(use, loose) if use.tracer in ("torchrec", None) and not use.pipeline else use for use in found
    ]


def _declared_use(target: DeclaredTarget, root: str | None) -> Use:
    given = target.concrete_args
    concrete = given if isinstance(given, Table) else [(name, ...) for name in given]
    return Use(
        target.name or target.root,
        target.tracer,
        root,
        target.training,
        target.leaf_names,
        tuple((name, None if value == "None" else value) for name, value in concrete),
        target.environment,
        runs_postprocs=target.pipeline_postproc,
        extras=("apply_jit",) * target.apply_jit,
        split_spec=target.split_spec,
    )


def _discovered_uses(cls: Class, discovery: Discovery) -> Iterator[Use]:
    for each in discovery.all_sightings(cls.scope):
        if class_key(cls) in each.held:
            yield Use(
                f"{each.entry} at {each.place}",
                each.tracer.name,
                None if each.root == reference(cls) else (each.root or "a Sequential").rpartition(":")[2],
                each.tracer.training,
                each.leaf_names,
                tuple(each.concrete.items()),
                each.tracer.environment,
                each.entry if each.pipeline else None,
                each.pipeline.runs_postprocs if each.pipeline else None,
                each.extras,
                Habit.SETS_TORCHREC_FLAG in each.tracer.habits,
                each.split_spec,
            )


def _with_pipeline(use: Use, loose: list[PipelineBuilt]) -> Use:
    switches, classes = {each.runs_postprocs for each in loose}, {each.pipeline.rpartition(".")[2] for each in loose}
    if use.runs_postprocs is None and len(switches) == 1:
        use = use._replace(runs_postprocs=switches.pop())
    return use._replace(pipeline=classes.pop()) if len(classes) == 1 else use
