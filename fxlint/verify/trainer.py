"""`--run`: what the user's own trainer shows of one version of the code, or of a change."""

import os
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from fxlint.findings import Verdict
from fxlint.verify.journal import Difference, Watch
from fxlint.verify.model_run import Version
from fxlint.verify.protocol import Check, Recipe, first_failure
from fxlint.verify.results import OWN_DEVICES, ModelReport
from fxlint.verify.trainer_lookups import add_lookups, as_not_pipelined, static_verdicts
from fxlint.verify.trainer_run import TrainerRun
from fxlint.verify.user_command import UserCommand
from fxlint.verify.workers import Workers

_ORDER = ("failed", "skipped", "passed")
_NO_MODEL = "It has to call a `torch.nn.Module` on real data, outside any function that it compiles"
_UNREPEATABLE = (
    "the command does not repeat itself, so it verifies nothing. Seed what it draws, keep it from resuming "
    "from its own files and from calling models in several threads, or raise `--rtol` and `--atol`"
)


class _Agreement(NamedTuple):
    checks: list[Check]
    goes_further: bool = False

    @property
    def failure(self) -> Check | None:
        return first_failure(self.checks)


class Trainer:
    """`changed` are the files in which the versions differ."""

    def __init__(self, workers: Workers, original: Version, changed: Collection[str]) -> None:
        options = workers.options
        self._workers = workers
        self._command = UserCommand(workers, options.run, options.run_folder, original.overlay, changed)
        self._original = original

    def confirm(self, recipe: Recipe) -> ModelReport:
        run = self._run(self._original, compares=False)
        report = _report(recipe, run, run.ending, *_trace_checks(run, None))
        add_lookups(report, run.lookups, static_verdicts(run.lookups, self._original.static), None, set())
        if not run.has_results:
            report.skip_reason = f"the command never reached a model. {_NO_MODEL}"
        elif not (run.traces or report.lookups):
            report.skip_reason = "the command ran no tracer and no sharded lookup. To judge a change, add `--against`"
        elif unknown := next((check for check in report.checks if check.status == "skipped"), None):
            report.skip_reason = f"not all ids could be compared: {unknown.detail}"
        return _unless_unwatched(report, run)

    def compare(self, recipe: Recipe, version: Version, holds_promises: bool = False) -> ModelReport:
        """With `holds_promises`, a lookup that the checker now calls pipelined has to be so."""
        before = self._before
        if before.has_hung or not (before.has_results or before.is_wrongly_traced):
            problem = "the original " + ("hangs" if before.has_hung else "gets no result from a model")
            report = _report(recipe, before, replace(before.ending, status="skipped"))
            report.skip_reason = problem if before.has_failed else f"{problem}. {_NO_MODEL}"
            return report
        with closing(self._run(version)) as after:
            report = _report(recipe, after)
            self._compare_results(report, after, version)
        if report.skip_reason != _UNREPEATABLE:
            report.checks += _trace_checks(after, before)
            now = static_verdicts(after.lookups, version.static)
            # Where the pipeline's tracer stopped, it got to no lookup.
            old = before.lookups or (as_not_pipelined(after.lookups) if before.is_wrongly_traced else {})
            add_lookups(report, after.lookups, now, old, self._promised(now) if holds_promises else set())
        return _unless_unwatched(_unless_unwatched(report, before), after)

    def _promised(self, now: dict[str, Verdict]) -> set[str]:
        was = static_verdicts(self._before.lookups, self._original.static)
        cured = (name for name, verdict in was.items() if verdict.severity > Verdict.UNKNOWN.severity)
        return {name for name in cured if now.get(name) is Verdict.PIPELINED}

    def _compare_results(self, report: ModelReport, after: TrainerRun, version: Version) -> None:
        before = self._before
        agreement = self._agreement(before, after)
        report.checks = agreement.checks
        if not agreement.failure:
            report.skip_reason = "" if after.has_results else "neither version gets a result from a model"
            return
        if wavering := self._wavering:
            detail = f"in a second run of the original from the same seeds, {wavering.detail}"
            report.checks = [replace(wavering, name="determinism", status="skipped", detail=detail)]
            report.skip_reason = _UNREPEATABLE
            return
        as_written = self._as_written
        plain = as_written and self._agreement(as_written, after, is_untraced=True)
        if as_written and plain and (before.is_wrongly_traced or not plain.failure):
            report.checks = plain.checks
            report.note = "tracing stops or changes the original, so the results were compared with its untraced run"
            if plain.failure and after.is_wrongly_traced and self._agrees_untraced(as_written, version):
                report.skip_reason = "tracing goes wrong in both versions, in different ways. Untraced, they agree"
        elif before.has_failed and agreement.goes_further:
            report.skip_reason = "the original fails, so what this version goes on to do was compared with nothing"
        if report.skip_reason:
            report.checks = [replace(check, status="skipped") for check in report.checks]

    def _agrees_untraced(self, as_written: TrainerRun, version: Version) -> bool:
        with closing(self._run(version, is_untraced=True)) as untraced:
            return not self._agreement(as_written, untraced).failure

    @cached_property
    def _before(self) -> TrainerRun:
        return self._run(self._original)

    @cached_property
    def _wavering(self) -> Check | None:
        """Asked only after a difference: two versions that agree have shown that the command repeats itself."""
        with closing(self._run(self._original)) as again:
            return self._agreement(self._before, again).failure

    @cached_property
    def _as_written(self) -> TrainerRun | None:
        """The original with no graph and no pipelined lookup, which is what a fix for a wrong result has to match."""
        run = self._run(self._original, is_untraced=True) if self._before.traces else None
        return run if run and run.has_results and not run.has_failed else None

    def _run(self, version: Version, compares: bool = True, is_untraced: bool = False) -> TrainerRun:
        options = self._workers.options
        watch = Watch(os.getpid(), options.run_steps, compares, is_untraced)
        return TrainerRun(self._command, version.overlay, watch, options.timeout)

    def _agreement(self, before: TrainerRun, after: TrainerRun, is_untraced: bool = False) -> _Agreement:
        workers = self._workers
        settings = (
            _modules_in_place_of_functions(before, after),
            is_untraced,
            workers.options.conditions,
            workers.project,
        )
        differences: list[Difference] = [
            workers.call("run_comparison:compare_processes", old, new, *settings)
            for old, new in zip(before.processes, after.processes, strict=False)
        ]
        checks = [_ending_check(before, after), *_earliest_of_each(differences)]
        counts = len(before.processes), len(after.processes)
        if counts[0] != counts[1] and checks[0].status != "failed":
            detail = f"{counts[1]} of its processes ran a model, and {counts[0]} of the original's"
            checks[0] = Check("command", "failed", detail, "difference")
        goes_further = all(each.goes_further for each in differences) and counts[0] <= counts[1]
        return _Agreement(checks, goes_further and bool(after.processes))


def _report(recipe: Recipe, run: TrainerRun, *checks: Check) -> ModelReport:
    return ModelReport(recipe, OWN_DEVICES, list(checks), classes=run.classes, executed=run.executed)


def _modules_in_place_of_functions(before: TrainerRun, after: TrainerRun) -> set[str]:
    """The classes without weights that only one version calls. If each has some, one may be the other renamed."""
    old, new = ({name for name, each in run.models.items() if not each.has_weights} for run in (before, after))
    only_old, only_new = old - after.models.keys(), new - before.models.keys()
    return set() if only_old and only_new else only_old | only_new


def _unless_unwatched(report: ModelReport, run: TrainerRun) -> ModelReport:
    if run.unwatched and not report.skip_reason:
        report.skip_reason = f"a part of the run could not be watched ({run.unwatched[0]})"
    return report


def _ending_check(before: TrainerRun, after: TrainerRun) -> Check:
    check = after.ending
    if after.ends_like(before):
        return replace(check, status="preexisting") if after.has_failed else check
    detail = f"{check.detail}; in the original, {before.ending.detail}"
    return replace(check, status="failed", detail=detail, fault=check.fault or "difference")


def _earliest_of_each(differences: list[Difference]) -> list[Check]:
    """Of each check, the failure of the process that went astray first, with the largest differences of any."""
    checks = [check for each in sorted(differences, key=lambda each: each.step or 1 << 62) for check in each.checks]
    merged = []
    for name in dict.fromkeys(check.name for check in checks):
        peers = sorted((check for check in checks if check.name == name), key=lambda each: _ORDER.index(each.status))
        largest = max(peer.max_abs or 0 for peer in peers), max(peer.max_rel or 0 for peer in peers)
        merged.append(replace(peers[0], max_abs=largest[0], max_rel=largest[1]))
    return merged


def _trace_checks(after: TrainerRun, before: TrainerRun | None) -> list[Check]:
    stops = {model: check for model, check in after.traces.items() if check.status == "failed"}
    old = {model for model, check in before.traces.items() if check.status == "failed"} if before else set()
    checks = [replace(check, status="preexisting") if model in old else check for model, check in stops.items()]
    if traced := [model for model in after.traces if model not in stops]:
        checks.append(Check("trace", "passed", f"tracing does not stop in {', '.join(traced)}"))
    return checks
