"""Reads the cases in `cases/`, each a small project with the findings that it must get.

A case starts at a heading of the second level. A file is its name in backticks on a line of its own, and a fenced
block. A line that must be reported ends in `# expect: CODE`, or `# expect: CODE safe` to state the tier as well.
A heading of the third level starts the next *state* of the project, and shows the files that change. An empty block
deletes its file, unless that is an `__init__.py`.
"""

import re
from pathlib import Path
from typing import NamedTuple

_FILE = re.compile(r"^`([\w./]+)`\n+```\w*\n(.*?)^```$", re.M | re.S)
_EXPECTATION = re.compile(r" *# expect: (FX\d+)(?: (safe|unsafe|unfixed))?$", re.M)


class Expectation(NamedTuple):
    file: str
    row: int
    code: str
    tier: str | None


class State(NamedTuple):
    files: dict[str, str]
    expected: list[Expectation]


def _states(case):
    files = {"fxlint.toml": ""}
    for section in case.split("\n### "):
        for name, text in _FILE.findall(section):
            if text or name.endswith("__init__.py"):
                files[name] = text
            else:
                del files[name]
        expected = [
            Expectation(name, text.count("\n", 0, found.start()) + 1, *found.groups())
            for name, text in sorted(files.items())
            for found in _EXPECTATION.finditer(text)
        ]
        yield State({name: _EXPECTATION.sub("", text) for name, text in files.items()}, expected)


def _cases():
    for page in sorted(Path(__file__).with_name("cases").glob("*.md")):
        for case in page.read_text().split("\n## ")[1:]:
            yield re.sub(r"\W+", "_", case.partition("\n")[0].lower()).strip("_"), list(_states(case))


CASES = dict(_cases())
