import json
import re
import sqlite3
from contextlib import closing
from importlib.metadata import distribution
from urllib.parse import unquote

import pytest
from jsonschema import Draft7Validator, FormatChecker
from junitparser import JUnitXml

from cli.models import CHILD_LOOP, CLEAN, DEFECT, WRAPPED, commented, row_of

ODD_NAME = "mod\u00e8le [1], 100%: <a&b> #x.py"
ODD_TEXT = "[bold]50%[/] {0} [a](1) <&> ]]> \x1b[31m \x07\n::error::forged \u00e9"
ROW = row_of(DEFECT)


@pytest.fixture
def odd(project):
    """A finding whose path and message hold what each format must escape."""
    project.write(ODD_NAME, CHILD_LOOP)
    project.add_rule(f"return [self.found(span, message={ODD_TEXT!r}) for span in spans(file, 'ReLU')]")
    return lambda name, **options: project.run("--select", "TST", "--output-format", name, **options).out


@pytest.fixture(scope="module")
def sarif_schema():
    """Read from the package's store, because its own interface would go to the network."""
    store = distribution("schemastore").locate_file("schemastore/cache.sqlite")
    title = b'"title": "Static Analysis Results Format (SARIF) Version 2.1.0 JSON Schema"'
    with closing(sqlite3.connect(f"file:{store}?immutable=1", uri=True)) as database:
        (record,) = database.execute("select value from responses where instr(value, ?)", [title]).fetchone()
    text = record[record.rindex(b"{", 0, record.index(title)) :].decode(errors="replace")
    return Draft7Validator(json.JSONDecoder().raw_decode(text)[0], format_checker=FormatChecker())


def replaced(source, edits):
    """Apply (start, end, text) edits, with positions as one-based (row, column)."""
    starts = [0, 0, *(match.end() for match in re.finditer("\n", source))]
    for (row, column), (end_row, end_column), text in sorted(edits, key=lambda edit: edit[:2])[::-1]:
        source = source[: starts[row] + column - 1] + text + source[starts[end_row] + end_column - 1 :]
    return source


def test_full_shows_the_line_the_lookup_and_the_remedy(project):
    project.write("model.py", WRAPPED)
    shown = project.run().out
    assert f"--> model.py:{ROW}:20\n" in shown
    assert f"{ROW} |         {DEFECT}\n   | {' ' * 19}{'^' * 27}\n" in shown
    assert re.search(r"\nnote: .*\n.*\n.*\n.* return self.ebc\(features\).*\n +\| +-+\n", shown)
    assert "\nhelp: " in shown and "\nfix: " in shown and "[*] 1 fixable with the `--fix` option." in shown


def test_carets_line_up_under_wide_characters_and_tabs(project):
    project.write("model.py", WRAPPED.replace("features = ", "\u7279\u5f81 = features = ").replace("    ", "\t"))
    assert f"   | {' ' * 26}^" in project.run().out


def test_json_has_ruffs_fields_and_edits_that_give_the_fix(project, fixed_model):
    path = project.write("model.py", WRAPPED)
    (finding,) = project.json()
    expected = {"code": "FX101", "name": "wrapped-postproc", "severity": "error", "filename": str(path), "cell": None}
    assert finding.items() >= {**expected, "noqa_row": ROW, "url": None}.items()
    assert (finding["location"], finding["end_location"]) == ({"row": ROW, "column": 20}, {"row": ROW, "column": 47})
    assert finding["advice"] and finding["notes"] and finding["fix"]["applicability"] == "safe"
    edits = [
        (*(tuple(e[key].values()) for key in ("location", "end_location")), e["content"])
        for e in finding["fix"]["edits"]
    ]
    assert replaced(WRAPPED, edits) == fixed_model


def test_json_keeps_odd_text(odd):
    (finding,) = json.loads(odd("json"))
    assert finding["message"] == ODD_TEXT and finding["filename"].endswith(ODD_NAME)


def test_concise_keeps_a_finding_on_one_line_in_any_locale(odd):
    line = odd("concise", env={"PYTHONIOENCODING": "ascii"}).splitlines()[0]
    assert line.endswith(r"TST001 [bold]50%[/] {0} [a](1) <&> ]]> \x1b[31m \x07\n::error::forged \xe9")


def test_github(odd):
    (line,) = odd("github").splitlines()
    properties, message = re.fullmatch(r"::error ([^:]*)::(.*)", line).groups()
    values = {key: unquote(value) for key, value in (pair.split("=", 1) for pair in properties.split(","))}
    assert values == {
        **{"title": "fxlint (TST001)", "file": ODD_NAME},
        **{"line": "8", "endLine": "8", "col": "26", "endColumn": "30"},
    }
    assert "50%25" in message and "%0A::error::forged" in message and "\x1b" not in message


def test_ci_paths_start_at_the_repository(project):
    project.write("sub/model.py", WRAPPED)
    env = {"GITHUB_WORKSPACE": str(project.root), "CI_PROJECT_DIR": str(project.root)}
    assert "file=sub/model.py," in project.run("--output-format", "github", cwd="sub", env=env).out
    assert '"path": "sub/model.py"' in project.run("--output-format", "gitlab", cwd="sub", env=env).out


def test_gitlab(odd):
    (issue,) = json.loads(odd("gitlab"))
    assert issue.keys() == {"description", "check_name", "fingerprint", "severity", "location"}
    assert issue["severity"] in ("info", "minor", "major", "critical", "blocker") and ODD_TEXT in issue["description"]
    assert issue["location"] == {"path": ODD_NAME, "lines": {"begin": 8, "end": 8}}


def test_gitlab_fingerprints_are_distinct_and_follow_moved_lines(project):
    def fingerprints(source):
        project.write("stack.py", source)
        return [issue["fingerprint"] for issue in project.json("--select", "TST", "--output-format", "gitlab")]

    project.add_rule("return [self.found(span) for span in spans(file, 'nn.')]")
    first = fingerprints(CHILD_LOOP)
    assert len(set(first)) == 3 and first == fingerprints("\n\n" + CHILD_LOOP)


def test_junit(odd):
    report = JUnitXml.fromstring(odd("junit").encode())
    (suite,) = report
    (case,) = suite
    assert (report.tests, report.failures, suite.name) == (1, 1, ODD_NAME)
    assert case.result[0].type == "TST001" and "<&> ]]> \\x1b[31m" in case.result[0].message


def test_sarif_is_valid_and_its_fix_is_the_fix(project, sarif_schema, fixed_model):
    project.write("model.py", WRAPPED.replace("\n", "\r\n"))
    project.write("z_broken.py", "def f(:\n")
    log = project.json("--output-format", "sarif")
    sarif_schema.validate(log)
    assert [rule["id"] for rule in log["runs"][0]["tool"]["driver"]["rules"]] == ["FX001", "FX101"]
    (change,) = log["runs"][0]["results"][0]["fixes"][0]["artifactChanges"]
    regions = [(each["deletedRegion"], each["insertedContent"]["text"]) for each in change["replacements"]]
    edits = [((r["startLine"], r["startColumn"]), (r["endLine"], r["endColumn"]), text) for r, text in regions]
    assert replaced(project.read("model.py"), edits) == fixed_model.replace("\n", "\r\n")


def test_sarif_escapes_paths_placeholders_and_links(odd, sarif_schema):
    log = json.loads(odd("sarif"))
    sarif_schema.validate(log)
    (result,) = log["runs"][0]["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w%.]+", uri, re.ASCII) and unquote(uri) == ODD_NAME
    assert r"{{0}} \[a\](1)" in result["message"]["text"]


def test_reports_of_a_clean_project_are_valid(project, sarif_schema):
    project.write("model.py", CLEAN)
    sarif_schema.validate(project.json("--output-format", "sarif"))
    assert project.json() == project.json("--output-format", "gitlab") == []
    assert project.run("--output-format", "github").out == ""
    assert JUnitXml.fromstring(project.run("--output-format", "junit").raw).failures == 0


@pytest.mark.parametrize("args", [[], ["--diff"]])
def test_colour_is_only_for_a_terminal_and_source_stays_text(project, args):
    project.write("model.py", commented("# [red]x[/red] \x1b[2J"))
    coloured = project.in_terminal(*args)
    assert "\x1b[" in coloured and "\x1b[2J" not in coloured and r"[red]x[/red] \x1b[2J" in coloured
    assert "\x1b" not in project.in_terminal(*args, NO_COLOR="1")


def test_a_pipe_gets_no_escape_codes(project):
    project.write("model.py", commented("# \x1b[2J"))
    assert "\x1b" not in project.run().out


def test_a_long_run_shows_progress_only_on_a_terminal(project):
    for name in "ab":
        project.write(f"{name}.py", CHILD_LOOP)
    project.add_rule("time.sleep(1.1 if file.path.name == 'a.py' else 0)")
    assert re.search(r"Checking.*1/2", project.in_terminal("--no-cache"))
    assert project.run("--no-cache").err == ""


def test_sarif_paths_start_at_the_top_of_the_repository(project):
    project.write("shop/model.py", WRAPPED)
    project.git("init")
    (result,) = project.json("--output-format", "sarif", cwd="shop")["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "shop/model.py"
    assert re.fullmatch(r"[0-9a-f]+:1", result["partialFingerprints"]["primaryLocationLineHash"])


@pytest.mark.parametrize("name", ['say "hi".py', "tab\there.py", "new\nline.py", "back\\slash.py", "modèle un.py"])
def test_git_applies_the_diff_of_an_odd_name(project, fixed_model, name):
    project.write(name, WRAPPED)
    project.write("fix.patch", project.run("--diff").raw)
    project.git("apply", "-p0", "fix.patch")
    assert project.read(name) == fixed_model
