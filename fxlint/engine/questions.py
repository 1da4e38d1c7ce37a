"""The facts that a run asks for about each file: its findings, the fixes for some of them, and what they rest on.

Every failure becomes a finding. The analysis is imported only when one of these has to be computed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from traceback import format_exc
from typing import TYPE_CHECKING, Any, NamedTuple

from fxlint.coverage import Coverage
from fxlint.engine import problems
from fxlint.engine.memory import Room
from fxlint.errors import UsageError
from fxlint.findings import Defect, Finding, LookupVerdict
from fxlint.options import AnalysisOptions, Definition
from fxlint.registry import RuleInfo, load_catalog, load_rules
from fxlint.source.errors import SourceError
from fxlint.source.files import Files
from fxlint.store import answer, fact

if TYPE_CHECKING:
    from fxlint.checker import Checker


class Packs(NamedTuple):
    """The rule packs that the user has agreed to run."""

    names: tuple[str, ...]
    version: str
    """A digest of their code."""


class Profile(NamedTuple):
    """Everything but the source that decides an outcome."""

    options: AnalysisOptions
    packs: Packs
    codes: tuple[str, ...]


class Task(NamedTuple):
    path: Path
    profile: Profile
    only_targets: bool = False
    """Whether to leave out the guessed models, as for a file that is excluded."""


class Outcome(NamedTuple):
    findings: tuple[Finding, ...] = ()
    lookups: tuple[LookupVerdict, ...] = ()
    coverage: Coverage = Coverage()
    reached_from: Mapping[Defect, frozenset[Definition]] = {}
    """For each finding of a rule, the definitions that its models stand on."""
    files: frozenset[Path] = frozenset()
    """Only `files_of` gives them."""


class _UnrepeatableError(Exception):
    """Carries an outcome past the store, after trouble that can depend on the user, the load or the free memory."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


Question = Callable[..., Outcome]


def ask(files: Files, room: Room, question: Question, task: Task, *args: Any) -> Outcome:
    if question in (findings_of, soundness_of):  # Planning comes right after, and needs the traces.
        room.make()
    try:
        return question(files, task, *args)
    except _UnrepeatableError as trouble:
        return trouble.outcome
    except UsageError:
        raise
    except Exception:
        return Outcome((problems.crash(task.path, [("", format_exc())]),))


@fact
def catalog_of(files: Files, packs: Packs) -> dict[str, RuleInfo]:
    return load_catalog(packs.names)


@fact
def findings_of(files: Files, task: Task) -> Outcome:
    """Without their fixes."""
    try:
        result = _checker(files, task.profile).examine(task.path, task.only_targets)
    except SourceError as error:
        refused = Outcome((problems.refusal(task.path, error),))
        if refused.findings[0].code == problems.SYNTAX_ERROR.code:
            return refused
        raise _UnrepeatableError(refused) from None
    findings = list(result.findings)
    if result.exhausted:
        findings.append(problems.exhaustion(task.path, result.exhausted))
    outcome = Outcome(tuple(findings), tuple(result.lookups), result.coverage, result.reached_from)
    return _unless_crashed(outcome, task, result.crashes)


@fact
def fixes_of(files: Files, task: Task, defects: tuple[Defect, ...]) -> Outcome:
    """Some of a file's findings, each with its fix or the reason why it has none."""
    findings, crashes = _checker(files, task.profile).with_fixes(task.path, task.only_targets, defects)
    return _unless_crashed(Outcome(tuple(findings)), task, crashes)


@fact
def files_of(files: Files, task: Task) -> Outcome:
    """The files that were read for a file's findings and lookups. They decide which fixes are written together."""
    with suppress(SourceError):
        _checker(files, task.profile).examine(task.path, task.only_targets)
    return Outcome(files=files.paths_read())


@fact
def soundness_of(files: Files, task: Task) -> Outcome:
    """What a fix is judged by: a file's findings with its blind spots, and the verdicts on its routes."""
    with suppress(SourceError):
        findings, routes = _checker(files, task.profile).soundness(task.path, task.only_targets)
        return Outcome(tuple(findings), tuple(routes))
    return Outcome()


@answer
def _checker(files: Files, profile: Profile) -> Checker:
    from fxlint.checker import Checker

    return Checker(
        profile.options, [rule for rule in load_rules(profile.packs.names) if rule.code in profile.codes], files
    )


def _unless_crashed(outcome: Outcome, task: Task, crashes: list[tuple[str, str]]) -> Outcome:
    if crashes:
        raise _UnrepeatableError(outcome._replace(findings=(*outcome.findings, problems.crash(task.path, crashes))))
    return outcome
