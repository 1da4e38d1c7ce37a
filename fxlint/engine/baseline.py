"""The list of findings that a project has accepted for now.

The file is a header and then one line of JSON per finding, sorted, with no counts and no line
numbers. So git merges two changes to it unless they touch neighbouring findings.
"""

import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from fxlint.errors import UsageError
from fxlint.findings import Finding
from fxlint.source.document import Documents
from fxlint.source.tokens import tokens

VERSION = 1
_HEADER_KEY = "fxlint-baseline"


class Entry(NamedTuple):
    path: str
    """From the baseline's folder, with forward slashes."""
    scope: str
    code: str
    words: str
    """The names in the flagged code. No formatter changes those, unlike quotes, commas, brackets and numbers."""


def entry_for(finding: Finding, documents: Documents, folder: Path) -> Entry:
    words = []
    for token in tokens(documents.code(finding.span)):
        if token.kind == "newline" or (token.text == ":" and token.depth == 0):
            break  # The body of a flagged loop is free to change.
        if token.kind == "name":
            words.append(token.text)
        elif token.kind == "string":
            words += re.findall(r"\w+", token.text.lstrip("bBfFrRtTuU"))
    path = os.path.relpath(finding.span.path, folder).replace(os.sep, "/")
    return Entry(path, finding.scope, finding.code, " ".join(words))


def read_baseline(path: Path) -> Counter[Entry]:
    """Raises UsageError."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except FileNotFoundError:
        raise UsageError(f"{path}: the baseline does not exist. `fxlint --write-baseline` creates it.") from None
    except OSError as error:
        raise UsageError(f"{path}: the baseline cannot be read: {error.strerror}.") from None
    header = _parse_line(lines[0])
    if not isinstance(header, dict) or _HEADER_KEY not in header:
        raise UsageError(f"{path}:1: this is not an fxlint baseline.")
    if header[_HEADER_KEY] != VERSION:
        found = header[_HEADER_KEY]
        raise UsageError(f"{path}: the baseline has version {found}, and this fxlint reads {VERSION}. Upgrade fxlint.")
    entries: Counter[Entry] = Counter()
    for row, line in enumerate(lines[1:], 2):
        value = _parse_line(line)
        if isinstance(value, dict) and all(isinstance(value.get(name), str) for name in Entry._fields):
            entries[Entry(*(value[name] for name in Entry._fields))] += 1
        elif line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise UsageError(f"{path}:{row}: the baseline has a merge conflict. Keep both sides and drop the markers.")
        elif line.strip():
            raise UsageError(f"{path}:{row}: this line of the baseline is not a finding.")
    return entries


def render_baseline(entries: Counter[Entry]) -> bytes:
    lines = [{_HEADER_KEY: VERSION}, *(entry._asdict() for entry in sorted(entries.elements()))]
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def _parse_line(line: str) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
