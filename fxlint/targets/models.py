"""Decides what to trace for a file: its declared or discovered targets, and guesses for its other classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import NamedTuple

from fxlint.budget import Exhausted
from fxlint.index.imports import graph_around
from fxlint.index.search import imports_importer_of, project_imports
from fxlint.index.uses import uses_of
from fxlint.knowledge import libraries
from fxlint.options import AS_A_PART, AUTO, UNNAMED, AnalysisOptions, Provenance, StandIn, Target
from fxlint.program.classes import Class
from fxlint.program.symbols import Symbols
from fxlint.source.discovery import is_test_file
from fxlint.source.files import Files
from fxlint.source.project import Project
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import records, survey
from fxlint.targets.builders import Builders
from fxlint.targets.declared import Declared
from fxlint.targets.discovery import Discovery
from fxlint.targets.gate import is_export, is_pipeline, open_calls, settling
from fxlint.targets.guesses import Guesses
from fxlint.targets.makers import Made, Makers
from fxlint.targets.recorded import Gate, gate_of, targets_in
from fxlint.targets.users import User, Users, holdings_of, within_work
from fxlint.trace.record import PipelineBuilt, Site, Trace
from fxlint.trace.values import Module
from fxlint.tracer.machine import Tracer
from fxlint.tracer.real import tracer_named
from fxlint.tracer.real.fx import FX, TORCHREC_FX
from fxlint.tracer.real.stages import STAGES
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries.interpreter import Summaries
from fxlint.tracers import Traits


class Model(NamedTuple):
    """A target with its trace."""

    target: Target
    trace: Trace
    stand_in: StandIn | None = None


class Models:
    """Without `summaries`, none stands for a call, so that each trace shows all of its model.

    Unless it is `gated`, every class is checked, as in a library.
    """

    def __init__(self, project: Project, *, summaries: bool = True, gated: bool = True) -> None:
        self.project = project
        self.store = project.store
        self.symbols = Symbols(project)
        self.summaries = Summaries(self.symbols, self, enabled=summaries)
        self.makers = Makers(self.symbols)
        self.declared = Declared(self.summaries)
        recorded = partial(targets_in, project.files, project.options)
        self._builders = Builders(self.summaries, self.makers, recorded)
        self.discovery = Discovery(self.symbols, self._builders, self.makers, recorded)
        self.guesses = Guesses(self.summaries, self.declared.covers)
        self._users = Users(self.symbols, self._pipelined, self.instance)
        self.chosen = None if project.options.tracer == AUTO else tracer_named(project.options.tracer)
        self._is_gated = gated and self.chosen is None

    def gate(self, asker: Scope) -> Gate:
        project, path = self.project, asker.file.path
        is_unnamed = path.name in UNNAMED and not project.files.is_saved(path)  # So no target could lead to it.
        if is_unnamed or not (self._is_gated or self.declared.targets):
            return Gate()
        top = project.repository(path.parent)
        is_unlisted = self.makers.is_entry(asker) and path not in survey.entries(project.files, top)
        found = gate_of(project.files, project.options, top, (path,) * is_unlisted)
        return found if self._is_gated else Gate(repeated=found.repeated)

    def models(self, scope: Scope, *, only_targets: bool = False) -> Iterator[Model]:
        """The targets that a file owns, with their traces. `only_targets` leaves out the guesses."""
        if self.declared.targets:
            yield from starmap(Model, self.declared.traces(scope, self.gate(scope).repeated))
        classes = [] if only_targets else self.symbols.module_classes(scope)
        if self.chosen and self.chosen.traits.exports:
            yield from self._exported(scope, classes, self.chosen)
            return
        with_pipeline = self.chosen is None or self.chosen.traits.plans_lookups
        with_fx = self.chosen is None or not with_pipeline
        may_assemble = with_pipeline and not only_targets and self._builders.looked_for(scope, Made.PIPELINE)
        is_near_torchrec = may_assemble and self._is_near_torchrec(scope)
        gate = self.gate(scope) if classes or is_near_torchrec else Gate()
        is_test = is_test_file(scope.file.path, scope.root)
        guesses_lookups = gate.is_library or (bool(may_assemble) if is_test else gate.guesses_lookups)

        found: list[Model] = []
        if with_pipeline and guesses_lookups:
            found += [_guess(trace) for cls in classes for trace in self._under_the_pipeline(cls)]
        wanted = self._handed_over(scope)
        if may_assemble and (guesses_lookups or is_test) and (found or is_near_torchrec):
            wanted |= Made.PIPELINE | Made.MODULE
        found += starmap(Model, self._builders.traces(scope, wanted))
        yield from found

        marked = [cls for cls in classes if _marks_its_cuts(cls)] if self.chosen is None else []
        staged = [self.guesses.exported(cls, STAGES) for cls in marked]
        yield from map(_guess, staged)
        if not is_test:
            yield from (each for cls in classes for each in self._standing_in(cls, gate))

        is_pipelined = any(each.trace.traits.plans_lookups for each in found) or scope.imports_package("torchrec")
        if gate.is_library and with_fx and not (with_pipeline and is_pipelined):
            held = holdings_of(staged).held
            yield from (_guess(trace) for cls in classes if cls not in held for trace in self._under_fx(cls))

    def own_calls(self, scope: Scope) -> list[Target]:
        """The discovered targets that a file owns."""
        found = self.discovery.targets(scope) if self.makers.is_entry(scope) else []
        own = (each for each in found if each.file == scope.file.path)
        return [each for each in own if self.chosen is None or each.tracer == self.chosen.name]

    def guessed_for(self, model: Model, asker: Scope) -> tuple[str, ...]:
        """The calls for whose models one stands in."""
        is_for_a_pipeline = model.target.provenance is Provenance.GUESSED and is_pipeline(model.target)
        if not (model.stand_in or (is_for_a_pipeline and not self.gate(asker).is_library)):
            return ()
        calls = open_calls(self.discovery.targets(asker), self.declared.targets)
        wanted = (each for each in calls if is_pipeline(each) == is_for_a_pipeline)
        return tuple(sorted({each.call for each in wanted if is_for_a_pipeline or model.stand_in in each.stand_ins}))

    @answer
    def has_spare_lookups(self, asker: Scope) -> bool:
        """Whether the project has a model with a lookup that could stand in for a pipeline's."""
        for scope in dict.fromkeys([asker, *self._own_scopes(asker, near_torchrec=True)]):
            for cls in filter(self.guesses.may_hold_lookup, self.symbols.module_classes(scope)):
                if not self.discovery.settles(cls, TORCHREC.traits, asker) and self.guesses.pipelined(cls):
                    return True
        return False

    def _standing_in(self, cls: Class, gate: Gate) -> Iterator[Model]:
        lineage = list(map(records.definition, cls.mro))
        for stand_in, guess in gate.guessed:
            if stand_in.definition not in (lineage if stand_in.with_subclasses else lineage[:1]):
                continue
            tracer = records.tracer_for(guess, guess.tracer or "")
            if stand_in.role == AS_A_PART or (stand_in.with_subclasses and self.guesses.is_a_part(cls)):
                if cls.has_forward and tracer.traits.exports and not tracer.traits.cuts_stages:
                    yield _guess(self.guesses.exported(cls, tracer, guess))._replace(stand_in=stand_in)
                elif cls.has_forward and not (tracer.traits.exports or self.symbols.is_declared_leaf(cls)):
                    yield _guess(self.guesses.as_a_part(cls, tracer))._replace(stand_in=stand_in)
            elif found := self.declared.standing_in(guess, stand_in.reference, cls):
                yield Model(*found, stand_in)

    def is_settled(self, trace: Trace, asker: Scope) -> bool:
        """Whether a class was traced on a guess, and the project's own targets show how it really is."""
        cls = _guessed_class(trace)
        return cls is not None and self.discovery.settles(cls, trace.traits, asker)

    def is_left_alone(self, trace: Trace) -> bool:
        """Whether the project uses a class only where the train pipeline does not trace it, so that fx is moot."""
        cls = _guessed_class(trace)
        return cls is not None and self._may_be_left_alone(cls, trace) and self._users.only_hold(cls)

    def doubtful_parts(self, model: Trace, asker: Scope) -> Iterator[Trace]:
        """For a guess under fx, the own traces of those of its parts that may be settled or left alone."""
        if model.target or not model.traits.runs_graph:
            return
        for cls in sorted(holdings_of([model]).entered - {model.root.cls}, key=records.definition):
            is_part = type(cls) is Class and cls.is_module and cls.has_forward and not cls.scope.installed
            if is_part and (self._may_be_left_alone(cls, model) or self.discovery.settles(cls, model.traits, asker)):
                yield self.summaries.own_trace(cls, FX)

    def loose_calls(self, asker: Scope, target: Target | None = None) -> Sequence[Target]:
        calls = list(filter(is_pipeline, self.discovery.near_pipelines(asker)))
        if target is None or target.provenance is not Provenance.DECLARED:
            return open_calls(calls, self.declared.targets)
        return [each for each in calls if settling(each, [target])] or [e for e in calls if e.unresolved] or calls

    def loose_pipelines(self, asker: Scope, target: Target | None = None) -> Sequence[PipelineBuilt]:
        return self.discovery.pipelines(self.loose_calls(asker, target))

    def exported(self, asker: Scope) -> Iterator[Trace]:
        project = self.project
        declared = list(filter(is_export, self.declared.targets))
        owners = survey.declaring(project.files, project.repository(asker.file.path.parent), declared)
        for owner, home in self.gate(asker).exporting:
            if graph_around(project, asker).is_or_imports(str(home), str(asker.file.path)):
                owners.add(owner)
        for scope in filter(None, map(project.module_in, sorted(owners))):
            yield from (each.trace for each in self.models(scope, only_targets=True) if each.trace.capture)

    def tracers_of(self, site: Site) -> frozenset[Traits]:
        """A declared or unresolved target is taken to get anywhere."""
        owners = (each.frame.owner for each in site.chain())
        classes = {records.definition(each.cls) for each in owners if isinstance(each, Module) and each.cls}
        discovered = self.discovery.targets((site.in_project() or site).frame.scope)
        holding = (each for each in discovered if not classes.isdisjoint(each.settles))
        found = (*holding, *open_calls(discovered, self.declared.targets), *self.declared.targets)
        return frozenset(tracer_named(each.tracer or FX.name).traits for each in found)

    def all_pipelined(self, asker: Scope) -> Iterator[Trace]:
        return within_work(self._all_pipelined(asker), "the project's pipelined models")

    def instance(self, cls: Class) -> Trace:
        found = self.guesses.instance(cls)
        if found.limits:
            raise Exhausted(found.limits[0])
        return found

    def users(self, cls: Class) -> Sequence[Trace]:
        return self._users.traces(cls)

    def _may_be_left_alone(self, cls: Class, trace: Trace) -> bool:
        is_a_guess_under_fx = self.chosen is None and trace.traits.runs_graph
        return is_a_guess_under_fx and self._imports_torchrec(cls.scope)

    @answer
    def _imports_torchrec(self, asker: Scope) -> bool:
        return project_imports(self.project, asker, "torchrec")

    def _all_pipelined(self, asker: Scope) -> Iterator[Trace]:
        for scope in self._own_scopes(asker):
            classes = self.symbols.module_classes(scope)
            found = [each for cls in classes for each in self.declared.pipelined(cls) or self._under_the_pipeline(cls)]
            yield from found
            if found or self._handed_over(scope) or self._is_near_torchrec(scope):
                yield from self._pipelined(scope)

    def _own_scopes(self, asker: Scope, *, near_torchrec: bool = False) -> Iterator[Scope]:
        """The project's modules but for its tests. A model with a lookup has a part that names TorchRec."""
        project, top = self.project, self.project.repository(asker.file.path.parent)
        paths = sorted(project.files.files_with(top, "torchrec")) if near_torchrec else project.files.project_files(top)
        own = (path for path in paths if not is_test_file(path, project.root_of(path)))
        return filter(None, map(project.module_in, own))

    def _pipelined(self, user: User) -> list[Trace]:
        if isinstance(user, Class):
            return self.declared.pipelined(user) or self.guesses.pipelined(user)
        # This is what the file's own check asks for, so its builders run once.
        built = self._builders.traces(user, self._handed_over(user) | Made.PIPELINE | Made.MODULE)
        return [trace for _, trace in built if trace.traits.plans_lookups]

    def _handed_over(self, scope: Scope) -> Made:
        """The kinds of target to look for in a file."""
        if not self.makers.is_entry(scope):
            return Made(0)
        if self.chosen is None:
            return Made.TARGET
        return Made.PIPELINE if self.chosen.traits.plans_lookups else Made.TRACE

    def _under_the_pipeline(self, cls: Class) -> list[Trace]:
        return [*self.guesses.pipelined(cls), *self.guesses.in_any_wrapper(cls, TORCHREC)]

    def _under_fx(self, cls: Class) -> Iterator[Trace]:
        if self.symbols.is_declared_leaf(cls) or self.guesses.is_data_helper(cls, by_its_package=not self.chosen):
            return
        if cls.has_forward:
            yield self.summaries.own_trace(cls, FX)
        yield from self.guesses.in_any_wrapper(cls, TORCHREC_FX)

    def _exported(self, scope: Scope, classes: list[Class], tracer: Tracer) -> Iterator[Model]:
        if self.makers.is_entry(scope):
            found = starmap(Model, self._builders.traces(scope, Made.CAPTURE))
            yield from (each for each in found if each.target.tracer in (None, tracer.name))
        for cls in classes:
            if cls.has_forward and not self.guesses.is_data_helper(cls, by_its_package=False):
                yield _guess(self.guesses.exported(cls, tracer))

    def _is_near_torchrec(self, scope: Scope) -> bool:
        """Whether a file imports TorchRec, or is a script that imports a module of the project which does."""
        if scope.imports_package("torchrec"):
            return True
        is_script = not self.symbols.module_classes(scope)
        return is_script and imports_importer_of(self.project, scope, "torchrec", libraries.NEVER_READ)


@answer
def models_of(files: Files, options: AnalysisOptions, summaries: bool, gated: bool) -> Models:
    return Models(_project_of(files, options), summaries=summaries, gated=gated)


@answer
def _project_of(files: Files, options: AnalysisOptions) -> Project:
    return Project(options, files)


def _guess(trace: Trace) -> Model:
    assert trace.root.cls
    return Model(records.guessed(trace.root.cls, tracer_named(trace.traits.name), trace.varied), trace)


def _guessed_class(trace: Trace) -> Class | None:
    return None if trace.target else trace.varied or trace.root.cls


def _marks_its_cuts(cls: Class) -> bool:
    return cls.scope.file.holds_word("pipe_split") and uses_of(cls.node).calls_name("pipe_split") and cls.has_forward
