import json

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from cli.models import DEFECT, IMPORTS, RANKER, TRIM, WRAPPED, commented

MAGICS = [
    "%matplotlib inline\n!pip install \\\n   it's(\nfiles = !ls\ntorch.add?",
    "%%bash\necho $(date)",
    "%%time\nfor i in range(2):\n    %time i\nx = (1\n     % 2)\ntext = '''\n!kept\n'''",
    "pip install torch",
    "await work()",
    "",
]


def notebook(ranker=RANKER):
    output = new_output("stream", text='caf\u00e9 "source": [1e5]\n')
    cells = [
        new_markdown_cell("# Caf\u00e9"),
        new_code_cell((IMPORTS + TRIM).strip(), outputs=[output], execution_count=3),
        new_code_cell(ranker.strip(), metadata={"tags": ["model"], "scale": 1e-7}),
        *map(new_code_cell, MAGICS),
    ]
    return nbformat.writes(new_notebook(cells=cells)) + "\n"


def test_a_finding_is_placed_in_its_cell(project):
    project.write("train.ipynb", notebook())
    (finding,) = project.json()
    assert (finding["code"], finding["cell"], finding["location"]) == ("FX101", 3, {"row": 7, "column": 20})
    shown = project.run().out
    assert "train.ipynb:cell 3:7:20" in shown and f"7 |         {DEFECT}" in shown


@pytest.mark.parametrize(
    "save",
    [
        lambda value: json.dumps(value, indent=1, ensure_ascii=False) + "\n",
        lambda value: json.dumps(value, indent=2).replace("\n", "\r\n"),
        lambda value: json.dumps(value, separators=(",", ":")),
        lambda value: json.dumps({**value, "cells": [{**c, "source": "".join(c["source"])} for c in value["cells"]]}),
    ],
    ids=["jupyter", "windows", "compact", "source-strings"],
)
def test_a_fix_changes_only_the_source_of_its_cells(project, fixed_model, save):
    before = json.loads(notebook())
    project.write("train.ipynb", save(before))
    assert project.found("--fix") == []
    nbformat.validate(nbformat.reads(project.read("train.ipynb"), 4))
    sources = ["".join(cell["source"]) for cell in json.loads(project.read("train.ipynb"))["cells"][1:3]]
    assert "\n".join(sources).split() == fixed_model.split()
    for cell, source in zip(before["cells"][1:3], sources, strict=True):
        cell["source"] = source.splitlines(keepends=True)
    assert project.read("train.ipynb") == save(before)


def test_comments_are_read_added_and_removed_in_cells(project):
    project.write("train.ipynb", notebook(RANKER + "# fxlint: ignore[FX103]"))
    assert project.run("--add-noqa").code == 0
    assert project.found("--select", "ALL", "--fix") == []
    assert (
        "".join(json.loads(project.read("train.ipynb"))["cells"][2]["source"])
        == commented("# noqa: FX101", RANKER).strip()
    )


def test_a_syntax_error_names_its_cell(project):
    project.write("train.ipynb", notebook("x = 1\ndef f:"))
    assert project.run("--output-format", "concise").out.startswith("train.ipynb:cell 3:2:6: FX001")


def test_other_languages_and_empty_notebooks_pass(project):
    metadata = {"kernelspec": {"name": "ir", "display_name": "R", "language": "R"}}
    project.write("r.ipynb", nbformat.writes(new_notebook(cells=[new_code_cell("x <- 1 %in% y")], metadata=metadata)))
    project.write("new.ipynb", "")
    project.write("old.ipynb", json.dumps({"nbformat": 3, "worksheets": [WRAPPED]}))
    assert project.found() == ["old.ipynb:FX002"]
