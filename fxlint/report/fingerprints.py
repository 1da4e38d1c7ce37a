"""Identities by which a CI service follows a finding from one commit to the next."""

from collections import Counter
from hashlib import sha256
from pathlib import Path

from fxlint.engine.baseline import Entry, entry_for
from fxlint.report.model import Report


def fingerprints(report: Report, root: Path) -> list[str]:
    """One for each finding. They are all different, and do not change when lines move."""
    seen: Counter[Entry] = Counter()
    result = []
    for finding in report.findings:
        entry = entry_for(finding, report.documents, root)
        seen[entry] += 1
        result.append(sha256(ascii([*entry, seen[entry]]).encode()).hexdigest()[:32])
    return result
