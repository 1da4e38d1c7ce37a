"""What holds for the fixes of every fixture, however it is laid out."""

import ast
import random
from collections import Counter

import pytest

from cli.project import REPOSITORY, Project
from cli.reformatting import comments_in, reformatted, saved

FIXTURES = {path.name: path.read_text() for path in sorted((REPOSITORY / "fixtures/before").glob("*.py"))}


def text_of(project, name):
    return (project.root / name).read_text(encoding="utf-8-sig")


def trees_of(project):
    """Docstrings are left out, since a generated one follows the file's indentation."""
    trees = {name: ast.parse(text_of(project, name)) for name in FIXTURES}
    for node in (node for tree in trees.values() for node in ast.walk(tree)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = None
    return {name: ast.unparse(tree) for name, tree in trees.items()}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """The findings, the fixed code and the remaining findings of the fixtures as they are committed."""
    project = Project(tmp_path_factory.mktemp("plain").resolve())
    for name, text in FIXTURES.items():
        project.write(name, text)
    found = project.found()
    remaining = project.found("--fix", "--unsafe-fixes")
    assert len(remaining) < len(found)
    return found, trees_of(project), remaining


@pytest.mark.parametrize("seed", range(6))
def test_fixes_parse_are_stable_and_keep_comments(project, plain, seed):
    found, fixed, remaining = plain
    sources = {}
    for name, text in FIXTURES.items():
        rng = random.Random(f"{seed} {name}")
        sources[name] = reformatted(text, rng)
        assert ast.dump(ast.parse(sources[name])) == ast.dump(ast.parse(text))
        project.write(name, saved(sources[name], rng))

    assert project.found() == found
    assert project.found("--fix", "--unsafe-fixes") == remaining
    assert trees_of(project) == fixed
    for name, source in sources.items():
        assert not Counter(comments_in(source)) - Counter(comments_in(text_of(project, name))), name
    assert project.run("--diff", "--unsafe-fixes")[:2] == (0, b"")
