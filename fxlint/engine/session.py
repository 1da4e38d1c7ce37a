"""One run over a set of files: analyses them, and decides which findings the user sees."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fxlint.config import Settings
from fxlint.config.inclusion import discover
from fxlint.config.selection import Selection
from fxlint.coverage import Coverage
from fxlint.engine.analyser import Analyser, Overlay, Progress
from fxlint.engine.baseline import Entry, entry_for, read_baseline
from fxlint.engine.cache.results import ResultCache
from fxlint.engine.outcome import Outcome, Profile
from fxlint.engine.problems import UNCHECKED_CODES, UNUSED_SUPPRESSION
from fxlint.engine.suppression import directives
from fxlint.engine.tasks import outcomes_for
from fxlint.findings import Finding, LookupVerdict, merge_findings
from fxlint.registry import RuleInfo, load_catalog
from fxlint.source.document import Documents


@dataclass
class State:
    """What the files give when `overlay` stands in for what is on disk."""

    overlay: Overlay
    documents: Documents
    outcomes: dict[Path, Outcome]
    findings: list[Finding]
    baselined: int
    passed_over: int = 0

    def lookups(self) -> dict[tuple[Path, str, str], LookupVerdict]:
        """The worst verdict on each lookup, by its file, model and name."""
        every = [lookup for outcome in self.outcomes.values() for lookup in outcome.lookups]
        ranked = sorted(every, key=lambda lookup: lookup.verdict.severity)
        return {(lookup.path, lookup.model, lookup.name): lookup for lookup in ranked}

    def coverage(self, files: Iterable[Path]) -> Coverage:
        """Only the classes of `files` count, and not those of other files whose targets were traced for them."""
        defined = tuple(name for path in files for name in self.outcomes[path].coverage.defined)
        every = [outcome.coverage for outcome in self.outcomes.values()]
        reached = {name for each in every for name in each.reached}
        unresolved = sorted({call for each in every for call in each.unresolved})
        uncut = sorted({model for each in every for model in each.uncut})
        return Coverage(defined, tuple(reached), tuple(unresolved), self.passed_over, tuple(uncut))


class Session:
    """Raises UsageError for a bad configuration, rule pack or baseline."""

    def __init__(
        self,
        files: Sequence[Path],
        settings: Settings,
        *,
        use_cache: bool = True,
        use_suppressions: bool = True,
        use_baseline: bool = True,
        progress: Progress | None = None,
        only_reports: bool = False,
        with_edits: bool = True,
    ) -> None:
        self.files = list(files)
        self.settings = settings
        self.started_ns = time.time_ns()
        self.catalog: dict[str, RuleInfo] = {}
        self._checked = frozenset(files)
        self._use_suppressions = use_suppressions
        self._use_baseline = use_baseline
        self._only_reports = only_reports
        self._with_edits = with_edits
        self._cache = ResultCache(settings.cache_dir) if use_cache else None
        self._analyser = Analyser(self._cache, settings.jobs, progress)
        self._selections: dict[Settings, Selection] = {}
        self._baselines: dict[Path, Counter[Entry]] = {}
        self._selection(settings)
        for path in {path.parent: path for path in self.files}.values():
            self._profile(path, all_rules=False)

    def state(self, overlay: Overlay) -> State:
        documents = Documents(overlay)
        outcomes, passed_over = self._outcomes(self.files, overlay, all_rules=False)
        found = _merged(outcomes.values())
        if self._use_suppressions and (unused := self._unused_suppressions(found, documents, overlay)):
            found = sorted([*found, *unused], key=lambda finding: (finding.span, finding.code))
        visible = [
            self._with_permitted_fix(finding)
            for path, findings in _by_file(found).items()
            for finding in self._unsuppressed(path, findings, documents)
        ]
        new = list(self._not_in_baseline(visible, documents)) if self._use_baseline else visible
        return State(overlay, documents, outcomes, new, len(visible) - len(new), passed_over)

    def forget_changed_files(self) -> None:
        """After files were written, so that the cache does not go on quoting what they held."""
        if self._cache:
            self._cache.forget_changed_files()

    def enabled_in(self, path: Path) -> frozenset[str]:
        return self._selection(self.settings.for_file(path)).enabled_in(path)

    def _selection(self, settings: Settings) -> Selection:
        if settings not in self._selections:
            packs = settings.trusted_packs()
            catalog = self._cache.catalog(packs) if self._cache else load_catalog(packs)
            self._selections[settings] = Selection(settings, catalog, implied=UNCHECKED_CODES)
            self.catalog.update(catalog)
        return self._selections[settings]

    def _outcomes(self, files: Sequence[Path], overlay: Overlay, all_rules: bool) -> tuple[dict[Path, Outcome], int]:
        return outcomes_for(files, partial(self._profile, all_rules=all_rules), self._analyser, overlay)

    def _profile(self, path: Path, all_rules: bool) -> Profile:
        settings = self.settings.for_file(path)
        selection = self._selection(settings)
        codes = set(selection.catalog if all_rules else selection.enabled) - {UNUSED_SUPPRESSION.code}
        profile = Profile(settings.analysis, settings.trusted_packs(), tuple(sorted(codes)))
        return profile._replace(in_haste=self._only_reports, with_edits=self._with_edits)

    def _is_excluded(self, path: Path) -> bool:
        return path not in self._checked and self.settings.for_file(path).excludes(path)

    def _unsuppressed(self, path: Path, findings: list[Finding], documents: Documents) -> list[Finding]:
        enabled = frozenset() if self._is_excluded(path) else self.enabled_in(path)
        findings = [finding for finding in findings if finding.code in enabled]
        comments = directives(documents[path]) if findings and self._use_suppressions else []
        return [
            finding
            for finding in findings
            # A blanket suppression does not hide the finding that it is unused.
            if not any(c.covers(finding) and (c.names or finding.code != UNUSED_SUPPRESSION.code) for c in comments)
        ]

    def _with_permitted_fix(self, finding: Finding) -> Finding:
        if not finding.fix:
            return finding
        if finding.code in self._selection(self.settings.for_file(finding.span.path)).unfixable:
            return replace(finding, fix=None, declined=f"the configuration lists {finding.code} as unfixable")
        for path in sorted(finding.fix.paths):
            if self._is_excluded(path):
                return replace(finding, fix=None, declined=f"it would edit {path.name}, which is excluded")
        return finding

    def _not_in_baseline(self, findings: list[Finding], documents: Documents) -> Iterator[Finding]:
        for settings in self._selections:
            is_present = settings.requires_baseline or os.path.lexists(settings.baseline)
            if is_present and settings.baseline not in self._baselines:
                self._baselines[settings.baseline] = read_baseline(settings.baseline)
        unmatched = {path: entries.copy() for path, entries in self._baselines.items()}
        for finding in findings:
            baseline = self.settings.for_file(finding.span.path).baseline
            if baseline in unmatched and unmatched[baseline][entry := entry_for(finding, documents, baseline.parent)]:
                unmatched[baseline][entry] -= 1
            else:
                yield finding

    def _unused_suppressions(self, found: list[Finding], documents: Documents, overlay: Overlay) -> list[Finding]:
        if not any(UNUSED_SUPPRESSION.code in selection.enabled for selection in self._selections.values()):
            return []
        from fxlint.engine.unused_suppressions import unused_suppressions

        def unused_in(paths: Iterable[Path], evidence: list[Finding]) -> list[Finding]:
            by_file = _by_file(evidence)
            judged = (path for path in paths if UNCHECKED_CODES.isdisjoint(finding.code for finding in by_file[path]))
            return [
                f for path in judged for f in unused_suppressions(path, documents[path], by_file[path], self.catalog)
            ]

        suspects = _by_file(unused_in((p for p in self.files if UNUSED_SUPPRESSION.code in self.enabled_in(p)), found))
        # The finding that a comment is there for may come from a rule or a file that this run leaves out.
        roots = sorted({self.settings.for_file(path).root for path in suspects})
        witnesses, _ = self._outcomes(sorted({*suspects, *discover(roots, self.settings)}), overlay, all_rules=True)
        return unused_in(suspects, found + _merged(witnesses.values()))


def _merged(outcomes: Iterable[Outcome]) -> list[Finding]:
    return merge_findings(finding for outcome in outcomes for finding in outcome.findings)


def _by_file(findings: Iterable[Finding]) -> defaultdict[Path, list[Finding]]:
    by_file = defaultdict(list)
    for finding in findings:
        by_file[finding.span.path].append(finding)
    return by_file
