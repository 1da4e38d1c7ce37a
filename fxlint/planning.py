"""Plans the fix for a finding, once somebody wants it. No failure here costs a finding."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from fxlint.budget import Exhausted
from fxlint.findings import Declined, Finding, Fix, all_reasons
from fxlint.rule import Rule, Unplanned
from fxlint.store import answer

if TYPE_CHECKING:
    from fxlint.trace.record import Trace


class Plan(NamedTuple):
    """A fix, or why there is none."""

    fix: Fix | None
    declined: str | None = None
    crash: str = ""
    """The traceback of an internal error."""


class Candidate:
    """A finding as one trace gives it, with what it takes to plan its fix there."""

    def __init__(self, rule: Rule, finding: Finding, trace: Trace) -> None:
        from fxlint.queries.needs import SiteNeeds, site_needs

        self.store = trace.scope.store
        self.origin = self.store.current
        self.rule = rule
        self.traits = trace.traits
        self.finding = replace(finding.plain() if isinstance(finding, Unplanned) else finding, fix=None, declined=None)
        self.site = finding.site if isinstance(finding, Unplanned) else None
        self.place = site_needs(trace, self.site) if self.site else SiteNeeds()
        self._given = finding
        self._trace = trace

    def context(self) -> object:
        """Equal for two candidates whose fixes would be planned from the same facts."""
        from fxlint.queries.contexts import context_of

        is_planned = isinstance(self._given, Unplanned) and self._given.plan
        return context_of(self._trace, self.site.frame) if is_planned and self.site else self

    @answer
    def plan(self) -> Plan:
        if not (isinstance(self._given, Unplanned) and self._given.plan):
            return Plan(self._given.fix, self._given.declined)
        self._trace.conditions.renew()
        try:
            return Plan(self._given.plan())
        except Declined as reason:
            return Plan(None, str(reason))
        except Exhausted as limit:
            return Plan(None, f"planning it reached {limit}")
        except Exception:
            return Plan(None, "planning it failed with an internal error", traceback.format_exc())


def plan_for_all(candidates: Sequence[Candidate]) -> Plan:
    """One edit serves every model that reaches a defect, so its fix has to suit each distinct context."""
    contexts: dict[object, Candidate] = {}
    for candidate in candidates:
        contexts.setdefault(candidate.context() if len(candidates) > 1 else None, candidate)
    fix: Fix | None = None
    for candidate in contexts.values():
        plan = candidate.plan()
        if plan.fix is None:
            return plan
        reasons = all_reasons([fix.unsafe_reason if fix else None, plan.fix.unsafe_reason])
        fix = replace(plan.fix if fix is None or (fix.is_safe and reasons) else fix, unsafe_reason=reasons)
    return Plan(fix)
