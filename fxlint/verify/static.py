"""Asks the static checker about a model that has been run."""

import os
import threading
from pathlib import Path

from fxlint.checker import Checker, FileResult
from fxlint.config import Settings
from fxlint.findings import Finding, merge_findings
from fxlint.registry import load_rules
from fxlint.source.file import SourceError
from fxlint.verify.protocol import Outcome, Project
from fxlint.verify.results import StaticVerdict
from fxlint.verify.workers import Overlay


class StaticView:
    """The static verdicts on one version of the code."""

    def __init__(self, settings: Settings, project: Project, overlay: Overlay) -> None:
        files = {Path(file): content for file, content in overlay.items()}
        self._checker = Checker(settings.analysis, load_rules(settings.rule_packs), files)
        self._project = project
        self._results: dict[str, FileResult] = {}
        self._lock = threading.Lock()

    def verdict(self, run: Outcome) -> StaticVerdict | None:
        """None for a model whose class is not the project's."""
        if not run.classes or not self._project.owns(run.classes[0][0]):
            return None
        file, name = run.classes[0]
        result = self._result(file)
        findings = merge_findings(finding for finding in result.findings if _concerns(finding, run))
        lookups = {lookup.name: lookup.verdict for lookup in result.lookups if lookup.model == name}
        return StaticVerdict(tuple(findings), lookups)

    def _result(self, file: str) -> FileResult:
        with self._lock:
            if file not in self._results:
                try:
                    self._results[file] = self._checker.check(Path(file))
                except SourceError:
                    self._results[file] = FileResult()
            return self._results[file]


def _concerns(finding: Finding, run: Outcome) -> bool:
    if not finding.scope:  # code at the top of a file, such as a call of `torch.fx.wrap`, bears on every model
        return True
    span, file = finding.span, os.path.realpath(finding.span.path)
    is_executed = not run.executed.get(file, set()).isdisjoint(range(span.start.row, span.end.row + 1))
    return is_executed or any(
        file == owner and f"{finding.scope}.".startswith(f"{name}.") for owner, name in run.classes
    )
