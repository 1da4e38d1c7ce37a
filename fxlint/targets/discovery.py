"""What the targets that a project's code shows mean for its other checks."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from fxlint.coverage import Survey
from fxlint.options import Table, Target
from fxlint.program.classes import Class
from fxlint.source.discovery import is_test_file
from fxlint.source.project import Project
from fxlint.source.scope import PerScope, Scope
from fxlint.targets import builders, records
from fxlint.targets.builders import Builders
from fxlint.targets.handovers import Handover
from fxlint.targets.reach import Made
from fxlint.targets.skimmer import Skimmer, given_modules
from fxlint.targets.survey import PIPELINE_WORDS, TRACING_WORDS, names_pipelining
from fxlint.trace.record import PipelineBuilt
from fxlint.trace.values import Config, Module, Unknown, options
from fxlint.tracer import hierarchy
from fxlint.tracer.real import tracer_named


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
        under = {each.tracer for each, _ in self._seen(asker, near) if records.definition(cls) in each.settles}
        if tracer in under or not under:
            return bool(under)
        files = self._survey.pipeline_files if tracer_named(tracer).traits.plans_lookups else self._survey.tracing_files
        return not any(each.unresolved and each.tracer == tracer for each, _ in self._seen(asker, files))

    def loose_pipelines(self, asker: Scope) -> list[PipelineBuilt]:
        """The pipelines whose models are not known. Where targets are declared, any may be theirs."""
        found = self._seen(asker, self._survey.pipeline_files)
        return [built for each, built in found if built and (each.unresolved or self._project.options.targets)]

    def unresolved_stages(self, asker: Scope) -> list[Target]:
        """The calls of `pipeline` in a file whose models are not known."""
        found = self._seen(asker, self._survey.tracing_files) if names_pipelining(asker.file.text) else []
        own = (each for each, _ in found if each.file == asker.file.path and each.unresolved and not each.root)
        return [each for each in own if each.tracer and tracer_named(each.tracer).traits.cuts_stages]

    def targets(self, asker: Scope) -> list[Target]:
        return [each for each, _ in self._seen(asker, self._survey.entries)]

    def _seen(self, asker: Scope, files: Iterable[str]) -> list[tuple[Target, PipelineBuilt | None]]:
        """Those of some files and of the asker. What a function does with its arguments, its callers tell better."""
        scopes = [scope for file in files if (scope := self._project.used_by(asker, Path(file)))]
        asker.imported.update(scopes)
        found = [each for scope in {*scopes, *[asker] * self.is_entry(asker)} for each in self._sightings[scope]]
        called = {function for each, _ in found for function in each.helpers}
        kept = [(each, built) for each, built in found if not (each.unresolved and each.builder in called)]
        return sorted(kept, key=lambda each: each[0].place)

    def _sight(self, scope: Scope) -> Iterator[tuple[Target, PipelineBuilt | None]]:
        for builder in self._builders.builders(scope, Made.TARGET):
            m = self._builders.skimmed(builder, scope)
            for handover in m.handovers:
                with m.within_limits():
                    found = builders.resolved(m, builder, handover)
                    yield _with_its_parts(m, found), found.pipeline


def _with_its_parts(m: Skimmer, found: Handover) -> Target:
    """The record with the root's arguments and the classes that it settles, for which every constructor is run."""
    root, target = found.model, found.target
    if not (target.name and isinstance(root, Module)):
        return target
    below, arguments = list(hierarchy.descendants(m, root)), _parts_by_name(root)
    given = (root, *given_modules(root))
    unresolved = target.unresolved
    if not unresolved and (unknown := [name for name, cls in arguments.items() if cls is ...]):
        unresolved = f"the class of its `{unknown[0]}` is not known there"
    is_assumed = any(each.cls in m.assumed and each.arguments and each.arguments.open for each in given)
    if is_assumed and not (unresolved or found.staging):
        unresolved = "only an annotation tells the model's class, so it may be any subclass"
    held = frozenset(records.definition(base) for each in below if each.cls for base in each.cls.mro)
    settles = frozenset() if unresolved else held
    return replace(target, arguments=Table(arguments.items()), unresolved=unresolved, settles=settles)


def _parts_by_name(root: Module) -> dict[str, object]:
    """The modules that a root is given, and the unknown values that it takes for modules."""
    initializer = root.cls and root.cls.method("__init__")
    if not (initializer and root.arguments and root.cls):
        return {}
    parameters, found = initializer.node.args.args[1:], dict[str, object]()
    for index, parameter in enumerate([*parameters, *initializer.node.args.kwonlyargs]):
        given = root.arguments.get(index if index < len(parameters) else len(root.arguments.positional), parameter.arg)
        values = options(given) if given else []
        annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
        is_called = any(f"self.{name}(" in root.cls.text for name, held in root.attrs.items() if held is given)
        for value in values:
            if isinstance(value, Module) and (value.cls or value.is_opaque):
                found.setdefault(parameter.arg, records.reference(value.cls) if value.cls else ...)
            elif isinstance(value, (Config, Unknown)) and (annotation.endswith("Module") or is_called):
                found[parameter.arg] = ...
    return found
