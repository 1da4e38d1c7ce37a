"""Asks the static checker about a model that has been run."""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fxlint.checker import Checker, FileResult
from fxlint.config import Settings
from fxlint.findings import Finding, Verdict, merge_findings
from fxlint.options import Target
from fxlint.registry import load_rules
from fxlint.source.file import SourceError
from fxlint.source.files import Files
from fxlint.standing import UNKNOWN_VERDICT
from fxlint.verify.protocol import Outcome, Project
from fxlint.verify.results import StaticVerdict
from fxlint.verify.workers import Overlay

_CHECKS_OF = {"script": ["script"], "trace": ["jit-trace"], "compile": ["export", "compile"]}


class StaticView:
    """The static verdicts on one version of the code."""

    def __init__(self, settings: Settings, project: Project, overlay: Overlay) -> None:
        files = Files({Path(file): content for file, content in overlay.items()})
        rules = [rule for rule in load_rules(settings.trusted_packs()) if rule.code not in UNKNOWN_VERDICT]
        # A model that is run is wanted, whether or not the project is seen to trace it.
        self._checker = Checker(settings.analysis, rules, files, gated=False)
        self._project = project
        self._results: dict[str, list[FileResult]] = {}
        self._lock = threading.Lock()

    def verdict(self, run: Outcome) -> StaticVerdict | None:
        """None for a model whose class is not the project's."""
        if not run.classes or not self._project.owns(run.classes[0][0]):
            return None
        file, name = run.classes[0]
        results = self._results_for(file)
        findings = merge_findings(each for result in results for each in result.findings if _concerns(each, run))
        captured = frozenset(
            defect
            for result in results
            for defect, candidates in result.candidates.items()
            if any(each.traits.exports for each in candidates)
        )
        return StaticVerdict(tuple(findings), self.lookup_verdicts([file], name), captured)

    def lookup_verdicts(self, files: Iterable[str], model: str) -> dict[str, Verdict]:
        """The worst on each lookup of a class that one of the files defines or traces."""
        results = (result for file in files for result in self._results_for(file))
        verdicts = [lookup for result in results for lookup in result.lookups if lookup.model == model]
        return {lookup.name: lookup.verdict for lookup in sorted(verdicts, key=lambda each: each.verdict.severity)}

    def uses(self, run: Outcome) -> list[Target]:
        if not run.classes or not self._project.owns(run.classes[0][0]):
            return []
        with self._lock, suppress(SourceError):
            return self._checker.uses(Path(run.classes[0][0]), run.classes[0][1])
        return []

    def compilers(self, run: Outcome) -> tuple[str, ...]:
        """The checks for those that the project may hand the model, or a part of it, to."""
        found: set[str] = set()
        for file, name in (each for each in run.classes if self._project.owns(each[0])):
            with self._lock, suppress(SourceError):
                found |= self._checker.compilers(Path(file), name)
        return tuple(check for compiler, checks in _CHECKS_OF.items() if compiler in found for check in checks)

    def _results_for(self, file: str) -> list[FileResult]:
        with self._lock:
            if file not in self._results:
                self._results[file] = []
                for path in (Path(file), *self._checker.owners_reaching([Path(file)])):
                    with suppress(SourceError):
                        self._results[file].append(self._checker.check(path, only_targets=path != Path(file)))
            return self._results[file]


def _concerns(finding: Finding, run: Outcome) -> bool:
    if finding.code.startswith(("FX5", "FX6")) and any(
        f"{run.classes[0][1]} under " in each for each in finding.targets
    ):
        return True  # It may lie where the model is exported or cut.
    if not finding.scope:  # code at the top of a file, such as a call of `torch.fx.wrap`, bears on every model
        return True
    span, file = finding.span, os.path.realpath(finding.span.path)
    is_executed = not run.executed.get(file, set()).isdisjoint(range(span.start.row, span.end.row + 1))
    return is_executed or any(
        file == owner and f"{finding.scope}.".startswith(f"{name}.") for owner, name in run.classes
    )
