"""What holds for the fixes of every fixture, however it is laid out."""

import ast
import random
from collections import Counter

import pytest

from cli.project import REPOSITORY, Project
from cli.reformatting import comments_in, reformatted, saved

FIXTURES = {path.name: path.read_text() for path in sorted((REPOSITORY / "fixtures/before").glob("*.py"))}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The findings of the fixtures as they are committed, before and after fixing."""
    project = Project(tmp_path_factory.mktemp("plain").resolve())
    for name, text in FIXTURES.items():
        project.write(name, text)
    found = project.found()
    remaining = project.found("--fix", "--unsafe-fixes")
    assert len(remaining) < len(found)
    return found, remaining


@pytest.mark.parametrize("seed", range(6))
def test_fixes_parse_are_stable_and_keep_comments(project, plain, seed):
    found, remaining = plain
    sources = {}
    for name, text in FIXTURES.items():
        rng = random.Random(f"{seed} {name}")
        sources[name] = reformatted(text, rng)
        assert ast.dump(ast.parse(sources[name])) == ast.dump(ast.parse(text))
        project.write(name, saved(sources[name], rng))

    assert project.found() == found
    assert project.found("--fix", "--unsafe-fixes") == remaining
    for name, source in sources.items():
        fixed = (project.root / name).read_text(encoding="utf-8-sig")
        compile(fixed, name, "exec")
        assert not Counter(comments_in(source)) - Counter(comments_in(fixed)), name
    assert project.run("--diff", "--unsafe-fixes")[:2] == (0, b"")
