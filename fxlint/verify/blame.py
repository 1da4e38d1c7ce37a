"""Decides whether a failure of the changed code is the change's doing."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from fxlint.findings import Span, Verdict
from fxlint.verify.protocol import Check, Outcome, Place
from fxlint.verify.results import StaticVerdict

_BROKEN = (Verdict.WRONG_RESULT, Verdict.CRASH)


@dataclass(frozen=True)
class Evidence:
    """What is known of the two versions besides their runs."""

    original_source: Callable[[str], str]
    static_before: Callable[[], StaticVerdict | None]
    static_after: Callable[[], StaticVerdict | None]


def judge(check: Check, before: Outcome, evidence: Evidence) -> Check:
    """The check of the changed code, marked as preexisting if the original's run of the same job explains it."""
    if check.status == "passed" and any(old.name == check.name and old.status == "failed" for old in before.checks):
        return replace(check, detail=f"{check.detail}; the original fails this")
    if check.status != "failed" or check.fault == "worker":
        return check
    # Of the checks of a job, the same one, or an earlier one that kept the original from reaching it.
    old = next((old for old in before.checks if old.name == check.name), before.failure)
    if old is None or old.status != "failed" or old.fault == "worker":
        return check
    return replace(check, status="preexisting") if _was_there(check, old, evidence) else check


def _was_there(check: Check, old: Check, evidence: Evidence) -> bool:
    if check.detail == old.detail and _function(check) == _function(old):
        return True
    if check.place and check.place.code and (check.fault == "trace" or check.name == "fake-cuda"):
        # With one obstacle gone, the run gets as far as the next.
        lines = {line.strip() for line in evidence.original_source(check.place.file).splitlines()}
        if check.place.code in lines and (old.fault == check.fault):
            return True
    return _is_predicted(check, evidence)


def _function(check: Check) -> tuple[str, str] | None:
    return (check.place.file, check.place.function) if check.place else None


def _is_predicted(check: Check, evidence: Evidence) -> bool:
    """Whether the checker sees a defect, in both versions, that accounts for the failure."""
    before, after = evidence.static_before(), evidence.static_after()
    if before is None or after is None or check.name == "fake-cuda":
        return False
    old = {(finding.code, finding.scope) for finding in before.findings}
    lasting = [finding for finding in after.findings if (finding.code, finding.scope) in old]
    if check.fault == "trace":
        stops = (finding.span for finding in lasting if finding.code.startswith("FX2"))
        return any(check.place is None or _covers(span, check.place) for span in stops)
    if check.name in ("pipeline", "training"):
        is_broken = any(verdict in _BROKEN for verdict in after.lookups.values())
        return is_broken and len(lasting) == len(after.findings) > 0
    return any(finding.code.startswith("FX3") for finding in lasting)


def _covers(span: Span, place: Place) -> bool:
    return os.path.realpath(span.path) == place.file and span.start.row <= place.row <= span.end.row


def promised_lookups(evidence: Evidence) -> set[str]:
    """The lookups that the checker calls pipelined since the change."""
    before, after = evidence.static_before(), evidence.static_after()
    if before is None or after is None:
        return set()
    left_out = {name for name, verdict in before.lookups.items() if verdict is Verdict.NOT_PIPELINED}
    return {name for name in left_out if after.lookups.get(name) is Verdict.PIPELINED}


def promises_right_results(evidence: Evidence) -> bool:
    """Whether the checker saw wrong results or a crash under the pipeline, and sees nothing amiss since the change."""
    before, after = evidence.static_before(), evidence.static_after()
    if before is None or after is None or after.findings:
        return False
    return any(verdict in _BROKEN for verdict in before.lookups.values())


def lookups_check(after: dict[str, bool], before: dict[str, bool] | None, promised: set[str]) -> Check:
    """`promised` are the lookups that the change is known to be meant to pipeline."""
    count = f"{sum(after.values())} of {len(after)}"
    if before is not None:
        count = f"{sum(before.values())} of {len(before)} before, {count} after"
    left_out = [name for name, is_pipelined in after.items() if not is_pipelined]
    if not left_out:
        return Check("lookups", "passed", f"pipelined: {count}")
    is_old = before is not None and not any(before.get(name, True) or name in promised for name in left_out)
    names = ", ".join(f"`{name}`" for name in left_out)
    return Check("lookups", "preexisting" if is_old else "failed", f"pipelined: {count}; not {names}", "difference")
