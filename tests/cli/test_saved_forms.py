"""Files as people and their editors save them."""

import ast
import itertools
import os
import stat

import pytest

from cli.models import CHILD_LOOP, DEFECT, WRAPPED, row_of
from cli.project import COMMAND
from fxlint.source.file import SourceError, read_source

FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin1": lambda text: ("# -*- coding: latin-1-unix -*- caf\u00e9\n" + text).encode("latin-1"),
    "shift_jis": lambda text: ("#!/bin/sh\n# coding=shift_jis\n# \u8868\u793a\n" + text).encode("shift_jis"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two_spaces": lambda text: text.replace("    ", "  ").encode(),
    "form_feed": lambda text: text.replace("\n@torch", "\n\f\n@torch").encode(),
    "separators_in_comment": lambda text: ("# a\u2028b\x0bc\x85d\n" + text).encode(),
    "no_final_newline": lambda text: text.rstrip().encode(),
    "type_alias": lambda text: (text + "type Pair[T] = tuple[T, T]\n").encode(),
    "generic_class": lambda text: text.replace("class Ranker(", "class Ranker[T: int](").encode(),
    "nested_quotes": lambda text: text.replace("(self, batch):", '(self, batch):\n        f"{"a"}"').encode(),
    "template": lambda text: (text + 'TITLE = t"{1}"\n').encode(),
}

NEWER_SYNTAX = [
    "def f[T, *Ts, **P](x: T): return marker",
    "class A[\n    T: (int, str),  # Why.\n]: x = marker",
    "type \u00c9 = marker",
    "if a: type B[T = int] = marker",
    "x = f'{d['\u00e9']}' + marker",
    "x = f'{'\\n'.join(y)!r:{'>'}9} \"' + marker",
    "x = f'{\n    y  # Why.\n}' + marker",
    "x = rt'{y}\\d' + marker",
    "try: pass\nexcept* A: marker",
    "try: pass\nexcept A, B: marker",
    "def f(*args: *Ts): return x[*y, 1], marker",
]


def test_every_form_gets_the_fix_of_a_plain_file_and_keeps_its_form(project, fixed_model):
    for name, save in FORMS.items():
        project.write(f"{name}.py", save(WRAPPED))
    assert project.found() == sorted(f"{name}.py:FX101" for name in FORMS)
    assert project.found("--fix") == []
    fixed = {name: (project.root / f"{name}.py").read_bytes() for name in FORMS}
    assert fixed == {name: save(fixed_model) for name, save in FORMS.items()}


def test_mixed_line_ends_stay_on_their_lines(project, fixed_model):
    ends = itertools.cycle(["\n", "\r\n"])
    lines = [line + next(ends) for line in WRAPPED.splitlines()]
    project.write("model.py", "".join(lines))
    assert project.found("--fix") == []
    assert project.read("model.py").replace("\r", "") == fixed_model
    fixed = iter(project.read("model.py").splitlines(keepends=True))
    assert all(line in fixed for line in lines if line.strip() and DEFECT not in line)


def test_columns_count_characters(project):
    project.write("mod\u00e8le.py", WRAPPED.replace("features = ", "\u00e9\U0001d431 = features = "))
    assert project.json()[0]["location"] == {"row": row_of(DEFECT), "column": 25}
    assert project.found("--fix") == []


def test_a_file_name_that_is_not_utf8(project):
    project.write(os.fsdecode(b"caf\xe9.py"), WRAPPED)
    for name in ("full", "json", "sarif", "junit", "github", "gitlab"):
        run = project.run("--output-format", name)
        assert run.code == 1 and "FX101" in run.out


def test_one_line_bodies_and_semicolons(project):
    packed = WRAPPED.replace("):\n        ", "): ").replace(")\n        ", "); ")
    project.write("model.py", packed)
    project.write("loop.py", CHILD_LOOP.replace("):\n            ", "): ").replace(")\n        self.", "); self."))
    assert project.found() == ["loop.py:FX103", "model.py:FX101"]
    assert project.found("--fix", "--unsafe-fixes") == []


def test_modes_owners_and_links_are_kept(project, fixed_model):
    target = project.write("../outside/model.py", WRAPPED)
    target.chmod(0o751)
    if os.geteuid() == 0:
        os.chown(target, 1234, 1234)
    before = target.stat()
    (project.root / "link.py").symlink_to(target)
    assert project.found("--fix") == []
    assert (project.root / "link.py").is_symlink() and target.read_text() == fixed_model
    after = target.stat()
    assert (stat.S_IMODE(after.st_mode), after.st_uid, after.st_gid) == (0o751, before.st_uid, before.st_gid)


@pytest.mark.parametrize("source", NEWER_SYNTAX)
def test_newer_syntax_leaves_other_code_in_its_place(tmp_path, source):
    file = read_source(tmp_path / "new.py", source.encode())
    (marker,) = (node for node in ast.walk(file.tree) if isinstance(node, ast.Name) and node.id == "marker")
    assert (file.text, file.code(marker)) == (source, "marker")


@pytest.mark.parametrize(
    "source", ["def f[1](): pass", "type A[] = int", "x = f'{a b}'", "x = f'{", "type A = int\n1 +"]
)
def test_broken_newer_syntax_is_still_an_error(tmp_path, source):
    with pytest.raises(SourceError, match="SyntaxError"):
        read_source(tmp_path / "new.py", source.encode())


def test_each_file_that_cannot_be_checked_is_one_line_and_the_run_goes_on(project, fixed_model):
    project.write("binary.py", b"\x7fELF\0\1")
    project.write("coding.py", "# coding: klingon\n")
    project.write("latin.py", b"x = 1\ny = '\xe9'\n")
    project.write("notebook.ipynb", "{")
    project.write("python2.py", "x = 1\nprint 'x'\n")
    project.write("utf16.py", "x = 1\n".encode("utf-16"))
    (project.root / "dangling.py").symlink_to("nowhere")
    (project.root / "loop.py").symlink_to("loop.py")
    os.mkfifo(project.root / "pipe.py")
    project.write("z.py", WRAPPED)
    run = project.run("--fix", "--quiet", "--output-format", "concise")
    expected = [
        "binary.py:1:1: FX002 .*binary",
        "coding.py:1:1: FX002 .*klingon",
        "dangling.py:1:1: FX002 .*No such file",
        "latin.py:1:1: FX002 .*line 2 is not valid utf-8",
        "loop.py:1:1: FX002 .*symbolic links",
        "notebook.ipynb:1:1: FX002 .*not valid JSON",
        "pipe.py:1:1: FX002 .*not a regular file",
        "python2.py:2:1: FX001 SyntaxError",
        "utf16.py:1:1: FX002 .*UTF-16",
    ]
    pytest.LineMatcher(run.out.splitlines()).re_match_lines(expected, consecutive=True)
    assert (run.code, run.err, project.read("z.py")) == (1, "", fixed_model)


def test_files_past_a_limit_are_refused_within_a_memory_cap(project):
    past = {
        "brackets": "x = " + "(" * 5000 + ")" * 5000,
        "chain": "x = " + "1+" * 150_000 + "1",
        "dense": "x = [" + "0," * 500_000 + "]",
        "elifs": "if a: pass\n" + "elif a: pass\n" * 1500,
        "large": "#" * (5 * 2**20),
        "newer": "type A = int\nx = " + "a." * 50_000 + "a",
        "signs": "x = " + "-" * 100_000 + "1",
    }
    for name, source in past.items():
        project.write(f"{name}.py", source)
    project.write("within.py", WRAPPED.replace(".values()", ".values()" + " + 1" * 900))
    capped = ["bash", "-c", 'ulimit -v 2000000; exec "$@"', "bash", COMMAND]
    found = project.found("--jobs", "1", "--fix", command=capped)
    assert found == [f"{name}.py:FX003" for name in past]


def test_libcst_cannot_take_the_process_down(project):
    project.write("a.py", "def f[T: " + "-" * 200_000 + "1](): pass\n")
    project.write("b.py", "type A = int\n" + WRAPPED)
    assert project.found("--jobs", "1") in (["a.py:FX003", "b.py:FX101"], ["a.py:FX001", "b.py:FX101"])
