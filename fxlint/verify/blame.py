"""Decides whether a failure of the changed code is the change's doing."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from fxlint.findings import Finding, Verdict
from fxlint.verify.protocol import CAPTURE_CHECKS, Check, Outcome, Place
from fxlint.verify.results import StaticVerdict

_BROKEN = (Verdict.WRONG_RESULT, Verdict.CRASH)
_ROUNDING_ERROR = 0.02
_USELESS_ERROR = 0.9
"""Zeros in place of a result would have an error of 1."""


@dataclass(frozen=True)
class Evidence:
    """What is known of the two versions besides their runs."""

    original_source: Callable[[str], str]
    static_before: Callable[[], StaticVerdict | None]
    static_after: Callable[[], StaticVerdict | None]


def judge(check: Check, before: Outcome, evidence: Evidence, holds_promises: bool = False) -> Check:
    """The check of the changed code, marked as preexisting if the original's run of the same job explains it.

    With `holds_promises`, nothing is excused that the checker says the change has cured.
    """
    if check.status == "passed" and any(old.name == check.name and old.status == "failed" for old in before.checks):
        return replace(check, detail=f"{check.detail}; the original fails this")
    if check.status != "failed" or check.fault == "worker":
        return check
    # Of the checks of a job, the same one, or an earlier one that kept the original from reaching it.
    old = next((old for old in before.checks if old.name == check.name), before.failure)
    if old is None or old.status != "failed" or old.fault == "worker":
        return check
    if holds_promises and _was_promised(check, old, evidence):
        return replace(check, detail=f"{check.detail}; the fix was meant to cure this")
    return replace(check, status="preexisting") if _was_there(check, old, evidence) else check


def _was_promised(check: Check, old: Check, evidence: Evidence) -> bool:
    """Whether a finding accounted for the original's failure, and none is left that accounts for this one."""
    before, after = evidence.static_before(), evidence.static_after()
    if before and after and check.name in CAPTURE_CHECKS:
        return bool(before.failures_of_a_capture) and not after.failures_of_a_capture
    if before is None or after is None or not (check.name == "trace" or check.fault == "trace"):
        return False

    def accounts_for(failure: Check, static: StaticVerdict) -> bool:
        if failure.fault != "trace":
            return any(finding.code.startswith("FX3") for finding in static.findings)
        return any(each.code.startswith("FX2") and _is_at(each, failure.place) for each in static.findings)

    return old.fault == check.fault and accounts_for(old, before) and not accounts_for(check, after)


def _was_there(check: Check, old: Check, evidence: Evidence) -> bool:
    """The same error from the same statement, or one that the original's first had kept out of sight."""
    if check.detail == old.detail and _statement(check) == _statement(old):
        return True
    if check.name == old.name == "fake-cuda" and check.place and check.detail == old.detail:
        return check.place.code in map(str.strip, evidence.original_source(check.place.file).splitlines())
    return _is_predicted(check, evidence)


def _statement(check: Check) -> tuple[str, str] | None:
    return (check.place.file, check.place.code) if check.place else None


def _is_predicted(check: Check, evidence: Evidence) -> bool:
    """Whether the checker sees a defect, in both versions, that accounts for the failure."""
    before, after = evidence.static_before(), evidence.static_after()
    if before is None or after is None or check.name == "fake-cuda":
        return False
    if check.name in CAPTURE_CHECKS:
        failures = after.failures_of_a_capture
        return bool(failures) and _lasting(before.failures_of_a_capture, failures) == failures
    lasting = _lasting(before.findings, after.findings)
    if check.fault == "trace":
        return any(finding.code.startswith("FX2") and _is_at(finding, check.place) for finding in lasting)
    if check.name in ("pipeline", "training"):
        is_broken = any(verdict in _BROKEN for verdict in after.lookups.values())
        return is_broken and len(lasting) == len(after.findings) > 0
    return any(finding.code.startswith("FX3") for finding in lasting)


def _lasting(before: Iterable[Finding], after: Iterable[Finding]) -> list[Finding]:
    old = {(finding.code, finding.scope) for finding in before}
    return [finding for finding in after if (finding.code, finding.scope) in old]


def _is_at(finding: Finding, place: Place | None) -> bool:
    """An error that is raised outside the project's code has no place."""
    spans = (finding.span, *(note.span for note in finding.notes if not note.message.endswith("this call")))
    return place is None or any(
        os.path.realpath(span.path) == place.file and span.start.row <= place.row <= span.end.row for span in spans
    )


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


def judge_quantization(after: Outcome, before: Outcome | None) -> list[Check]:
    """Rounding to 8 bits moves every result, so an error counts where it has grown, or leaves nothing of the result."""
    old_error, error = before and before.quantization_error, after.quantization_error
    old_failure = before.failure if before else None
    checks = []
    for check in after.checks:
        if isinstance(old_error, float):
            if error is None or error > 2 * old_error + _ROUNDING_ERROR:
                detail = f"{check.detail}; the original's are {old_error:.1%} off"
                check = replace(check, status="failed", detail=detail, fault=check.fault or "difference")
        elif error is not None and error > _USELESS_ERROR:
            check = replace(check, status="failed", fault="difference")
        elif check.status == "failed" and old_failure and old_failure.detail == check.detail:
            check = replace(check, status="preexisting")
        checks.append(check)
    return checks
