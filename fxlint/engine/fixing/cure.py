"""Compares the traces before and after some fixes, and tells which of those have not cured their findings.

A fix is a cure if tracing then gets past its place with nothing new in the way, or if its lookup is then pipelined.
"""

import builtins
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fxlint.engine.fixing.rewrite import FixId, Rewrite
from fxlint.engine.questions import Outcome
from fxlint.engine.session import Session, State
from fxlint.findings import BLIND_SPOT, Finding, LookupKey, LookupVerdict, Verdict
from fxlint.source.document import Documents
from fxlint.source.tokens import squeezed

_Applied = Sequence[tuple[FixId, Finding]]
_Kind = tuple[str, Path, str]
"""A code, and the function in which it is found."""
_MAX_QUOTED = 40


class Cure:
    """It asks every default rule, whichever the run has selected or suppressed."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._before: dict[Path, Outcome] = {}

    def note_start(self, start: State, edited: set[Path]) -> None:
        """Asking while the first traces are at hand saves making them again."""
        missing = [path for path in _concerned(start, edited) if path not in self._before]
        self._before |= self._session.soundness(start, missing) if missing else {}

    def failures(self, start: State, end: State, rewrite: Rewrite) -> dict[FixId, str]:
        """Each fix that has to be withdrawn, with the reason as a clause."""
        paths = [path for path in _concerned(start, set(rewrite.after)) if path in end.tasks]
        after = self._session.soundness(end, paths)
        self.note_start(start, set(rewrite.after))
        found = dict(_not_pipelined(rewrite.applied, after.values()))
        old = _by_kind([self._before[path] for path in paths], start.documents)
        for kind, now in _by_kind(list(after.values()), end.documents).items():
            fixed = {squeezed(fix_id.flagged_code) for fix_id, each in rewrite.applied if _kind(each) == kind}
            # A finding whose code another fix has reworded is still the same finding.
            reworded = old.get(kind, {}).keys() - now.keys() - fixed
            new = [(code, each) for code, each in now.items() if code not in old.get(kind, ())]
            for code, finding in new if len(new) > len(reworded) else ():
                for fix_id in _to_blame(finding, code, rewrite.applied):
                    found.setdefault(fix_id, _reason(finding, end.documents))
        alike = {each.fix.edits: found[fix_id] for fix_id, each in rewrite.applied if each.fix and fix_id in found}
        return {
            fix_id: alike[each.fix.edits] for fix_id, each in rewrite.applied if each.fix and each.fix.edits in alike
        }


def _concerned(state: State, edited: set[Path]) -> list[Path]:
    outcomes = state.outcomes.items()
    return [path for path, each in outcomes if path in edited or any(f.span.path in edited for f in each.findings)]


def _kind(finding: Finding) -> _Kind:
    return finding.code, finding.span.path, finding.scope


def _by_kind(outcomes: Sequence[Outcome], documents: Documents) -> dict[_Kind, dict[str, Finding]]:
    found = defaultdict[_Kind, dict[str, Finding]](dict)
    for finding in (each for outcome in outcomes for each in outcome.findings if not each.code.startswith("FX0")):
        found[_kind(finding)].setdefault(squeezed(documents.code(finding.span)), finding)
    return found


def _not_pipelined(applied: _Applied, outcomes: Iterable[Outcome]) -> Iterator[tuple[FixId, str]]:
    """Shared code may serve a model of which too little is known, so one that shows the cure is enough."""
    verdicts = defaultdict[LookupKey, list[LookupVerdict]](list)
    for lookup in (each for outcome in outcomes for each in outcome.lookups):
        verdicts[lookup[:3]].append(lookup)
    for fix_id, finding in applied:
        for found in (verdicts[key] for key in sorted(finding.fix.lookups if finding.fix else ())):
            ranked = sorted(found, key=lambda each: each.verdict.severity)
            if not ranked:
                yield fix_id, "the call of the lookup would no longer be found"
            elif (
                ranked[0].verdict is not Verdict.PIPELINED
                or ranked[-1].verdict.severity > Verdict.NOT_PIPELINED.severity
            ):
                yield fix_id, f"`{ranked[-1].name}` would then be: {ranked[-1].verdict.value} ({ranked[-1].reason})"


def _to_blame(new: Finding, code: str, applied: _Applied) -> list[FixId]:
    """The fixes that wrote its code, or else those that made the nearest of its Proxies.

    With neither, the finding has only come to light, and the fixes stay.
    """
    for path, text in ((new.span.path, code), *new.fed_by):
        here = [(i, each) for i, each in applied if each.fix and (each.span.path == path or _calls(text, each))]
        own = [(fix_id, each) for fix_id, each in here if each.scope == new.scope]
        for candidates in (own, here):
            if found := [fix_id for fix_id, each in candidates if _has_made(fix_id, each, text)]:
                return found
        if text is code and (found := [fix_id for fix_id, each in here if _has_defined(each, new.scope)]):
            return found
    return []


def _calls(text: str, fixed: Finding) -> bool:
    """Whether some code calls the function that a finding lies in."""
    return text.partition("(")[0].rpartition(".")[2] == fixed.scope


def _has_defined(fixed: Finding, scope: str) -> bool:
    name = scope.partition(".")[0]
    return bool(fixed.fix and name and any(claim.endswith(f":{name}") for claim in fixed.fix.claims))


def _has_made(fix_id: FixId, fixed: Finding, text: str) -> bool:
    """Whether a fix wrote some code or a part of it, or wrapped the builtin or the project's function that it calls."""
    assert fixed.fix
    written = [squeezed(each.content) for each in fixed.fix.edits if each.span.start != each.span.end]
    if not written:
        is_builtin = text == squeezed(fix_id.flagged_code) and hasattr(builtins, text.partition("(")[0])
        return is_builtin or _calls(text, fixed)
    return any(each and (each in text or text in each) for each in written)


def _reason(new: Finding, documents: Documents) -> str:
    code = " ".join(documents.code(new.span).split())
    code = code if len(code) <= _MAX_QUOTED else f"{code[: _MAX_QUOTED - 3]}..."
    if new.code == BLIND_SPOT:
        return f"`{code}` would then get a Proxy, and what becomes of that is not known"
    return f"it would cause {new.code} at `{code}`"
