"""One line for each finding."""

from fxlint.report.model import Report
from fxlint.report.terminal import Line


def lines(report: Report) -> list[Line]:
    return [
        [
            (report.where(finding.span) + ": ", "bold"),
            (finding.code + " ", "bold red"),
            ("[*] " if report.is_fixable(finding) else "", "cyan"),
            (finding.message, ""),
        ]
        for finding in report.findings
    ]
