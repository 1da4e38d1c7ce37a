"""Traces the models of one file and puts the rules' questions to each trace."""

from __future__ import annotations

import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fxlint.findings import Finding, LookupVerdict, Span, Verdict
from fxlint.options import AnalysisOptions
from fxlint.rule import Rule
from fxlint.source.dependencies import Dependencies
from fxlint.source.file import SourceFile
from fxlint.source.project import Project
from fxlint.source.search import WordSearch

if TYPE_CHECKING:
    from fxlint.targets.models import Models
    from fxlint.trace.record import Trace


@dataclass
class FileResult:
    findings: list[Finding] = field(default_factory=list)
    """Every defect that the file's classes reach, in this file or another."""
    lookups: list[LookupVerdict] = field(default_factory=list)
    crashes: list[tuple[str, str]] = field(default_factory=list)
    """For each internal error, the code of the rule (empty for the tracer itself) and the traceback."""
    exhausted: list[str] = field(default_factory=list)
    """The models whose analysis was stopped at the limit of effort."""
    dependencies: Dependencies = field(default_factory=Dependencies)


class Checker:
    """Keeps what it has parsed, so use one for many files. `overlay` stands in for the bytes on disk."""

    def __init__(
        self,
        options: AnalysisOptions,
        rules: Sequence[type[Rule]],
        overlay: Mapping[Path, bytes] | None = None,
        search: WordSearch | None = None,
    ) -> None:
        self._project = Project(options, overlay or {}, search or WordSearch(overlay or {}))
        self._rules = [rule() for rule in rules]

    def source(self, path: Path) -> SourceFile:
        """The parsed file at an absolute path. Raises SourceError."""
        return self._project.source(path)

    def traces(self, path: Path) -> list[Trace]:
        """The traces of the models that a file defines or builds. Raises SourceError."""
        return self._models.traces(self._project.scope(path))

    def check(self, path: Path) -> FileResult:
        """Check the file at an absolute path. Raises SourceError for that file, never for one it imports."""
        scope = self._project.scope(path)
        result = FileResult()
        try:
            traces = self.traces(path)
            result.lookups = lookup_verdicts(traces, path)
        except Exception:
            traces = []
            result.crashes.append(("", traceback.format_exc()))
        result.exhausted = [trace.name for trace in traces if trace.exhausted]
        for trace in _with_parts(traces):
            answers = trace.derived(self._ask_rules)
            result.findings += answers.findings
            result.crashes += answers.crashes
        result.findings = merge_findings(f for f in result.findings if not self._project.is_installed(f.span.path))
        result.dependencies = self._project.dependencies(scope)
        return result

    def _ask_rules(self, trace: Trace) -> FileResult:
        result = FileResult()
        for rule in self._rules:
            try:
                result.findings += rule.check(trace) if trace.tracer in rule.tracers else ()
            except Exception:
                result.crashes.append((rule.code, traceback.format_exc()))
        if result.findings and self._models.is_left_alone(trace):
            result.findings = []
        return result

    @cached_property
    def _models(self) -> Models:
        from fxlint.targets.models import Models

        return Models(self._project)


def _with_parts(traces: Sequence[Trace]) -> list[Trace]:
    found, seen = list(traces), set(traces)
    for trace in found:
        found += [part for part in trace.parts if part not in seen]
        seen.update(trace.parts)
    return found


def lookup_verdicts(traces: Sequence[Trace], path: Path) -> list[LookupVerdict]:
    """The worst verdict on each lookup. What a model's own builder shows settles what its class leaves unknown."""
    order = [Verdict.UNKNOWN, Verdict.PIPELINED, Verdict.NOT_PIPELINED, Verdict.WRONG_RESULT, Verdict.CRASH]
    found = sorted(_verdicts(traces, path), key=lambda lookup: order.index(lookup.verdict))
    return sorted({lookup[:3]: lookup for lookup in found}.values(), key=lambda lookup: lookup[:3])


def _verdicts(traces: Sequence[Trace], path: Path) -> Iterator[LookupVerdict]:
    for trace in traces:
        if trace.tracer == "torchrec" and trace.root.cls:
            from fxlint.queries.pipeline.verdicts import Pipeline

            pipeline, scope = trace.derived(Pipeline), trace.root.cls.scope
            for lookup in pipeline.lookups():
                home = path if scope.installed else scope.file.path
                yield LookupVerdict(home, trace.name, lookup.path, *pipeline.verdict(lookup))


def merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Each defect once, in order of place, with the most cautious of the fixes that were offered for it."""
    merged: dict[tuple[Span, str], Finding] = {}
    for finding in sorted(findings, key=lambda f: (f.span, f.code, len(f.message), f.message)):
        first = merged.setdefault((finding.span, finding.code), finding)
        if _caution(finding) > _caution(first):
            merged[finding.span, finding.code] = replace(first, fix=finding.fix, declined=finding.declined)
    return list(merged.values())


def _caution(finding: Finding) -> int:
    return 2 if finding.fix is None else int(not finding.fix.is_safe)
