"""What the targets that a project's code shows mean for its other checks."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fxlint.index.imports import graph_around
from fxlint.index.uses import uses_of
from fxlint.options import Table, Target
from fxlint.program.classes import Class
from fxlint.source.project import Project
from fxlint.source.scope import Scope
from fxlint.store import answer, fact
from fxlint.targets import builders, records, survey
from fxlint.targets.builders import Builders
from fxlint.targets.handovers import Handover
from fxlint.targets.makers import Made, Makers
from fxlint.targets.skimmer import Skimmer, given_modules
from fxlint.trace.record import PipelineBuilt
from fxlint.trace.values import Config, Module, Unknown, options
from fxlint.tracer import hierarchy
from fxlint.tracer.real import tracer_named
from fxlint.tracers import Traits


class Discovery:
    def __init__(self, project: Project, builders: Builders, makers: Makers) -> None:
        self.store = project.store
        self._project = project
        self._builders = builders
        self._makers = makers

    def targets(self, asker: Scope) -> list[Target]:
        """All that the project of a module shows."""
        return self._targets(asker, survey.owners(self._project.files, self._top(asker), ()))

    def settles(self, cls: Class, tracer: Traits, asker: Scope) -> bool:
        """Whether targets say all there is to say about a class under a tracer, so that no guess is needed."""
        files, top = self._project.files, self._top(asker)
        graph, home = graph_around(self._project, asker), cls.scope.file.path
        near = (each for each in survey.owners(files, top, ()) if graph.is_or_imports(str(each), str(home)))
        holding = (each for each in self._targets(asker, near) if records.definition(cls) in each.settles)
        under = {each.tracer for each in holding}
        if tracer.name in under or not under:
            return bool(under)
        others = survey.pipeline_files(files, top) if tracer.plans_lookups else survey.tracing_files(files, top)
        return not any(each.unresolved and each.tracer == tracer.name for each in self._targets(asker, others))

    def loose_pipelines(self, asker: Scope) -> list[PipelineBuilt]:
        """The pipelines whose models are not known. Where targets are declared, any may be theirs."""
        found = self._targets(asker, survey.pipeline_files(self._project.files, self._top(asker)))
        loose = (each for each in found if each.unresolved or self._project.options.targets)
        return [
            built for each in dict.fromkeys(loose) for other, built in self._found(each.file) if built and other == each
        ]

    def unresolved_stages(self, asker: Scope) -> list[Target]:
        """The calls of `pipeline` in a file whose models are not known."""
        if not (self._makers.is_entry(asker) and "pipelining" in uses_of(asker.file.tree).words):
            return []
        found = self._targets(asker, survey.tracing_files(self._project.files, self._top(asker)))
        own = (each for each in found if each.file == asker.file.path and each.unresolved and not each.root)
        return [each for each in own if each.tracer and tracer_named(each.tracer).traits.cuts_stages]

    def _top(self, asker: Scope) -> Path:
        return self._project.repository(asker.file.path.parent)

    def _targets(self, asker: Scope, entries: Iterable[Path]) -> list[Target]:
        """Those of some files and of the asker. What a function does with its arguments, its callers tell better."""
        paths = {*entries, asker.file.path} if self._makers.is_entry(asker) else set(entries)
        found = [each for path in sorted(paths) for each in self._targets_in(path)]
        called = {function for each in found for function in each.helpers}
        kept = (each for each in found if not (each.unresolved and each.builder in called))
        return sorted(kept, key=lambda each: each.place)

    @fact
    def _targets_in(self, path: Path) -> tuple[Target, ...]:
        return tuple(target for target, _ in self._found(path))

    @answer
    def _found(self, path: Path) -> list[tuple[Target, PipelineBuilt | None]]:
        scope, found = self._project.module_in(path), list[tuple[Target, PipelineBuilt | None]]()
        if scope is None:
            return found
        for builder in self._builders.builders(scope, Made.TARGET):
            m = self._builders.skimmed(builder, scope)
            for handover in m.handovers:
                with m.within_limits():
                    resolved = builders.resolved(m, builder, handover)
                    found.append((_with_its_parts(m, resolved), resolved.pipeline))
        return found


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
    calls = uses_of(root.cls.node).calls
    for index, parameter in enumerate([*parameters, *initializer.node.args.kwonlyargs]):
        given = root.arguments.get(index if index < len(parameters) else len(root.arguments.positional), parameter.arg)
        values = options(given) if given else []
        annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
        is_called = any(f"self.{name}" in calls for name, held in root.attrs.items() if held is given)
        for value in values:
            if isinstance(value, Module) and (value.cls or value.is_opaque):
                found.setdefault(parameter.arg, records.reference(value.cls) if value.cls else ...)
            elif isinstance(value, (Config, Unknown)) and (annotation.endswith("Module") or is_called):
                found[parameter.arg] = ...
    return found
