"""Traces the models of one file, puts the rules' questions to each trace, and then has the fixes planned."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fxlint.budget import Exhausted
from fxlint.findings import Finding, LookupVerdict, Verdict
from fxlint.options import AnalysisOptions
from fxlint.planning import Candidate, planned
from fxlint.rule import Rule, Unplanned
from fxlint.source.dependencies import Dependencies
from fxlint.source.file import SourceFile
from fxlint.source.limits import on_deep_stack
from fxlint.source.project import Project
from fxlint.source.search import WordSearch

if TYPE_CHECKING:
    from fxlint.targets.models import Models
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


class _Answers(NamedTuple):
    """All that outlives the trace of a model."""

    candidates: list[tuple[Candidate, Finding]]
    """Each with its finding as this model reaches it."""
    lookups: list[LookupVerdict]
    crashes: list[tuple[str, str]]
    limits: list[str]
    parts: list[Part]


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
    ) -> None:
        self._project = Project(options, overlay or {}, search or WordSearch(overlay or {}))
        self._rules = [rule() for rule in rules]

    @property
    def steps(self) -> int:
        """The statements that have been run so far, for checking and for planning."""
        return self._models.summaries.steps

    def source(self, path: Path) -> SourceFile:
        """The parsed file at an absolute path. Raises SourceError."""
        return self._project.source(path)

    def traces(self, path: Path) -> list[Trace]:
        """The models that a file defines or builds, each traced whole. Raises SourceError."""
        scope = self._project.scope(path)
        return on_deep_stack(lambda: [part.trace for part in self._whole_models.traces(scope) if part.trace])

    def check(self, path: Path) -> FileResult:
        """Check the file at an absolute path. Raises SourceError for that file, never for one it imports."""
        return on_deep_stack(lambda: self._check(path))

    def let_go(self, share: float) -> bool:
        """Keep only a share of the modules that files have had in common. Returns whether any is left."""
        if share < 1:
            self._models.summaries.drop_idle()
        return self._project.retention.let_go(share)

    def _check(self, path: Path) -> FileResult:
        scope, result = self._project.scope(path), FileResult()
        candidates: list[tuple[Candidate, Finding]] = []
        waiting: list[tuple[Part, _Answers]] = []
        try:
            for part, answers, is_own in self._answered(self._models.traces(scope)):
                waiting += _still_needed([(part, answers)])
                result.crashes += answers.crashes
                result.exhausted += [(part.name, limit) for limit in answers.limits]
                result.lookups += answers.lookups if is_own else ()
                if answers.candidates and not (
                    part.tracer == "fx" and part.cls and self._models.is_left_alone(part.cls)
                ):
                    candidates += [
                        each for each in answers.candidates if not self._project.is_installed(each[1].span.path)
                    ]
        except Exception:
            result.crashes.append(("", traceback.format_exc()))
        result.lookups = _worst(result.lookups, path, self._project)
        result.findings = planned(candidates, result.crashes)
        _still_needed(waiting)
        self._models.forget_plans()
        self._project.retention.note_checked(scope)
        result.dependencies = scope.dependencies
        return result

    def _answered(self, models: Iterator[Part]) -> Iterator[tuple[Part, _Answers, bool]]:
        """The answers for each model and for its parts, and whether it is one of the models."""
        from fxlint.queries.optional_inputs import none_tests

        seen: set[Part] = set()
        for model in models:
            pending = [model]
            for part in pending:
                if part not in seen:
                    seen.add(part)
                    answers = part.answer(self._examine)
                    if part.tracer == "fx":
                        part.answer(none_tests)
                    pending += answers.parts
                    yield part, answers, part is model

    def _examine(self, trace: Trace) -> _Answers:
        linked = trace.linked()
        limits = [limit for each in linked for limit in each.limits]
        answers = _Answers([], [], [], limits, list(dict.fromkeys(part for each in linked for part in each.parts)))
        try:
            for found, reach in trace.gathered(self._ask_rules).items():
                if isinstance(found, _Failure):
                    answers.crashes.append(found)
                elif isinstance(found, str):
                    limits.append(found)
                elif trace.derived(found.rule.applies_to):
                    finding = found.rule.reached(found.finding, reach.call) if reach.call else found.finding
                    answers.candidates.append((found, finding))
            answers.lookups.extend(_verdicts(trace))
        except Exhausted as limit:
            limits.append(str(limit))
        return answers

    def _ask_rules(self, trace: Trace) -> Iterator[tuple[Candidate | _Failure | str, Condition]]:
        for rule in self._rules:
            try:
                for finding in rule.check(trace) if trace.tracer in rule.tracers else ():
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

        return Models(self._project)

    @cached_property
    def _whole_models(self) -> Models:
        from fxlint.targets.models import Models

        return Models(self._project, whole=True)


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


def _worst(lookups: list[LookupVerdict], path: Path, project: Project) -> list[LookupVerdict]:
    """The worst verdict on each lookup. What a model's own builder shows settles what its class leaves unknown."""
    order = [Verdict.UNKNOWN, Verdict.PIPELINED, Verdict.NOT_PIPELINED, Verdict.WRONG_RESULT, Verdict.CRASH]
    found = [lookup._replace(path=path) if project.is_installed(lookup.path) else lookup for lookup in lookups]
    found.sort(key=lambda lookup: order.index(lookup.verdict))
    return sorted({lookup[:3]: lookup for lookup in found}.values(), key=lambda lookup: lookup[:3])
