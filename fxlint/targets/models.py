"""Decides what to trace for a file: its declared or discovered targets, and guesses for its other classes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fxlint.budget import Exhausted
from fxlint.index.search import imports_importer_of, project_imports
from fxlint.index.uses import uses_of
from fxlint.knowledge import libraries
from fxlint.options import AUTO, Target
from fxlint.program.classes import Class
from fxlint.program.symbols import Symbols
from fxlint.source.discovery import is_test_file
from fxlint.source.project import Project
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import records
from fxlint.targets.builders import Builders
from fxlint.targets.declared import Declared
from fxlint.targets.discovery import Discovery
from fxlint.targets.guesses import Guesses
from fxlint.targets.makers import Made, Makers
from fxlint.targets.users import User, Users, holdings_of, within_work
from fxlint.trace.record import PipelineBuilt, Trace
from fxlint.tracer.machine import Tracer
from fxlint.tracer.real import tracer_named
from fxlint.tracer.real.fx import FX, TORCHREC_FX
from fxlint.tracer.real.stages import STAGES
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries.interpreter import Summaries


class Model(NamedTuple):
    """A target with its trace."""

    target: Target
    trace: Trace


class Models:
    """Without `summaries`, none stands for a call, so that each trace shows all of its model."""

    def __init__(self, project: Project, *, summaries: bool = True) -> None:
        self.project = project
        self.store = project.store
        self.symbols = Symbols(project)
        self.summaries = Summaries(self.symbols, self, enabled=summaries)
        self._makers = Makers(self.symbols)
        self._builders = Builders(self.summaries, self._makers)
        self.declared = Declared(self.summaries)
        self.discovery = Discovery(project, self._builders, self._makers)
        self.guesses = Guesses(self.summaries)
        self._users = Users(self.symbols, self._pipelined, self.instance)
        self._chosen = None if project.options.tracer == AUTO else tracer_named(project.options.tracer)

    def models(self, scope: Scope, *, only_targets: bool = False) -> Iterator[Model]:
        """The targets that a file owns, with their traces. `only_targets` leaves out the guesses."""
        if self.project.options.targets:
            yield from map(Model._make, self.declared.traces(scope))
            return
        classes = [] if only_targets else self.symbols.module_classes(scope)
        if self._chosen and self._chosen.traits.exports:
            yield from self._exported(scope, classes, self._chosen)
            return
        with_pipeline = self._chosen is None or self._chosen.traits.plans_lookups
        with_fx = self._chosen is None or not with_pipeline

        found: list[Model] = []
        if with_pipeline:
            found += [_guess(trace) for cls in classes for trace in self._under_the_pipeline(cls)]
        wanted = self._handed_over(scope)
        may_assemble = with_pipeline and not only_targets and self._builders.looked_for(scope, Made.PIPELINE)
        if may_assemble and (found or self._is_near_torchrec(scope)):
            wanted |= Made.PIPELINE | Made.MODULE
        found += map(Model._make, self._builders.traces(scope, wanted))
        yield from found

        marked = [cls for cls in classes if _marks_its_cuts(cls)] if self._chosen is None else []
        staged = [self.guesses.exported(cls, STAGES) for cls in marked]
        yield from map(_guess, staged)

        is_pipelined = any(each.trace.traits.plans_lookups for each in found) or scope.imports_package("torchrec")
        if with_fx and not (with_pipeline and is_pipelined):
            held = holdings_of(staged).held
            yield from (_guess(trace) for cls in classes if cls not in held for trace in self._under_fx(cls))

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
        for cls in sorted(holdings_of([model]).entered - {model.root.cls}, key=_key):
            is_part = type(cls) is Class and cls.is_module and cls.has_forward and not cls.scope.installed
            if is_part and (self._may_be_left_alone(cls, model) or self.discovery.settles(cls, model.traits, asker)):
                yield self.summaries.own_trace(cls, FX)

    def classes_defined(self, scope: Scope) -> list[str]:
        """The models of a file, where declared targets may leave some out."""
        if not self.project.options.targets or is_test_file(scope.file.path, scope.root):
            return []
        classes = self.symbols.module_classes(scope)
        return [_key(cls) for cls in classes if not self.guesses.is_data_helper(cls, by_its_package=False)]

    def classes_reached(self, trace: Trace) -> list[str]:
        if not self.project.options.targets:
            return []
        holdings = holdings_of([trace])
        return [_key(cls) for cls in holdings.held.union(*(each.mro for each in holdings.entered))]

    def unresolved_stages(self, scope: Scope) -> list[tuple[str, str]]:
        """The calls of `pipeline` in a file whose models are not known, each with the reason."""
        if self.project.options.targets or (self._chosen and not self._chosen.traits.cuts_stages):
            return []
        return [(each.call, each.unresolved) for each in self.discovery.unresolved_stages(scope)]

    def loose_pipelines(self, asker: Scope) -> Sequence[PipelineBuilt]:
        return self.discovery.loose_pipelines(asker)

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
        is_a_guess_under_fx = self._chosen is None and trace.traits.runs_graph
        return is_a_guess_under_fx and self._imports_torchrec(cls.scope)

    @answer
    def _imports_torchrec(self, asker: Scope) -> bool:
        return project_imports(self.project, asker, "torchrec")

    def _all_pipelined(self, asker: Scope) -> Iterator[Trace]:
        project = self.project
        paths = project.files.project_files(project.repository(asker.file.path.parent))
        own = (path for path in paths if not is_test_file(path, project.root_of(path)))
        for scope in filter(None, map(project.module_in, own)):
            classes = self.symbols.module_classes(scope)
            found = [each for cls in classes for each in self.declared.pipelined(cls) or self._under_the_pipeline(cls)]
            yield from found
            if found or self._handed_over(scope) or self._is_near_torchrec(scope):
                yield from self._pipelined(scope)

    def _pipelined(self, user: User) -> list[Trace]:
        if isinstance(user, Class):
            return self.declared.pipelined(user) or self.guesses.pipelined(user)
        # This is what the file's own check asks for, so its builders run once.
        built = self._builders.traces(user, self._handed_over(user) | Made.PIPELINE | Made.MODULE)
        return [trace for _, trace in built if trace.traits.plans_lookups]

    def _handed_over(self, scope: Scope) -> Made:
        """The kinds of target to look for in a file."""
        if self.project.options.targets or not self._makers.is_entry(scope):
            return Made(0)
        if self._chosen is None:
            return Made.TARGET
        return Made.PIPELINE if self._chosen.traits.plans_lookups else Made.TRACE

    def _under_the_pipeline(self, cls: Class) -> list[Trace]:
        return [*self.guesses.pipelined(cls), *self.guesses.in_any_wrapper(cls, TORCHREC)]

    def _under_fx(self, cls: Class) -> Iterator[Trace]:
        if self.symbols.is_declared_leaf(cls) or self.guesses.is_data_helper(cls, by_its_package=not self._chosen):
            return
        if cls.has_forward:
            yield self.summaries.own_trace(cls, FX)
        yield from self.guesses.in_any_wrapper(cls, TORCHREC_FX)

    def _exported(self, scope: Scope, classes: list[Class], tracer: Tracer) -> Iterator[Model]:
        if tracer.traits.cuts_stages and self._makers.is_entry(scope):
            yield from map(Model._make, self._builders.traces(scope, Made.STAGES))
        for cls in classes:
            if cls.has_forward and not self.guesses.is_data_helper(cls, by_its_package=False):
                yield _guess(self.guesses.exported(cls, tracer))

    def _is_near_torchrec(self, scope: Scope) -> bool:
        """Whether a file imports TorchRec, or is a script that imports a module of the project which does."""
        if scope.imports_package("torchrec"):
            return True
        is_script = not self.symbols.module_classes(scope)
        return is_script and imports_importer_of(self.project, scope, "torchrec", libraries.NEVER_READ)


def _guess(trace: Trace) -> Model:
    assert trace.root.cls
    return Model(records.guessed(trace.root.cls, tracer_named(trace.traits.name), trace.varied), trace)


def _guessed_class(trace: Trace) -> Class | None:
    return None if trace.target else trace.varied or trace.root.cls


def _marks_its_cuts(cls: Class) -> bool:
    return cls.scope.file.holds_word("pipe_split") and uses_of(cls.node).calls_name("pipe_split") and cls.has_forward


def _key(cls: Class) -> str:
    return f"{cls.scope.file.path}:{cls.name}"
