"""The two scans of text that pick files to parse may find too many, and never too few. `ast` is the referee."""

import ast
import re
from random import Random

import pytest

from fxlint.source.files import Files
from fxlint.source.imports import possible_imports

NAMES = ["a", "net", "Net", "_x1", "importer", "reimport", "from_", "as_", "größe", "模型"]
PROSE = ["import (", "from", "from a", ")", "(", "import b; from", "as", "\\", "x = 1", "é"]
SEEDS = range(8)
FILES = 40


class Writer:
    """Random programs, laid out in the odd ways that Python allows."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.pick = self.random.choice

    def gap(self, *, needed=False, in_brackets=False):
        gaps = [" ", " ", " ", "\t", "  ", "\f", "\\\n", " \\\n  "]
        if in_brackets:
            gaps += ["\n", f"  # {self.pick(PROSE)}\n  "]
        return self.pick(gaps if needed else [*gaps, "", "", ""])

    def dotted(self):
        return f"{self.gap()}.{self.gap()}".join(self.random.choices(NAMES, k=self.pick([1, 1, 2, 3])))

    def listed(self, name, **where):
        names = []
        for _ in range(self.pick([1, 2, 3])):
            renaming = f"{self.gap(needed=True, **where)}as{self.gap(needed=True, **where)}{self.pick(NAMES)}"
            names.append(name() + self.pick(["", renaming]))
        return f"{self.gap(**where)},{self.gap(**where)}".join(names)

    def plain_import(self):
        return f"import{self.gap(needed=True)}{self.listed(self.dotted)}"

    def import_from(self):
        dots = self.pick([".", "..", ". .", "..."])
        source = self.pick(
            [
                f"{self.gap(needed=True)}{self.dotted()}{self.gap(needed=True)}",
                f"{self.gap()}{dots}{self.gap()}{self.dotted()}{self.gap(needed=True)}",
                f"{self.gap()}{dots}{self.gap()}",
            ]
        )
        inside = self.gap(in_brackets=True) + self.listed(lambda: self.pick(NAMES), in_brackets=True)
        taken = [
            f"{self.gap()}*",
            self.gap(needed=True) + self.listed(lambda: self.pick(NAMES)),
            f"{self.gap()}({inside}{self.pick(['', ','])}{self.gap(in_brackets=True)})",
        ]
        return f"from{source}import{self.pick(taken)}"

    def other(self):
        return self.pick(
            [f"{self.dotted()} = 1", f"f'\\n{{{self.pick(NAMES)}}}'", repr(self.pick(PROSE)), "raise a from net"]
        )

    def line(self):
        count = self.pick([1, 1, 2])
        statements = [self.pick([self.plain_import, self.import_from, self.other])() for _ in range(count)]
        head = self.pick(["", "", "if a:", "def f():\n    "])
        return head + f";{self.gap()}".join(statements) + self.pick(["", "", f"  # {self.pick(PROSE)}"]) + "\n"

    def file(self):
        text = "".join(self.line() for _ in range(6)).replace("\n", self.pick(["\n", "\n", "\r\n", "\r"]))
        if self.random.random() < 0.2:
            return f"# coding: gb18030\n{text}".encode("gb18030")
        return text.encode(self.pick(["utf-8", "utf-8-sig"]))


def written(root, seed):
    writer, trees = Writer(seed), {}
    for number in range(FILES):
        path = root / f"module{number}.py"
        path.write_bytes(writer.file())
        trees[path] = ast.parse(path.read_bytes())
    return trees


def identifiers(tree):
    fields = ("id", "attr", "arg", "name", "asname", "module")
    texts = (getattr(node, field, None) or "" for node in ast.walk(tree) for field in fields)
    return {word for text in texts for word in re.findall(r"\w+", text)}


def imports(tree):
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {(0, alias.name, "") for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {(node.level, node.module or "", alias.name) for alias in node.names}
    return found


@pytest.mark.parametrize("earlier_searches", [0, 200], ids=["scanned", "hashed"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_search_for_a_word_misses_no_identifier(tmp_path, seed, earlier_searches):
    trees, files = written(tmp_path, seed), Files()
    for number in range(earlier_searches):
        assert not files.files_with(tmp_path, f"absent{number}")
    for path, tree in trees.items():
        missed = {word for word in identifiers(tree) if path not in files.files_with(tmp_path, word)}
        assert not missed, path.read_bytes()


def test_the_search_for_a_word_reads_an_identifier_as_python_does(tmp_path):
    path = tmp_path / "model.py"
    path.write_text("model.\N{MICRO SIGN} = model.\N{LATIN SMALL LIGATURE FI}t = 1", encoding="utf-8")
    for word in identifiers(ast.parse(path.read_bytes())):
        assert Files().files_with(tmp_path, word) == {path}, word


@pytest.mark.parametrize("seed", SEEDS)
def test_the_scan_for_imports_misses_none(tmp_path, seed):
    for path, tree in written(tmp_path, seed).items():
        assert imports(tree) - possible_imports(Files(), path) == set(), path.read_bytes()
