"""Merges the findings of a file, and only then plans their fixes. No failure here costs a finding."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from fxlint.budget import Exhausted
from fxlint.findings import Declined, Finding, Fix, Note, Span, all_reasons, merge_findings
from fxlint.rule import Rule, Unplanned

if TYPE_CHECKING:
    from fxlint.trace.record import Trace

_LATER_STOPS_THAT_FOLD = 2


class Candidate:
    """A finding of one trace. It holds on to that trace until its fix is planned, and no longer."""

    def __init__(self, rule: Rule, finding: Finding, trace: Trace) -> None:
        from fxlint.queries.needs import Place, place_of

        self.rule = rule
        self.finding = finding.plain() if isinstance(finding, Unplanned) else finding
        self.fix, self.declined, self.crash = finding.fix, finding.declined, ""
        self.context: object = self
        """Equal for two candidates whose fixes would be planned from the same facts."""
        self.place = place_of(trace, finding.site) if isinstance(finding, Unplanned) else Place()
        self.is_installed = isinstance(finding, Unplanned) and finding.site.frame.scope.installed
        self._pending = None
        if isinstance(finding, Unplanned) and finding.plan:
            from fxlint.queries.contexts import context_of

            self._pending, self.context = (finding.plan, trace), context_of(trace, finding.site.frame)

    def needs(self, trace: Trace | None) -> bool:
        return self._pending is not None and self._pending[1] is trace

    def plan(self) -> None:
        if self._pending:
            (make, trace), self._pending = self._pending, None
            trace.conditions.renew()
            try:
                self.fix = make()
            except Declined as reason:
                self.declined = str(reason)
            except Exhausted as limit:
                self.declined = f"planning it reached {limit}"
            except Exception:
                self.declined, self.crash = "planning it failed with an internal error", traceback.format_exc()


def planned(candidates: Sequence[tuple[Candidate, Finding]], crashes: list[tuple[str, str]]) -> list[Finding]:
    """Each defect once. One edit serves every model that reaches it, so its fix has to suit each distinct context."""
    defects: dict[tuple[Span, str], dict[object, Candidate]] = {}
    for candidate, finding in candidates:
        defects.setdefault((finding.span, finding.code), {}).setdefault(candidate.context, candidate)
    findings = []
    for finding in merge_findings(finding for _, finding in candidates):
        fix: Fix | None = None
        for candidate in defects[finding.span, finding.code].values():
            candidate.plan()
            crashes += [(finding.code, candidate.crash)] * bool(candidate.crash)
            if candidate.fix is None:
                fix = None
                break
            reasons = all_reasons([fix.unsafe_reason if fix else None, candidate.fix.unsafe_reason])
            fix = replace(candidate.fix if fix is None or (fix.is_safe and reasons) else fix, unsafe_reason=reasons)
        findings.append(replace(finding, fix=fix, declined=candidate.declined))
    stop_codes = {each.rule.code for each, _ in candidates if each.rule.stops_tracing}
    return _under_one_setting(_folded(findings, stop_codes), stop_codes)


def _under_one_setting(findings: list[Finding], stop_codes: set[str]) -> list[Finding]:
    """Once a setting stops a target in a function, and no fix helps, what else it meets there is the same decision."""
    kept: dict[object, Finding] = {}
    for each in findings:
        key: object = (each.span.path, each.scope, each.targets, each.needs)
        if not (each.targets and each.needs and each.code in stop_codes) or (key not in kept and each.fix):
            key = each.span, each.code
        first = kept.setdefault(key, each)
        if first is not each:
            kept[key] = replace(
                first, notes=(*first.notes, Note(each.span, f"tracing would stop here too ({each.code})"))
            )
    return list(kept.values())


def _folded(findings: list[Finding], stop_codes: set[str]) -> list[Finding]:
    """A helper in which a target stops again and again was not written to be traced, and is one thing to mend."""
    groups: dict[object, list[Finding]] = {}
    for each in findings:
        may_fold = each.targets and each.code in stop_codes and each.scope and not each.scope.endswith(".forward")
        groups.setdefault((each.span.path, each.scope, each.code) if may_fold else each.span, []).append(each)
    kept = []
    for place, (first, *rest) in groups.items():
        if isinstance(place, Span) or len(rest) < _LATER_STOPS_THAT_FOLD or all(each.fix for each in (first, *rest)):
            kept += [first, *rest]
        else:
            notes = (*first.notes, *(Note(each.span, "tracing would stop here too") for each in rest))
            declined = f"`{first.scope}` stops in {len(rest) + 1} places, so it is best kept out of the trace"
            kept.append(replace(first, notes=notes, fix=None, declined=declined))
    return sorted(kept, key=lambda each: (each.span, each.code))
