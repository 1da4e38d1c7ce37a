"""Judges what became of the lookups in a run of the user's trainer, beside what the checker says of them."""

from dataclasses import replace

from fxlint.findings import Verdict
from fxlint.verify.blame import lookups_check
from fxlint.verify.journal import Fate, LookedUp
from fxlint.verify.protocol import Check
from fxlint.verify.results import ModelReport, WatchedLookup
from fxlint.verify.static import StaticView

Lookups = dict[str, LookedUp]

_PIPELINED = (Fate.RIGHT_IDS, Fate.UNSEEN_IDS, Fate.WRONG_IDS)


def static_verdicts(lookups: Lookups, static: StaticView) -> dict[str, Verdict]:
    return {
        name: static.lookup_verdicts(each.files, each.model).get(each.name, Verdict.UNKNOWN)
        for name, each in lookups.items()
    }


def add_lookups(
    report: ModelReport, after: Lookups, static: dict[str, Verdict], before: Lookups | None, promised: set[str]
) -> None:
    """`promised` are the lookups that the checker calls pipelined, with the right ids, since the change."""
    report.watched = {name: WatchedLookup(each, static[name]) for name, each in after.items()}
    report.lookups = _whether_pipelined(after)
    report.lookups_before = None if before is None else _whether_pipelined(before)
    if not report.lookups:
        return
    check = lookups_check(report.lookups, report.lookups_before, promised)
    left_out = (after[name].place for name, is_pipelined in report.lookups.items() if not is_pipelined)
    report.checks.append(replace(check, place=next(left_out, None)))
    if any(report.lookups.values()):
        report.checks.append(_ids_check(after, before or {}, promised))


def as_not_pipelined(lookups: Lookups) -> Lookups:
    return {name: each._replace(fate=Fate.NOT_PIPELINED) for name, each in lookups.items()}


def _whether_pipelined(lookups: Lookups) -> dict[str, bool]:
    return {name: each.fate in _PIPELINED for name, each in lookups.items() if each.fate is not Fate.IDLE}


def _ids_check(after: Lookups, before: Lookups, promised: set[str]) -> Check:
    def is_old(name: str) -> bool:
        return name in before and before[name].fate is Fate.WRONG_IDS and name not in promised

    if wrong := sorted((name for name, each in after.items() if each.fate is Fate.WRONG_IDS), key=is_old):
        name = wrong[0]
        detail = f"`{name}` got other ids than `forward` passed to it: {after[name].detail}"
        return Check("ids", "preexisting" if is_old(name) else "failed", detail, "difference", place=after[name].place)
    if unseen := [name for name, each in after.items() if each.fate is Fate.UNSEEN_IDS]:
        return Check("ids", "skipped", f"those of `{unseen[0]}` are unknown: {after[unseen[0]].detail}")
    return Check("ids", "passed", "each pipelined lookup got the ids that `forward` passed to it")
