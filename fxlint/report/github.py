"""Workflow commands that GitHub Actions shows as annotations."""

import os
from pathlib import Path

from fxlint.findings import Finding
from fxlint.phrases import shown, visible
from fxlint.report.model import Report

_IN_DATA = {ord("%"): "%25", ord("\r"): "%0D", ord("\n"): "%0A"}
_IN_PROPERTY = {**_IN_DATA, ord(":"): "%3A", ord(","): "%2C"}


def render(report: Report) -> str:
    return "".join(_annotation(report, finding) for finding in report.findings)


def _annotation(report: Report, finding: Finding) -> str:
    workspace = os.environ.get("GITHUB_WORKSPACE")
    path = shown(finding.span.path, Path(workspace) if workspace else None).replace(os.sep, "/")
    properties: dict[str, object] = {"title": f"fxlint ({finding.code})", "file": path}
    cell, start, end = report.place(finding.span)
    if cell is None:  # A cell's rows are not the file's.
        properties.update(line=start.row, endLine=end.row)
        if start.row == end.row:  # GitHub refuses columns on an annotation of several lines.
            properties.update(col=start.column, endColumn=end.column)
    listed = ",".join(f"{key}={visible(str(value).translate(_IN_PROPERTY))}" for key, value in properties.items())
    message = "\n".join([f"{report.where(finding.span)}: {finding.code} {finding.message}", *report.details(finding)])
    return f"::error {listed}::{visible(message.translate(_IN_DATA))}\n"
