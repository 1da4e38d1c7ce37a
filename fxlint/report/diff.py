"""A rewrite as a unified diff."""

import difflib
import os
import re
from collections.abc import Iterator

from fxlint.engine.fixing.rewrite import Rewrite
from fxlint.phrases import shown
from fxlint.report.terminal import Line

_ESCAPES = dict(zip(re.findall(b".", b'\a\b\t\n\v\f\r"\\', re.S), re.findall(b".", b'abtnvfr"\\'), strict=True))
_STYLES = (("+++", "bold"), ("---", "bold"), ("+", "green"), ("-", "red"), ("@", "cyan"))


def patch(rewrite: Rewrite) -> bytes:
    """In the files' own bytes, so that `patch -p0` and `git apply -p0` give what `--fix` would."""
    return b"".join(_patch_lines(rewrite))


def lines(rewrite: Rewrite) -> list[Line]:
    texts = (line.decode(errors="backslashreplace").rstrip("\r\n") for line in _patch_lines(rewrite))
    return [[(text, next((style for sign, style in _STYLES if text.startswith(sign)), ""))] for text in texts]


def _patch_lines(rewrite: Rewrite) -> Iterator[bytes]:
    for path, after in rewrite.after.items():
        name = _as_git_quotes(os.fsencode(shown(path)))
        if b" " in name:
            name += b"\t"  # Without the tab, patch ends the name at its first space.
        old, new = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (rewrite.before[path], after))
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _as_git_quotes(name: bytes) -> bytes:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda odd: b"\\" + _ESCAPES.get(odd[0], b"%03o" % odd[0][0]), name)
    return name if escaped == name else b'"' + escaped + b'"'
