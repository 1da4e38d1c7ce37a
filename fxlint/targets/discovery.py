"""What the targets that a project's code shows mean for its other checks."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.coverage import Survey
from fxlint.program.classes import Class
from fxlint.program.definitions import Function
from fxlint.source.discovery import is_test_file
from fxlint.source.project import Project
from fxlint.source.scope import PerScope, Scope
from fxlint.targets import builders
from fxlint.targets.builders import Builders
from fxlint.targets.handovers import Handover
from fxlint.targets.reach import Made
from fxlint.targets.skimmer import Skimmer, given_modules
from fxlint.targets.survey import PIPELINE_WORDS, TRACING_WORDS, names_pipelining
from fxlint.trace import tree
from fxlint.trace.record import PipelineBuilt
from fxlint.trace.staging import Staging
from fxlint.trace.values import Config, Module, Unknown, options
from fxlint.tracer import hierarchy
from fxlint.tracer.real.behaviour import Tracer

Definition = tuple[Path, int]


class Sighting(NamedTuple):
    """One handover, in data that keep no trace alive."""

    file: Path
    entry: str
    place: str
    tracer: Tracer
    root: str | None
    """As a declared target would name it."""
    held: frozenset[tuple[Path, str]]
    """The classes that it settles."""
    doubt: str
    """Why it is not resolved, as a clause."""
    builder: Definition | None
    callees: frozenset[Definition]
    """The functions through which the builder hands the model over."""
    pipeline: PipelineBuilt | None
    arguments: dict[str, str | None]
    """For each part that the root is given, its class if that is known."""
    concrete: dict[str, object]
    """The concrete arguments. `...` stands for a value that is not a constant."""
    leaf_names: tuple[str, ...]
    extras: tuple[str, ...]
    """Which of `apply_jit` and `custom_model_fwd` a pipeline is given."""
    split_spec: tuple[tuple[str, str], ...] | None


class Discovery:
    def __init__(self, project: Project, builders: Builders, survey: Survey) -> None:
        self._project = project
        self._builders = builders
        self._survey = survey
        self._entries = frozenset(survey.entries)
        self._sightings = PerScope(lambda scope: list(self._sight(scope)))

    def is_entry(self, scope: Scope) -> bool:
        """A notebook or an unsaved file may be one without the survey knowing."""
        if str(scope.file.path) in self._entries:
            return True
        text = scope.file.text
        is_named = any(word in text for word in TRACING_WORDS) or (
            "torchrec" in text and any(map(text.count, PIPELINE_WORDS))
        )
        return (is_named or names_pipelining(text)) and not is_test_file(scope.file.path, scope.root)

    def settles(self, cls: Class, tracer: str, asker: Scope) -> bool:
        """Whether targets say all there is to say about a class under a tracer, so that no guess is needed."""
        near = self._survey.entries
        near = near and self._project.imports(asker).importing(near, [str(cls.scope.file.path)], asker.dependencies)
        under = {each.tracer.name for each in self.sightings(asker, near) if class_key(cls) in each.held}
        if tracer in under or not under:
            return bool(under)
        files = self._survey.pipeline_files if tracer == "torchrec" else self._survey.tracing_files
        return not any(each.doubt and each.tracer.name == tracer for each in self.sightings(asker, files))

    def loose_pipelines(self, asker: Scope) -> list[PipelineBuilt]:
        """The pipelines whose models are not known. Where targets are declared, any may be theirs."""
        found = self.sightings(asker, self._survey.pipeline_files)
        return [each.pipeline for each in found if each.pipeline and (each.doubt or self._project.options.targets)]

    def unresolved_stages(self, asker: Scope) -> list[Sighting]:
        """The calls of `pipeline` in a file whose models are not known."""
        found = self.sightings(asker, self._survey.tracing_files) if names_pipelining(asker.file.text) else []
        return [
            each
            for each in found
            if each.tracer.name == "stages" and not each.root and each.doubt and each.file == asker.file.path
        ]

    def all_sightings(self, asker: Scope) -> list[Sighting]:
        return self.sightings(asker, self._survey.entries)

    def sightings(self, asker: Scope, files: Iterable[str]) -> list[Sighting]:
        """Those of some files and of the asker. What a function does with its arguments, its callers tell better."""
        scopes = [scope for file in files if (scope := self._project.used_by(asker, Path(file)))]
        asker.imported.update(scopes)
        found = [each for scope in {*scopes, *[asker] * self.is_entry(asker)} for each in self._sightings[scope]]
        called = {function for each in found for function in each.callees}
        return sorted((each for each in found if not (each.doubt and each.builder in called)), key=lambda s: s.place)

    def _sight(self, scope: Scope) -> Iterator[Sighting]:
        for builder in self._builders.builders(scope, Made.TARGET):
            m, code = self._builders.skimmed(builder, scope), builder.code
            for handover in m.handovers:
                with m.within_limits():
                    yield _sighting(m, handover, code if isinstance(code, Function) else None)


def class_key(cls: Class) -> tuple[Path, str]:
    return cls.scope.file.path, cls.name


def definition(of: Function) -> Definition:
    return of.scope.file.path, of.node.lineno


def reference(cls: Class) -> str:
    scope = cls.scope
    if "." in scope.name or scope.file.path.parent == scope.root or not scope.file.path.is_relative_to(scope.root):
        return f"{scope.name}:{cls.name}"
    return f"{scope.file.path.relative_to(scope.root).as_posix()}:{cls.name}"


def _sighting(m: Skimmer, handover: Handover, builder: Function | None) -> Sighting:
    model = builders.resolved(m, handover)
    root = model and model.root
    below = list(hierarchy.descendants(m, root)) if root else []
    arguments = _parts_by_name(root) if root else {}
    doubt = handover.doubt or ("" if root else "the model's class is not known there")
    if unknown := [name for name, cls in arguments.items() if cls is None]:
        doubt = f"the class of its `{unknown[0]}` is not known there"
    given = [root, *given_modules(root)] if root else []
    is_assumed = any(each.cls in m.assumed and each.arguments and each.arguments.open for each in given)
    if is_assumed and not (doubt or handover.staging):
        doubt = "only an annotation tells the model's class, so it may be any subclass"
    if model and model.has_undecided_leaves:
        doubt = "its leaves depend on values that are not known"
    callees = {definition(each.frame.function) for each in handover.site.chain() if each.frame.function}
    own = definition(builder) if builder else None
    tracer = handover.tracer
    kept = model.tracer.leaves if model and not model.has_undecided_leaves else ()
    return Sighting(
        m.scope.file.path,
        handover.target.name,
        builders.label(builders.place_of(handover)),
        tracer,
        reference(root.cls) if root and root.cls else None,
        frozenset(class_key(base) for each in below if each.cls and not doubt for base in each.cls.mro),
        doubt,
        own,
        frozenset(callees - {own}),
        handover.pipeline and builders.kept(handover.pipeline, root),
        arguments,
        {name: getattr(value, "value", ...) for name, value in (handover.target.concrete or {}).items()},
        tuple(dict.fromkeys([*tracer.leaf_names, *handover.named_leaves, *sorted({each.type_name for each in kept})])),
        ("apply_jit",) * bool(handover.pipeline and handover.target.runs_graph)
        + ("custom_model_fwd",) * bool(handover.target.forward),
        _spelled(handover.staging) if handover.staging else None,
    )


def _spelled(staging: Staging) -> tuple[tuple[str, str], ...] | None:
    if staging.unread or any(tree.ANY_NAME in each.name for each in staging.points):
        return None
    return tuple((each.name, "END" if each.is_after else "BEGINNING") for each in staging.points)


def _parts_by_name(root: Module) -> dict[str, str | None]:
    """The modules that a root is given, and the unknown values that it takes for modules."""
    initializer = root.cls and root.cls.method("__init__")
    if not (initializer and root.arguments and root.cls):
        return {}
    parameters, found = initializer.node.args.args[1:], dict[str, str | None]()
    for index, parameter in enumerate([*parameters, *initializer.node.args.kwonlyargs]):
        given = root.arguments.get(index if index < len(parameters) else len(root.arguments.positional), parameter.arg)
        values = options(given) if given else []
        annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
        is_called = any(f"self.{name}(" in root.cls.text for name, held in root.attrs.items() if held is given)
        for value in values:
            if isinstance(value, Module) and (value.cls or value.is_opaque):
                found.setdefault(parameter.arg, reference(value.cls) if value.cls else None)
            elif isinstance(value, (Config, Unknown)) and (annotation.endswith("Module") or is_called):
                found[parameter.arg] = None
    return found
