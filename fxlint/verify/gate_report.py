"""What `--fix --verify` says of each fix. Its figures are those of the code that is written."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fxlint.engine.fixing.rewrite import FixId, Rewrite
from fxlint.findings import Finding
from fxlint.phrases import counted, first_few
from fxlint.verify.executed import fixes_in_code_never_run
from fxlint.verify.report import display_path, model_lines, summary
from fxlint.verify.results import ModelReport

_HOW_TO_RUN = (
    "Code counts as run only where its result was checked, by a command or a model that passed. To reach it, give "
    "`--run` a trainer or `--test-command` tests that do, record such a run with `fxlint record -- COMMAND`, or add "
    "`build()` and `inputs(batch_size)`."
)


class Withheld(NamedTuple):
    finding: Finding
    reason: str
    failure: ModelReport | None = None
    """The report that shows it to be at fault."""
    is_idle: bool = False
    """Whether its code never ran."""


def named(report: ModelReport) -> str:
    return f"`{report.name}`" if report.recipe.is_command else f"{report.name} in {display_path(report.recipe.file)}"


def gate_lines(
    rewrite: Rewrite,
    reports: Sequence[ModelReport],
    withheld: Mapping[FixId, Withheld],
    failures: Sequence[ModelReport],
) -> Iterator[str]:
    """`reports` are those on `rewrite`, and `failures` those that no single fix explains."""
    for fix, each in withheld.items():
        if each.failure:
            yield f"With the {fix.code} fix at {_place(fix, each.finding)}, which is not written:"
            yield from (*model_lines(each.failure), "")
    for report in failures:
        yield from ("With fixes that are not written:", *model_lines(report), "")
    if rewrite.applied and (failures or any(each.failure for each in withheld.values())):
        yield "With the fixes that are written:"
    for report in reports:
        yield from (*model_lines(report), "")
    if rewrite.applied:
        yield summary(reports)
    yield from _verified_lines(rewrite, [report for report in reports if report.status == "passed"])
    for fix, each in withheld.items():
        yield f"{_place(fix, each.finding)}: {fix.code} fix not written, {each.reason}."
    if any(each.is_idle for each in withheld.values()):
        yield _HOW_TO_RUN
    yield f"{counted(len(rewrite.applied), 'fix', 'fixes')} verified, {len(withheld)} not written."


def _verified_lines(rewrite: Rewrite, passed: Sequence[ModelReport]) -> Iterator[str]:
    idle = [(named(report), set(fixes_in_code_never_run(rewrite, report.executed))) for report in passed]
    for fix, finding in rewrite.applied:
        names = list(dict.fromkeys(name for name, fixes in idle if fix not in fixes))
        yield f"{_place(fix, finding)}: {fix.code} fix verified by {first_few(names)}."


def _place(fix: FixId, finding: Finding) -> str:
    return f"{display_path(fix.path)}:{finding.span.start.row}"
