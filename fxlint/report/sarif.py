"""SARIF 2.1.0."""

import json
import os
from pathlib import Path
from urllib.parse import quote

from fxlint.findings import Edit, Finding, Fix, Span
from fxlint.registry import RuleInfo
from fxlint.report.fingerprints import fingerprints
from fxlint.report.model import Report, remedies
from fxlint.source.document import is_notebook
from fxlint.version import VERSION

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT = "SRCROOT"
_ESCAPES = {ord("{"): "{{", ord("}"): "}}", ord("["): r"\[", ord("]"): r"\]"}

Json = dict[str, object]


def render(report: Report) -> str:
    codes = sorted({finding.code for finding in report.findings} & report.catalog.keys())
    pairs = zip(report.findings, fingerprints(report, _root()), strict=True)
    run = {
        "tool": {"driver": {"name": "fxlint", "version": VERSION, "rules": [_rule(report.catalog[c]) for c in codes]}},
        "originalUriBaseIds": {_ROOT: {"uri": _root().as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [_result(report, finding, fingerprint) for finding, fingerprint in pairs],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: RuleInfo) -> Json:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.summary},
        "help": {"text": rule.documentation, "markdown": rule.documentation},
    }


def _result(report: Report, finding: Finding, fingerprint: str) -> Json:
    cell, start, _ = report.place(finding.span)
    headline = finding.message + (f" (cell {cell}, line {start.row})" if cell else "")
    result: Json = {
        "ruleId": finding.code,
        "level": "error",
        "message": _message("\n".join([headline, *(f"{label}: {text}" for label, text in remedies(finding))])),
        "locations": [_location(finding.span)],
        "relatedLocations": [
            {"id": index, "message": _message(note.message), **_location(note.span)}
            for index, note in enumerate(finding.notes)
        ],
        "partialFingerprints": {"fxlint/v1": fingerprint, "primaryLocationLineHash": f"{fingerprint[:16]}:1"},
    }
    # An edit to a cell is not an edit to the JSON that a notebook is saved as.
    if finding.fix and not any(is_notebook(edit.span.path) for edit in finding.fix.edits):
        result["fixes"] = [_fix(report, finding.fix)]
    return result


def _message(text: str) -> Json:
    """Braces would be placeholders, and square brackets before a parenthesis would be a link."""
    escapes = _ESCAPES if "](" in text else {char: _ESCAPES[char] for char in b"{}"}
    return {"text": text.translate(escapes)}


def _location(span: Span) -> Json:
    region = {"startLine": 1} if is_notebook(span.path) else _region(span)
    return {"physicalLocation": {"artifactLocation": _artifact(span.path), "region": region}}


def _artifact(path: Path) -> Json:
    if not path.is_relative_to(_root()):
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.relative_to(_root()).as_posix())), "uriBaseId": _ROOT}


def _root() -> Path:
    """Code scanning takes paths from the top of the repository, whichever folder fxlint ran in."""
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def _region(span: Span) -> dict[str, int]:
    _, start, end = span
    return {"startLine": start.row, "startColumn": start.column, "endLine": end.row, "endColumn": end.column}


def _fix(report: Report, fix: Fix) -> Json:
    def replacement(edit: Edit) -> Json:
        line_end = "\r\n" if b"\r\n" in report.documents[edit.span.path].data else "\n"
        return {"deletedRegion": _region(edit.span), "insertedContent": {"text": edit.content.replace("\n", line_end)}}

    edits = sorted(fix.edits, key=lambda edit: edit.span)
    return {
        "description": _message(fix.message if fix.is_safe else f"{fix.message} (unsafe: {fix.unsafe_reason})"),
        "artifactChanges": [
            {
                "artifactLocation": _artifact(path),
                "replacements": [replacement(e) for e in edits if e.span.path == path],
            }
            for path in dict.fromkeys(edit.span.path for edit in edits)
        ],
        "properties": {"applicability": "safe" if fix.is_safe else "unsafe"},
    }
