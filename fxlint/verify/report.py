"""Presents the results of verification as text and as JSON."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from fxlint.phrases import shown, visible
from fxlint.verify.protocol import STAGE_CHECKS, Check
from fxlint.verify.results import ModelReport, StaticVerdict

_MARKS = {"passed": "ok", "failed": "FAILED", "skipped": "skipped", "preexisting": "as before"}
_REAL_RUN_CHECKS = ("trace", "pipeline", "training", "lookups", *STAGE_CHECKS)


def display_path(file: str | Path) -> str:
    return shown(Path(file))


def as_text(reports: Sequence[ModelReport]) -> str:
    return "".join(visible(line) + "\n" for report in reports for line in (*_model_lines(report), "")) + summary(
        reports
    )


def summary(reports: Sequence[ModelReport]) -> str:
    counts = Counter(report.status for report in reports)
    text = ", ".join(f"{counts[status]} {status}" for status in ("passed", "failed", "skipped"))
    return f"{text}." if counts["passed"] or counts["failed"] else f"{text}. Nothing was verified."


def _model_lines(report: ModelReport) -> Iterator[str]:
    source = f"recorded in {os.path.basename(report.recipe.recording)}" if report.recipe.recording else None
    where = f"{source or report.recipe.origin}, {report.device}"
    yield f"{display_path(report.recipe.file)}: {report.name} {report.status} ({where})"
    for text in filter(None, (report.skip_reason if report.status == "skipped" else "", report.note)):
        yield f"  {text[0].upper()}{text[1:]}."
    yield from (f"  Unlike in the project, {each}." for each in report.departures)
    for check in report.checks:
        yield f"  {check.name:<12} {_MARKS[check.status]:<9} {_explanation(check)}".rstrip()
        if check.place:
            yield f"  {'':<22} at {display_path(check.place.file)}:{check.place.row}  {check.place.code}".rstrip()
    if time := report.step_time:
        before = f"{report.step_time_before.milliseconds:.2f} ms before, " if report.step_time_before else ""
        size = f", at batch size {time.batch_size}" if time.batch_size else ""
        yield f"  {'step time':<22} {before}{time.milliseconds:.2f} ms{' after' if before else ''}{size}"
    if report.static and (agrees := _agreement(report)) is not None:
        yield f"  {'static':<12} {'agrees' if agrees else 'DISAGREES':<9} {_static_text(report.static)}"


def _explanation(check: Check) -> str:
    if check.status != "passed" or not check.max_abs:
        return check.detail
    return "; ".join(filter(None, (check.detail, f"largest difference {check.max_abs:.2g}")))


def _static_text(static: StaticVerdict) -> str:
    findings = [f"{f.code} at {display_path(f.span.path)}:{f.span.start.row}" for f in static.findings]
    lookups = [f"`{name}` {verdict.value}" for name, verdict in static.lookups.items()]
    return "; ".join([", ".join(findings) or "no findings", *lookups])


def _agreement(report: ModelReport) -> bool | None:
    """Whether the checker foresaw how tracing and pipelining went. None if they were not reached."""
    real = [check for check in report.checks if check.name in _REAL_RUN_CHECKS and check.status != "skipped"]
    if not real or report.static is None:
        return None
    return report.static.predicts_failure == any(check.status != "passed" for check in real)


def as_json(reports: Sequence[ModelReport]) -> str:
    return json.dumps([_model_object(report) for report in reports], indent=2)


def _model_object(report: ModelReport) -> dict[str, object]:
    failure, before = report.failure, report.lookups_before
    has_lookups = any(check.name == "lookups" for check in report.checks)
    return {
        "filename": report.recipe.file,
        "model": report.name,
        "status": report.status,
        "device": report.device,
        "source": report.recipe.origin,
        "recording": report.recipe.recording or None,
        "reason": f"{failure.name}: {failure.detail}" if failure else report.skip_reason or None,
        "note": report.note or None,
        "departures": report.departures,
        "checks": [_check_object(check) for check in report.checks],
        "lookups": [
            {"name": name, "pipelined": is_pipelined, "pipelined_before": before.get(name) if before else None}
            for name, is_pipelined in report.lookups.items()
            if has_lookups
        ],
        "step_ms": report.step_time and report.step_time.milliseconds,
        "step_ms_before": report.step_time_before and report.step_time_before.milliseconds,
        "step_batch_size": report.step_time and report.step_time.batch_size,
        "static": report.static and _static_object(report.static, _agreement(report)),
    }


def _check_object(check: Check) -> dict[str, object]:
    return {
        "name": check.name,
        "status": check.status,
        "detail": check.detail,
        "max_abs_diff": check.max_abs,
        "max_rel_diff": check.max_rel,
        "location": check.place and {"filename": check.place.file, "row": check.place.row},
    }


def _static_object(static: StaticVerdict, agrees: bool | None) -> dict[str, object]:
    return {
        "agrees": agrees,
        "findings": [{"code": f.code, "filename": str(f.span.path), "row": f.span.start.row} for f in static.findings],
        "lookups": {name: verdict.value for name, verdict in static.lookups.items()},
    }
