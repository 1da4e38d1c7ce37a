import pytest

from cli.models import BASE, CHILD_LOOP, CLEAN, DEFECT, SUBCLASS, WRAPPED, commented

SPREAD = "features = trim(  {}\n            batch.sparse_features,  {}\n        )  {}"

SILENCED = [
    commented("# noqa"),
    commented("#NOQA:FX101"),
    commented("# noqa: E501, FX101 because of reasons"),
    commented("# type: ignore  # noqa: FX101"),
    commented("# fxlint: ignore[FX101]"),
    commented("# fxlint: ignore[FX103, wrapped-postproc] reason"),
    WRAPPED.replace(DEFECT, SPREAD.format("# noqa: FX101", "", "")),
    WRAPPED.replace(DEFECT, SPREAD.format("", "# fxlint: ignore[FX101]", "")),
    WRAPPED.replace(DEFECT, SPREAD.format("", "", "# noqa: FX101")),
    WRAPPED.replace(DEFECT, f"# fxlint: ignore[FX101]\n        # More words.\n        {DEFECT}"),
    "# fxlint: noqa\n" + WRAPPED,
    "# fxlint: noqa: FX101\n" + WRAPPED,
    WRAPPED + "# fxlint: file-ignore[FX101]",
    CHILD_LOOP.replace("children():", "children():  # noqa: FX103"),
    commented("# noqa: FX101").replace("\n", "\r\n"),
]
REPORTED = [
    commented("# noqa: E501"),
    commented("# noqa: FX1"),
    commented("# noqa: fx101"),
    commented("# noqable"),
    commented("# fxlint: ignore[FX103]"),
    commented("# fxlint: ignore[FX101"),
    commented('; text = "# noqa"'),
    WRAPPED.replace(DEFECT, f"# noqa\n        {DEFECT}"),
    WRAPPED.replace("(self, batch):", "(self, batch):  # noqa"),
    WRAPPED.replace("import torch\n", "import torch  # fxlint: noqa\n"),
    "# fxlint: noqa: FX103\n" + WRAPPED,
    "# ruff: noqa\n# flake8: noqa\n" + WRAPPED,
    CHILD_LOOP.replace("layer(x)", "layer(x)  # noqa: FX103"),
]


def write_all(project, sources):
    names = [f"case{index:02}.py" for index in range(len(sources))]
    for name, source in zip(names, sources, strict=True):
        project.write(name, source)
    return names


def test_suppressed_findings_are_neither_reported_nor_fixed(project):
    names = write_all(project, SILENCED)
    assert project.found("--fix", "--unsafe-fixes") == []
    assert [project.read(name) for name in names] == SILENCED
    assert len(project.found("--ignore-noqa")) == len(SILENCED)


def test_other_comments_silence_nothing(project):
    names = write_all(project, REPORTED)
    assert [found.partition(":")[0] for found in project.found()] == names


def test_the_comment_belongs_in_the_file_of_the_finding(project):
    project.write("base.py", BASE)
    project.write("model.py", "# fxlint: noqa\n" + SUBCLASS)
    assert project.found("model.py") == ["base.py:FX101"]
    project.write("base.py", commented("# noqa: FX101", BASE))
    assert project.found("model.py") == []


def test_unused_suppressions_are_removed_and_the_rest_of_the_comment_stays(project):
    cases = {
        commented("# noqa: FX101", CLEAN): CLEAN,
        commented("# noqa: E501, FX101", CLEAN): commented("# noqa: E501", CLEAN),
        commented("# noqa: FX101 was slow", CLEAN): commented("# was slow", CLEAN),
        commented("# fxlint: ignore[FX101]  # type: ignore", CLEAN): commented("# type: ignore", CLEAN),
        commented("# fxlint: ignore[FX101, FX103, FX999]"): commented("# fxlint: ignore[FX101]"),
        "# fxlint: noqa\n" + CLEAN: CLEAN,
    }
    names = write_all(project, cases)
    assert project.found() == []
    assert project.found("--extend-select", "FX005") == [f"{name}:FX005" for name in names]
    assert project.found("--extend-select", "FX005", "--fix") == []
    assert [project.read(name) for name in names] == list(cases.values())


@pytest.mark.parametrize("args", [["--extend-select", "FX005"], ["--select", "FX005", "base.py"]])
def test_a_comment_is_used_even_if_this_run_leaves_out_its_rule_or_its_model(project, args):
    project.write("base.py", commented("# noqa: FX101", BASE) + "A = 1  # noqa\nB = 2  # noqa: E501\n")
    project.write("model.py", SUBCLASS)
    assert project.found(*args) == []


def test_add_noqa(project):
    cases = {
        WRAPPED: commented("# noqa: FX101"),
        commented("# noqa: E501 long"): commented("# noqa: E501, FX101 long"),
        commented("# Why."): commented("# Why.  # noqa: FX101"),
    }
    names = write_all(project, cases)
    run = project.run("--add-noqa")
    assert (run.code, run.err) == (0, "Added 3 noqa directives.\n")
    assert [project.read(name) for name in names] == list(cases.values())
