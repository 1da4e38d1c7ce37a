"""What the targets that a project's code shows mean for its other checks."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from fxlint.index.imports import graph_around
from fxlint.index.uses import uses_of
from fxlint.options import AUTO, Table, Target
from fxlint.program.classes import Class
from fxlint.program.symbols import Symbols
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import builders, records, stand_ins, survey
from fxlint.targets.builders import Builders
from fxlint.targets.handovers import Handover
from fxlint.targets.makers import Made, Makers
from fxlint.targets.skimmer import Skimmer, given_modules
from fxlint.targets.unreached import REGISTERED, registered_pipelines, unreached_calls
from fxlint.trace.record import PipelineBuilt
from fxlint.trace.staging import Staging
from fxlint.trace.values import Config, Module, Unknown
from fxlint.tracer import hierarchy, wrappers
from fxlint.tracer.real import tracer_named
from fxlint.tracers import Traits


class Discovery:
    """`recorded` gives what `targets_in` does, from the cache if that has it."""

    def __init__(
        self, symbols: Symbols, builders: Builders, makers: Makers, recorded: Callable[[Path], tuple[Target, ...]]
    ) -> None:
        self.store = symbols.store
        self._symbols = symbols
        self._project = symbols.project
        self._builders = builders
        self._makers = makers
        self._recorded = recorded

    def targets(self, asker: Scope) -> list[Target]:
        """All that the project of a module shows."""
        return self._targets(asker, survey.entries(self._project.files, self._top(asker)))

    def targets_of(self, entries: Iterable[Path]) -> list[Target]:
        """What a function does with its arguments, its callers tell better."""
        found = [each for path in sorted(set(entries)) for each in self._recorded(path)]
        called = {function for each in found for function in each.helpers}
        reached = {each.innermost for each in found if each.definitions}
        built = {each.entry for each in found if each.unresolved != REGISTERED}
        found = [each for each in found if not (each.unresolved == REGISTERED and each.entry in built)]
        kept = (each for each in found if not (each.unresolved and each.builder in called))
        return sorted((each for each in kept if each.definitions or each.innermost not in reached), key=_by_place)

    def targets_in(self, path: Path) -> tuple[Target, ...]:
        return tuple(dict.fromkeys(target for target, _ in self._found(path)))

    def settles(self, cls: Class, tracer: Traits, asker: Scope) -> bool:
        """Whether targets say all there is to say about a class under a tracer, so that no guess is needed."""
        files, top = self._project.files, self._top(asker)
        graph, home = graph_around(self._project, asker), cls.scope.file.path
        near = (each for each in survey.entries(files, top) if graph.is_or_imports(str(each), str(home)))
        holding = (each for each in self._targets(asker, near) if records.definition(cls) in each.settles)
        under = {each.tracer for each in holding}
        if self._project.options.tracer != AUTO:  # An export says nothing of the other tracers, nor they of it.
            others_of_its_kind = (each for each in under if not tracer_named(each or "").traits.exports)
            under &= {tracer.name, *(() if tracer.exports else others_of_its_kind)}
        if tracer.name in under or not under:
            return bool(under)
        others = survey.pipeline_files(files, top) if tracer.plans_lookups else survey.tracing_files(files, top)
        return not any(each.unresolved and each.tracer == tracer.name for each in self._targets(asker, others))

    def near_pipelines(self, asker: Scope) -> list[Target]:
        """Those of the files that may build a train pipeline."""
        return self._targets(asker, survey.pipeline_files(self._project.files, self._top(asker)))

    def pipelines(self, calls: Iterable[Target]) -> list[PipelineBuilt]:
        """Their trainers are run for this, unless they have been."""
        wanted = dict.fromkeys(calls)
        return [built for each in wanted for other, built in self._found(each.file) if built and other == each]

    def _top(self, asker: Scope) -> Path:
        return self._project.repository(asker.file.path.parent)

    def _targets(self, asker: Scope, entries: Iterable[Path]) -> list[Target]:
        """Those of some files and of the asker."""
        return self.targets_of([*entries, asker.file.path] if self._makers.is_entry(asker) else entries)

    @answer
    def _found(self, path: Path) -> list[tuple[Target, PipelineBuilt | None]]:
        scope, found = self._project.module_in(path), list[tuple[Target, PipelineBuilt | None]]()
        if scope is None:
            return found
        reached = set[ast.AST]()
        for builder in self._builders.builders(scope, Made.TARGET):
            m = self._builders.skimmed(builder, scope)
            reached |= m.idle_calls
            for handover in m.handovers:
                reached.update(each.node for each in handover.site.chain())
                with m.within_limits():
                    resolved = builders.resolved(m, builder, handover)
                    target = replace(_completed(m, resolved), innermost=handover.site.span)
                    is_of_a_graph = handover.capture and handover.capture.kept_by_fx
                    found.append((_without_guesses(target) if is_of_a_graph else target, resolved.pipeline))
        found += [(each, None) for each in unreached_calls(self._symbols, scope, reached)]
        found += registered_pipelines(self._symbols, scope)
        return [(records.with_pipeline(target, built), built) for target, built in found]


def _by_place(target: Target) -> str:
    return target.place


def _without_guesses(target: Target) -> Target:
    """An fx graph has been through another target, whose guesses and FX006 stand for the model."""
    unresolved = target.unresolved and f"it is given an fx graph, and {target.unresolved}"
    return replace(target, stand_ins=(), unresolved=unresolved, is_out_of_reach=bool(unresolved))


def _completed(m: Skimmer, found: Handover) -> Target:
    """The record with the root's arguments, the classes that it settles and those that stand in for what is not known.

    Every constructor is run for that.
    """
    root, target = found.model, records.placed(found.target, builders.place_of(found))
    if not (isinstance(root, Module) and (target.name or (root.cls and target.unresolved != records.NOT_KNOWN))):
        return stand_ins.for_an_unknown_root(m.symbols, target, found.site)
    below, arguments = list(hierarchy.descendants(m, root)), _parts_by_name(root)
    given, unresolved = (root, *given_modules(root)), target.unresolved
    if not unresolved and (unknown := [name for name, cls in arguments.items() if cls is ...]):
        unresolved = f"the class of its `{unknown[0]}` is not known there"
    assumed = {
        each: each.cls
        for each in below
        if each.cls and each.cls in m.assumed and each.arguments and each.arguments.open
    }
    if not (assumed.keys().isdisjoint(given) or unresolved or isinstance(found.capture, Staging)):
        unresolved = "only an annotation tells the model's class, so it may be any subclass"
    held = frozenset(records.definition(base) for each in below if each.cls for base in each.cls.mro)
    target = replace(
        target,
        root=records.root_reference(root),
        refusal="a declared function would be taken for one that builds a model" if root.function else "",
        arguments=Table(arguments.items()),
        homes=records.homes(*(each.cls for each in given)),
        unresolved=unresolved,
        settles=frozenset() if unresolved else held,
    )
    if unresolved:
        target = stand_ins.for_unknown_arguments(m.symbols, target, root, filter(None, map(assumed.get, given)))
    inner = [each for each in below if not (unresolved and each is root and ... in arguments.values())]
    return stand_ins.for_unknown_children(m.symbols, target, inner, (assumed[each] for each in assumed.keys() - given))


def _parts_by_name(root: Module) -> dict[str, object]:
    """The modules that a root is given, and the unknown values that it takes for modules."""
    initializer = root.cls and root.cls.method("__init__")
    if not (initializer and root.arguments and root.cls):
        return {}
    parameters, found = initializer.node.args.args[1:], dict[str, object]()
    calls = uses_of(root.cls.node).calls
    for index, parameter in enumerate([*parameters, *initializer.node.args.kwonlyargs]):
        given = root.arguments.get(index if index < len(parameters) else len(root.arguments.positional), parameter.arg)
        values = wrappers.models_in(given) if given else []
        annotation = ast.unparse(parameter.annotation) if parameter.annotation else ""
        is_called = "Callable" not in annotation and any(
            f"self.{name}" in calls for name, held in root.attrs.items() if held is given
        )
        for value in values:
            if isinstance(value, Module) and (value.cls or value.is_opaque):
                found.setdefault(parameter.arg, records.reference(value.cls) if value.cls else ...)
            elif isinstance(value, (Config, Unknown)) and (annotation.endswith("Module") or is_called):
                found[parameter.arg] = ...
    return found
