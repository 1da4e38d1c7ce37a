"""Each rule's docstring is its manual: the examples must be true, and the reference current."""

import re

import pytest
from cli.project import REPOSITORY, Project

import fxlint
from fxlint.engine.problems import INTERNAL_ERROR, LIMIT_EXCEEDED
from fxlint.registry import load_catalog, load_rules

CATALOG = load_catalog()
WITHOUT_EXAMPLES = (LIMIT_EXCEEDED.code, INTERNAL_ERROR.code)
"""No short file causes these. tests/cli provokes them."""


def example(code, heading):
    section = CATALOG[code].documentation.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.search(r"^```python\n(.*?)^```$", section, re.M | re.S)[1]


@pytest.mark.parametrize("code", CATALOG)
def test_the_documentation_has_its_parts(code):
    examples = [] if code in WITHOUT_EXAMPLES else ["Before", "After"]
    assert re.findall(r"^## (.*)", CATALOG[code].documentation, re.M) == ["Why", *examples, "Fix safety"]
    assert CATALOG[code].summary.endswith(".")


@pytest.mark.parametrize("rule", [r for r in load_rules() if r.code not in WITHOUT_EXAMPLES], ids=lambda r: r.code)
def test_before_is_flagged_and_after_is_clean(tmp_path, rule):
    def check(heading):
        return fxlint.check_source(example(rule.code, heading), tmp_path / "example.py", extend_select=[rule.code])

    flagged = [finding for finding in check("Before") if finding.code == rule.code]
    assert {finding.name for finding in flagged} == {rule.name}
    assert rule.fixable == "sometimes" or all(bool(f.fix) == (rule.fixable == "always") for f in flagged)
    assert check("After") == []


@pytest.mark.parametrize("rule", [r for r in load_rules() if r.fixable != "never"], ids=lambda r: r.code)
def test_after_is_what_the_fix_writes(tmp_path, rule):
    before, path = example(rule.code, "Before"), tmp_path / "example.py"
    fixed = fxlint.fix_source(before, path, extend_select=[rule.code], unsafe_fixes=True)
    assert fixed.source == example(rule.code, "After")


def test_the_reference_is_current(tmp_path):
    printed = Project(tmp_path).run("rule", "--all").out
    assert printed == (REPOSITORY / "docs/rules.md").read_text(), "run `fxlint rule --all > docs/rules.md`"


def test_the_rule_command_prints_the_docstring(tmp_path):
    project = Project(tmp_path)
    page = project.run("rule", "FX101").out
    assert page.startswith("# FX101 wrapped-postproc\n") and example("FX101", "Before") in page
    assert [line.split()[0] for line in project.run("rule").out.splitlines()] == list(CATALOG)
