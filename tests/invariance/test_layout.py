"""Comments, docstrings, line breaks, the length of a function and the size of a file change no finding."""

import ast
from random import Random

import pytest

from invariance import layouts
from invariance.projects import PROJECTS, SEED, check, without_positions, write


@pytest.mark.parametrize("layout", layouts.LAYOUTS, ids=lambda layout: layout.__name__)
@pytest.mark.parametrize("name", PROJECTS)
def test_findings_and_tiers_stay(checked, root, name, layout):
    project = checked(name)
    files = dict(project.files)
    for file, text in project.files.items():
        if file.endswith(".py"):
            files[file] = layout(text, Random(f"{SEED} {file}"))

    before, after = (
        without_positions(project.findings, project.root),
        without_positions(check(write(root, files)), root),
    )

    assert before == after, f"lost {sorted(before - after)}, new {sorted(after - before)}"


@pytest.mark.parametrize(
    "layout", [layouts.misleading_comments, layouts.one_token_a_line, layouts.fewest_lines, layouts.random_spacing]
)
def test_a_layout_changes_the_text_and_keeps_the_tree(layout):
    text = layouts.bare(PROJECTS["fixtures"]()["clicks.py"] + "label = f'{ROWS:>{3}} {{rows}}'\n", None)
    changed = layout(text, Random(SEED))
    assert changed != text
    assert ast.dump(ast.parse(changed)) == ast.dump(ast.parse(text))
