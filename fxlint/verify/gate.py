"""`--fix --verify`: lets through only the fixes that were run and changed nothing."""

import bisect
import functools
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from fxlint.config import Settings
from fxlint.engine.fixing.rewrite import FixId, Rewrite, Rewriter
from fxlint.errors import UsageError
from fxlint.findings import Finding
from fxlint.phrases import counted
from fxlint.verify.executed import Change, changes, fixes_in_code_never_run, unexecuted_changes
from fxlint.verify.model_run import ModelRun, Version
from fxlint.verify.options import load_options
from fxlint.verify.progress import Progress
from fxlint.verify.protocol import Lines, Recipe
from fxlint.verify.recipes import Tiers, affected_definitions, find_recipes
from fxlint.verify.report import as_text, display_path
from fxlint.verify.results import ModelReport
from fxlint.verify.session import Session, import_graph, open_workers, settings_for
from fxlint.verify.suite import Suite

_NOT_RUN = (
    "no model or test that passed has run this code. Name tests that do with `--test-command`, record a run with "
    "`fxlint record -- COMMAND`, or add `build()` and `inputs(batch_size)`"
)


def verified_rewrite(
    rewriter: Rewriter, settings: Settings, verify_flags: Mapping[str, object]
) -> tuple[Rewrite, bool]:
    """The rewrite that may be written, and whether every fix passed.

    Writes nothing, and reports on standard error. Raises UsageError.
    """
    rewriter = functools.cache(rewriter)
    whole = rewriter(frozenset())
    settings = settings_for(next(iter(whole.after), settings.root), settings)
    options, progress = load_options(settings, verify_flags), Progress()
    if options.launch:
        raise UsageError("Under torchrun, every rank would write the fixes. Use `fxlint verify --against` there.")
    if not whole.after and not options.conditions.device.startswith("cuda"):
        progress.say("No fix applies, so there is nothing to verify.")
        return whole, True
    before, after = _by_real_path(whole.before), _by_real_path(whole.after)
    graph = import_graph(settings, after)
    files = dict.fromkeys(sorted(graph.importers_of(after)))
    affected = affected_definitions(before, after, {file: graph.tree(file) for file in files})
    tiers = find_recipes(files, graph, settings.root, options, progress.warn, affected)
    with open_workers(settings, options, tiers, graph) as workers:
        gate = _Gate(rewriter, Session(settings, workers, progress), progress, tiers, after)
        rewrite, reports = gate.settle()
    progress.say("", *as_text(gate.failures + reports).split("\n"), *gate.verdicts(rewrite))
    has_skips = any(report.status == "skipped" for report in reports)
    return rewrite, not (gate.withheld or gate.failures or (options.require_verified and has_skips))


def _by_real_path(contents: Mapping[Path, bytes]) -> dict[str, bytes]:
    return {os.path.realpath(path): content for path, content in contents.items()}


class _Gate:
    def __init__(
        self, rewriter: Rewriter, session: Session, progress: Progress, tiers: Tiers, changed: Collection[str]
    ) -> None:
        self._rewriter = rewriter
        self._session = session
        self._progress = progress
        self._tiers = tiers
        self._changed = set(changed)
        self._original = session.version({})
        self._suite = Suite(session.workers, {}, changed)
        self._runs: dict[Recipe, ModelRun] = {}
        self._known: dict[Recipe, list[tuple[Version, ModelReport]]] = {}
        self.withheld: dict[FixId, tuple[Finding, str]] = {}
        self.failures: list[ModelReport] = []
        """For each fix at fault, the report that showed it."""

    def settle(self) -> tuple[Rewrite, list[ModelReport]]:
        """Leave fixes out until what is left passes as a whole."""
        reports: list[ModelReport] = []
        while (rewrite := self._rewriter(frozenset(self.withheld))).after:
            self._progress.restart()
            count = len(self.withheld)
            reports = self._verify_all(rewrite)
            for report in reports:
                if report.status == "failed":
                    self._withhold_culprit(report)
            if not any(report.status == "failed" for report in reports):
                self._withhold_unexecuted(rewrite, reports)
                if len(self.withheld) == count:
                    return rewrite, reports
            if len(self.withheld) == count:  # a failure that did not come back, or a rewriter that leaves nothing out
                self.failures += [report for report in reports if report.status == "failed"]
                for fix, finding in rewrite.applied:
                    self.withheld.setdefault(fix, (finding, "unverified: a model fails, and no single fix explains it"))
                if len(self.withheld) == count:
                    return Rewrite({}, {}, [], [*rewrite.remaining, *(f for _, f in rewrite.applied)]), []
        return rewrite, [report for report in reports if report.status == "skipped"]

    def _verify_all(self, rewrite: Rewrite) -> list[ModelReport]:
        verify = functools.partial(self._verify, self._version(rewrite))
        reports = self._session.run_tiers(self._tiers, verify)
        executed = _executed(reports)
        has_gaps = fixes_in_code_never_run(rewrite, executed) or unexecuted_changes(rewrite, executed)
        if has_gaps and not any(report.status == "failed" for report in reports):
            # A class that another model stood for may reach more of the change when it is run by itself.
            done = {report.recipe for report in reports}
            rest = [t for tier in self._tiers for t in tier if t not in done and self._may_help(t)]
            reports += [
                report for report in self._session.run(rest, verify, quietly=True) if report.status != "skipped"
            ]
        return reports

    def _may_help(self, recipe: Recipe) -> bool:
        return recipe.origin == "recorded" or recipe.file in self._changed

    def _version(self, rewrite: Rewrite) -> Version:
        self._session.workers.release_versions(keep=self._original.overlay)
        return self._session.version(_by_real_path(rewrite.after))

    def _verify(self, version: Version, recipe: Recipe) -> ModelReport | None:
        for earlier, report in self._known.get(recipe, ()):
            files = report.imported or self._changed
            if all(earlier.overlay.get(file) == version.overlay.get(file) for file in files):
                return report
        if recipe.origin == "tests":
            self._known.setdefault(recipe, []).append((version, self._suite.compare(recipe, version.overlay)))
            return self._known[recipe][-1][1]
        if recipe not in self._runs:
            self._runs[recipe] = ModelRun(recipe, self._session.workers, self._original)
        run = self._runs[recipe]
        if not run.involves(self._changed):
            return None
        if fresh := run.compare(version, holds_promises=True):
            self._known.setdefault(recipe, []).append((version, fresh))
        return fresh

    def _withhold_culprit(self, failed: ModelReport) -> None:
        """Bisect for the first fix with which the model fails."""
        applied = self._rewriter(frozenset(self.withheld)).applied
        suspects = [entry for entry in applied if not failed.imported.isdisjoint(_files_of(*entry))] or applied
        is_suite = failed.recipe.origin == "tests"
        where = f"`{failed.name}`" if is_suite else f"{failed.name} in {display_path(failed.recipe.file)}"

        @functools.cache
        def failure_with(count: int) -> ModelReport | None:
            rewrite = self._rewriter(frozenset(self.withheld) | {fix for fix, _ in suspects[count:]})
            verify = functools.partial(self._verify, self._version(rewrite))
            reports = self._session.run([failed.recipe], verify, quietly=True) if rewrite.after else []
            return next((report for report in reports if report.status == "failed"), None)

        if not suspects or not failure_with(len(suspects)):
            return
        if len(suspects) > 1:
            self._progress.say(f"Looking among {len(suspects)} fixes for the one that makes {where} fail.")
        index = bisect.bisect_left(range(1, len(suspects)), True, key=lambda count: bool(failure_with(count)))
        report = failure_with(index + 1)
        assert report and report.failure
        fix, finding = suspects[index]
        self.withheld[fix] = (finding, f"at fault: {where} fails `{report.failure.name}`: {report.failure.detail}")
        self.failures.append(report)

    def _withhold_unexecuted(self, rewrite: Rewrite, reports: list[ModelReport]) -> None:
        executed = _executed(reports)
        findings = dict(rewrite.applied)
        unverified = fixes_in_code_never_run(rewrite, executed)
        if not unverified and (missed := unexecuted_changes(rewrite, executed)):
            files = {change.file for change in missed}
            suspects = [fix for fix, finding in rewrite.applied if not files.isdisjoint(_files_of(fix, finding))]
            # Fixes in the very functions that hold the changes are the likeliest, and each try is a whole pass.
            functions = {change.function for change in missed}
            for group in ([fix for fix in suspects if fix.scope in functions], suspects):
                unverified = unverified or [fix for fix in group if not missed <= self._changes_without(fix)]
            unverified = unverified or suspects or list(findings)
        for fix in unverified:
            self.withheld.setdefault(fix, (findings[fix], f"unverified: {_NOT_RUN}"))

    def _changes_without(self, fix: FixId) -> set[Change]:
        return {change for change, _ in changes(self._rewriter(frozenset({*self.withheld, fix})))}

    def verdicts(self, rewrite: Rewrite) -> list[str]:
        lines = [
            f"{display_path(fix.path)}:{finding.span.start.row}: {fix.code} fix not written, {reason}."
            for fix, (finding, reason) in self.withheld.items()
        ]
        return [*lines, f"{counted(len(rewrite.applied), 'fix', 'fixes')} verified, {len(self.withheld)} not written."]


def _executed(reports: list[ModelReport]) -> Lines:
    executed: Lines = {}
    for report in reports:
        if report.status == "passed":
            for file, rows in report.executed.items():
                executed.setdefault(file, set()).update(rows)
    return executed


def _files_of(fix: FixId, finding: Finding) -> set[str]:
    edited = [edit.span.path for edit in finding.fix.edits] if finding.fix else []
    return {os.path.realpath(path) for path in (fix.path, *edited)}
