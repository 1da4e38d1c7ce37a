"""A model that the project's code hands to a tracer, and the settings that the call gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fxlint.knowledge import entry_points
from fxlint.options import Provenance, Target
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.trace.capture import Capture
from fxlint.trace.record import PipelineBuilt, Site
from fxlint.trace.values import (
    NONE,
    Arguments,
    Collection,
    Const,
    Entry,
    Instance,
    Module,
    is_none,
    leaves,
    options,
    text_of,
)
from fxlint.tracer.machine import Habit, Tracer
from fxlint.tracer.real.fx import TORCH_FX, TORCHREC_FX

LeafTest = Callable[[Module], bool | None]
"""None where the answer depends on something that is not known."""


class Handover(NamedTuple):
    """The live values of a target that is being discovered. They last only while its builder is run."""

    target: Target
    model: Value
    site: Site
    tracer: Tracer
    concrete_args: Mapping[str, Value | None] | None = None
    """None where they are not known."""
    custom_forward: Value | None = None
    is_leaf: LeafTest | None = None
    pipeline: PipelineBuilt | None = None
    capture: Capture | None = None
    standalone: Sequence[tuple[Leaves, Leaves]] = ()

    def noting(self, **fields: Any) -> Handover:
        """The same, with some fields of its record changed."""
        return self._replace(target=replace(self.target, **fields))


def handed_to(entry: str, model: Value, site: Site, tracer: Tracer) -> Handover:
    """A model that the function or class `entry` is given."""
    return Handover(Target(Provenance.DISCOVERED, site.frame.scope.file.path, entry=entry), model, site, tracer)


@dataclass
class Leaves:
    """What the arguments of a tracer keep whole."""

    classes: list[Value] = field(default_factory=list)
    class_names: list[Value] = field(default_factory=list)
    paths: list[Value] = field(default_factory=list)
    functions: list[Value] = field(default_factory=list)
    with_subclasses: bool = False
    standalone: list[tuple[Leaves, Leaves]] = field(default_factory=list)
    """The parts that are traced apart, each with what is kept whole inside it."""

    def includes(self, module: Module) -> bool | None:
        cls = module.cls
        kinds = (cls.mro if self.with_subclasses else [cls]) if cls else []
        texts = {*map(text_of, self.class_names)}, {*map(text_of, self.paths)}
        if any(each in self.classes for each in kinds) or module.type_name in texts[0] or module.path in texts[1]:
            return True
        is_known = all(isinstance(each, (Class, Library)) for each in self.classes) and None not in texts[0] | texts[1]
        return False if is_known else None

    def function_names(self) -> tuple[str, ...]:
        names = [f"{each.scope.name}.{each.name}" for each in self.functions if isinstance(each, Function)]
        names += [each.name for each in self.functions if isinstance(each, Library)]
        return (*names, *(f"{each.name}.[a-z_]*" for each in self.functions if isinstance(each, Namespace)))

    def names(self) -> tuple[str, ...]:
        named = (each.name for each in self.classes if isinstance(each, Class))
        return *filter(None, map(text_of, self.class_names)), *named

    def configure(self, setting: str, arguments: Arguments, configs: Mapping[Instance, Leaves]) -> None:
        """Follow a method of a PrepareCustomConfig."""
        chosen = items(arguments.all[0]) if arguments.all else []
        named = Leaves(paths=chosen) if setting.endswith(("_name", "_names")) else Leaves(classes=chosen)
        if "standalone_module" in setting:
            self.standalone.append((named, _prepare_leaves(arguments.get(3, "prepare_custom_config"), configs)))
        if any(each in setting for each in ("non_traceable_module", "standalone_module", "float_to_observed")):
            self.paths += named.paths
            self.classes += named.classes


def items(value: Value | None) -> list[Value]:
    """The elements of a list that may be missing. Where it is not known, that is itself."""
    return [leaf for leaf in leaves(value) if not is_none(leaf)] if value else []


def tracer_leaves(tracer: str, arguments: Arguments) -> Leaves:
    """From the arguments of a tracer's constructor."""
    if tracer == entry_points.TRACER:
        wrapped = arguments.get(0, "autowrap_modules"), arguments.get(1, "autowrap_functions")
        return Leaves(functions=[each for given in wrapped for each in items(given)])
    named = items(arguments.get(0, "leaf_modules"))
    return Leaves(paths=named) if tracer == entry_points.PIPELINE_TRACER else Leaves(class_names=named)


def traced_by(name: str, arguments: Arguments, site: Site, kept: Leaves, *, sets_flag: bool) -> Handover:
    """A call like `trace(root, concrete_args)`."""
    model = arguments.get(0, "root") or arguments.get(0, "model") or Const(None)
    tracer = TORCHREC_FX if sets_flag else TORCH_FX
    if names := kept.function_names():
        tracer = replace(tracer, leaf_names=names, habits=tracer.habits | {Habit.NAMES_FUNCTIONS})
    given = arguments.get(1, "concrete_args")
    concrete = None if given is None and arguments.open else _table(given)
    found = handed_to(name.rpartition(".")[2], model, site, tracer).noting(leaf_names=kept.names())
    return found._replace(concrete_args=concrete, is_leaf=kept.includes, standalone=kept.standalone)


def by_function(name: str, arguments: Arguments, site: Site, configs: dict[Instance, Leaves]) -> Handover:
    """A call of one of the functions that trace."""
    model = Arguments(arguments.positional[:1], {k: v for k, v in arguments.keywords.items() if k == "model"})
    if name in (entry_points.PREPARE, entry_points.PREPARE_QAT):
        config = arguments.get(3, "prepare_custom_config") or arguments.keywords.get("prepare_custom_config_dict")
        return traced_by(name, model, site, _prepare_leaves(config, configs), sets_flag=False)
    if name == entry_points.FUSE:
        return traced_by(name, model, site, Leaves(), sets_flag=False)
    if name == entry_points.FEATURE_EXTRACTOR:
        return _feature_extractor(model, arguments, site)
    kept = Leaves(class_names=items(arguments.get(2, "leaf_modules")))
    return traced_by(name, arguments, site, kept, sets_flag=name == entry_points.TORCHREC_SYMBOLIC_TRACE)


def _prepare_leaves(config: Value | None, configs: Mapping[Instance, Leaves]) -> Leaves:
    if isinstance(config, Instance) and config in configs:
        return configs[config]
    settings = _table(config)
    kept = Leaves(classes=[config] if config and settings is None else [])
    for key, value in (settings or {}).items():
        for given in _calls_for(key, value):
            kept.configure(key, Arguments(given, {}), configs)
    return kept


def _calls_for(key: str, value: Value) -> list[list[Value]]:
    """The arguments of the methods that one entry of a dict stands for, where that replaces a PrepareCustomConfig."""
    parts = [each.value for each in _entries(value)]
    if "standalone_module" in key:
        return [[each.value for each in _entries(part)] for part in parts]
    if "float_to_observed" in key:  # By the kind of quantization, a dict whose keys are the classes.
        return [[each.key or each.value] for part in parts for each in _entries(part)]
    return [[value]]


def _entries(value: Value) -> list[Entry]:
    """A value that is not known stands for its own."""
    return [
        entry for each in options(value) for entry in (each.entries if isinstance(each, Collection) else [Entry(each)])
    ]


def _feature_extractor(model: Arguments, arguments: Arguments, site: Site) -> Handover:
    given = arguments.get(4, "tracer_kwargs")
    settings = _table(given)
    kept = tracer_leaves(entry_points.TRACER, Arguments([], settings or {}))
    kept.classes, kept.with_subclasses = items(given if settings is None else settings.get("leaf_modules")), True
    if concrete := arguments.get(6, "concrete_args"):
        model.keywords["concrete_args"] = concrete
    found = traced_by(entry_points.FEATURE_EXTRACTOR, model, site, kept, sets_flag=False)
    names, habits = (*found.tracer.leaf_names, "torchvision.ops.*"), found.tracer.habits | {Habit.NAMES_FUNCTIONS}
    tracer = replace(found.tracer, leaf_names=names, habits=habits)
    return found._replace(tracer=tracer).noting(traces_each_mode=True)


def _table(value: Value | None) -> dict[str, Value] | None:
    """A dict whose keys are known. A missing one is empty."""
    found: dict[str, Value] = {}
    for option in options(value or NONE):
        entries = option.entries if isinstance(option, Collection) and option.type == "dict" else None
        if entries is None and not is_none(option):
            return None
        for entry in entries or ():
            if (key := text_of(entry.key)) is None:
                return None
            found[key] = entry.value
    return found
