"""What a file may import, read from its text without parsing it. It errs only towards too many."""

import re
from collections.abc import Iterator
from pathlib import Path

from fxlint.source.document import plain_line_ends
from fxlint.source.files import Files
from fxlint.store import fact

_KEYWORD = re.compile(r"import\b")
_SOURCE = re.compile(r"\bfrom\b([\w.\s]*)$")
_LISTED = re.compile(r"[ \t\f]*(?:\(((?:[^)#]+|#.*)*)|([^;#\n]*))")
_COMMENT = re.compile(r"#.*")
_BACKSLASH_IN_A_COMMENT = re.compile(r"(#.*?)\\+$", re.MULTILINE)
_NO_NAME = re.compile(r"\bas\s+\w+|[^\w.,*]")


@fact
def possible_imports(files: Files, path: Path) -> frozenset[tuple[int, str, str]]:
    """The level, module and name of each import, and of prose that looks like one. `import a.b` has no name."""
    text = plain_line_ends(files.searchable(path).decode(errors="replace"))
    # A backslash after a `#` continues its line only if that is inside a string, so both readings count.
    readings = {text, _BACKSLASH_IN_A_COMMENT.sub(r"\1", text)} if "\\\n" in text else {text}
    return frozenset(found for reading in readings for found in _imports_in(reading.replace("\\\n", " ")))


def _imports_in(text: str) -> Iterator[tuple[int, str, str]]:
    for keyword in _KEYWORD.finditer(text):
        source = _SOURCE.search(text, text.rfind("\n", 0, keyword.start()) + 1, keyword.start())
        listed = _LISTED.match(text, keyword.end())
        assert listed
        for name in filter(None, _NO_NAME.sub("", _COMMENT.sub("", listed[1] or listed[2] or "")).split(",")):
            if source:
                module = "".join(source[1].split())
                yield len(module) - len(module.lstrip(".")), module.lstrip("."), name
            else:
                yield 0, name, ""
