"""Traces the models of one file, puts the rules' questions to each trace, and then has the fixes planned."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fxlint.budget import Exhausted
from fxlint.coverage import Coverage, Survey
from fxlint.errors import UsageError
from fxlint.findings import Finding, LookupVerdict, Verdict
from fxlint.options import AnalysisOptions
from fxlint.planning import Candidate, planned
from fxlint.rule import Rule, Unplanned
from fxlint.source.dependencies import Dependencies
from fxlint.source.discovery import repository_of
from fxlint.source.file import SourceFile
from fxlint.source.files import Files
from fxlint.source.limits import on_deep_stack
from fxlint.source.project import Project
from fxlint.source.search import WordSearch

if TYPE_CHECKING:
    from fxlint.source.scope import Scope
    from fxlint.targets.models import Models
    from fxlint.targets.proposals import Proposal
    from fxlint.targets.uses import Use
    from fxlint.trace.conditions import Condition
    from fxlint.trace.record import Part, Trace

_ALWAYS = 1


@dataclass
class FileResult:
    findings: list[Finding] = field(default_factory=list)
    """Every defect that the file's classes reach, in this file or another."""
    lookups: list[LookupVerdict] = field(default_factory=list)
    crashes: list[tuple[str, str]] = field(default_factory=list)
    """For each internal error, the code of the rule (empty for the tracer itself) and the traceback."""
    exhausted: list[tuple[str, str]] = field(default_factory=list)
    """Each model whose analysis was cut short, with the limit that it reached."""
    dependencies: Dependencies = field(default_factory=Dependencies)
    coverage: Coverage = field(default_factory=Coverage)


class _Answers(NamedTuple):
    """All that outlives the trace of a model."""

    candidates: list[tuple[Candidate, Finding]]
    """Each with its finding as this model reaches it."""
    lookups: list[LookupVerdict]
    crashes: list[tuple[str, str]]
    limits: list[str]
    parts: list[Part]
    unresolved: list[tuple[str, str]]
    uncut: list[tuple[str, str]]


class _Failure(NamedTuple):
    code: str
    traceback: str


class Checker:
    """Keeps what it has parsed and summarised, so use one for many files. `overlay` stands in for the bytes on disk."""

    def __init__(
        self,
        options: AnalysisOptions,
        rules: Sequence[type[Rule]],
        overlay: Mapping[Path, bytes] | None = None,
        search: WordSearch | None = None,
        survey: Survey | None = None,
        in_haste: bool = False,
        with_edits: bool = True,
    ) -> None:
        self._overlay = overlay or {}
        self._search = search or WordSearch(self._overlay)
        self._project = Project(options, Files(self._overlay))
        self._survey = survey
        self._in_haste = in_haste
        self._rules = [rule() for rule in rules]

    @property
    def steps(self) -> int:
        """The statements that have been run so far, for checking and for planning."""
        return self._models.summaries.steps

    def source(self, path: Path) -> SourceFile:
        """The parsed file at an absolute path. Raises SourceError."""
        return self._project.files.source(path)

    def traces(self, path: Path, *, only_targets: bool = False) -> list[Trace]:
        """The models that a file defines or builds, each traced whole. Raises SourceError."""
        scope = self._scope(path)

        def whole() -> list[Trace]:
            models = self._whole_models
            parts = models.traces(scope, only_targets=only_targets)
            return [part.trace for part in parts if part.trace and not models.is_settled(part, scope)]

        return on_deep_stack(whole)

    def uses(self, path: Path, name: str) -> list[Use]:
        """The targets that trace a class of a file. Raises SourceError."""
        from fxlint.targets.uses import uses_of

        def find() -> list[Use]:
            classes = [cls for cls in self._models.symbols.classes_in(scope) if cls.name == name.rpartition(".")[2]]
            return [use for cls in classes for use in uses_of(cls, self._models.discovery, self._models.declared)]

        scope = self._scope(path)
        return on_deep_stack(find)

    def compilers(self, path: Path, name: str) -> set[str]:
        """Those that the project may hand a class of a file to, by their names in the configuration."""
        from fxlint.program.usage.compilers import Compiler, compiled_by

        def find() -> set[str]:
            symbols = self._models.symbols
            classes = (cls for cls in symbols.classes_in(scope) if cls.name == name.rpartition(".")[2])
            forwards = list(filter(None, (cls.method("forward") for cls in classes)))
            return {each.value for each in Compiler if any(compiled_by(symbols, each, f) for f in forwards)}

        scope = self._scope(path)
        return on_deep_stack(find)

    def proposals(self, path: Path) -> list[Proposal]:
        """What to declare for the places where the project of a file hands models to tracers."""
        from fxlint.targets.proposals import proposals

        scope = self._scope(path)
        return on_deep_stack(lambda: proposals(self._models, scope, self._survey or Survey()))

    def check(self, path: Path, *, only_targets: bool = False) -> FileResult:
        """Check the file at an absolute path. Raises SourceError for that file, never for one it imports."""
        return on_deep_stack(lambda: self._check(path, only_targets))

    def let_go(self, share: float) -> bool:
        """Keep only a share of the modules that files have had in common. Returns whether any is left."""
        if share < 1:
            self._models.summaries.drop_idle()
        return False

    def _scope(self, path: Path) -> Scope:
        scope = self._project.scope(path)
        if self._survey is None:
            from fxlint.targets.survey import Surveyor

            self._survey = Surveyor(repository_of(path), self._overlay, self._search).survey()
        return scope

    def _check(self, path: Path, only_targets: bool) -> FileResult:
        scope, result = self._scope(path), FileResult()
        candidates: dict[tuple[Candidate, str | None], Finding] = {}
        waiting: list[tuple[Part, _Answers]] = []
        seen: set[Part] = set()
        reached: set[str] = set()
        unresolved: set[tuple[str, str]] = set()
        uncut: set[tuple[str, str]] = set()
        try:
            for model in self._models.traces(scope, only_targets=only_targets):
                reached.update(self._models.classes_reached(model))
                for part, answers in self._answered(model, seen):
                    waiting += _still_needed([(part, answers)])
                    result.crashes += answers.crashes
                    unresolved.update(answers.unresolved)
                    is_telling = answers.candidates or answers.limits or answers.uncut
                    if is_telling and self._models.is_settled(part, scope):
                        continue
                    uncut.update(answers.uncut)
                    result.exhausted += [(part.name, limit) for limit in answers.limits]
                    result.lookups += answers.lookups if part is model else ()
                    is_moot = answers.candidates and self._models.is_left_alone(part)
                    for candidate, finding in () if is_moot else answers.candidates:
                        if not self._project.is_installed(finding.span.path):
                            candidates.setdefault((candidate, part.target), finding)
            defined = self._models.classes_defined(scope)
            uncut.update(self._models.unresolved_stages(scope))
            result.coverage = Coverage(
                tuple(defined), tuple(sorted(reached)), tuple(sorted(unresolved)), 0, tuple(sorted(uncut))
            )
        except UsageError:
            raise
        except Exception:
            result.crashes.append(("", traceback.format_exc()))
        result.lookups = _worst(result.lookups, path, self._project)
        result.findings = planned([(candidate, found) for (candidate, _), found in candidates.items()], result.crashes)
        _still_needed(waiting)
        self._models.forget_plans()
        result.dependencies = scope.dependencies
        return result

    def _answered(self, model: Part, seen: set[Part]) -> Iterator[tuple[Part, _Answers]]:
        """The answers for a model, and for those of its parts that no earlier one had."""
        from fxlint.queries.optional_inputs import none_tests

        pending = [model]
        for part in pending:
            if part not in seen:
                seen.add(part)
                answers = part.answer(self._examine)
                if part.tracer == "fx":
                    part.answer(none_tests)
                pending += answers.parts
                yield part, answers

    def _examine(self, trace: Trace) -> _Answers:
        from fxlint.queries.needs import Needs
        from fxlint.queries.unresolved import unresolved_calls

        linked, needs = trace.linked(), Needs(trace)
        limits = [limit for each in linked for limit in each.limits]
        parts = list(dict.fromkeys(part for each in linked for part in each.parts))
        answers = _Answers(
            [], [], [], limits, parts, [call for each in linked for call in each.derived(unresolved_calls)], []
        )
        try:
            for found, reach in trace.gathered(self._ask_rules).items():
                if isinstance(found, _Failure):
                    answers.crashes.append(found)
                elif isinstance(found, str):
                    limits.append(found)
                elif trace.derived(found.rule.applies_to):
                    needed = needs.of(found.place)
                    if _is_speculative(trace, found, needed):
                        continue
                    finding = found.rule.reached(found.finding, reach.call) if reach.call else found.finding
                    targets = (trace.target.name,) if trace.target else ()
                    answers.candidates.append((found, replace(finding, targets=targets, needs=needed)))
            answers.lookups.extend(_verdicts(trace))
            answers.uncut.extend(_unread_cuts(trace))
        except Exhausted as limit:
            limits.append(str(limit))
        return answers

    def _ask_rules(self, trace: Trace) -> Iterator[tuple[Candidate | _Failure | str, Condition]]:
        tracers = {trace.tracer, "fx"} if trace.target and trace.target.runs_graph else {trace.tracer}
        for rule in self._rules:
            try:
                for finding in () if tracers.isdisjoint(rule.tracers) else rule.check(trace):
                    when = finding.site.when if isinstance(finding, Unplanned) else _ALWAYS
                    yield Candidate(rule, finding, trace), when
            except Exhausted as limit:
                yield str(limit), _ALWAYS
                trace.conditions.renew()
            except Exception:
                yield _Failure(rule.code, traceback.format_exc()), _ALWAYS

    @cached_property
    def _models(self) -> Models:
        from fxlint.targets.models import Models

        return Models(self._project, self._survey or Survey(), in_haste=self._in_haste)

    @cached_property
    def _whole_models(self) -> Models:
        from fxlint.targets.models import Models

        return Models(self._project, self._survey or Survey(), whole=True)


def _still_needed(answered: list[tuple[Part, _Answers]]) -> list[tuple[Part, _Answers]]:
    """Lets go of the traces from which no fix is left to plan, and returns the others."""
    for part, answers in answered:
        if not any(candidate.needs(part.trace) for candidate, _ in answers.candidates):
            part.release()
    return [each for each in answered if each[0].trace]


def _verdicts(trace: Trace) -> Iterator[LookupVerdict]:
    if trace.tracer == "torchrec":
        from fxlint.queries.pipeline.verdicts import verdicts

        for name, verdict in trace.derived(verdicts):
            yield LookupVerdict(trace.scope.file.path, trace.name, name, *verdict)


def _is_speculative(trace: Trace, found: Candidate, needs: tuple[str, ...]) -> bool:
    """A library's model has hundreds of switches, of which the project's own code sets few that can be followed."""
    return bool(trace.staging and found.is_installed and set(needs) - {"self.training"})


def _unread_cuts(trace: Trace) -> Iterator[tuple[str, str]]:
    if trace.staging:
        from fxlint.queries.stages.partition import Partition

        partition = trace.derived(Partition)
        if reason := partition.unread or partition.assumed:
            yield trace.target.name if trace.target else trace.name, reason


def _worst(lookups: list[LookupVerdict], path: Path, project: Project) -> list[LookupVerdict]:
    """The worst verdict on each lookup. What a model's own builder shows settles what its class leaves unknown."""
    order = [Verdict.UNKNOWN, Verdict.PIPELINED, Verdict.NOT_PIPELINED, Verdict.WRONG_RESULT, Verdict.CRASH]
    found = [lookup._replace(path=path) if project.is_installed(lookup.path) else lookup for lookup in lookups]
    found.sort(key=lambda lookup: order.index(lookup.verdict))
    return sorted({lookup[:3]: lookup for lookup in found}.values(), key=lambda lookup: lookup[:3])
