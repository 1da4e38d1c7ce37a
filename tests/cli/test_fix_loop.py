from pathlib import Path

import pytest

from cli.models import BASE, CHILD_LOOP, CLEAN, SUBCLASS, WRAPPED
from fxlint.engine.fixing.apply import Batch
from fxlint.findings import Edit, Fix, Position, Span
from fxlint.source.document import Documents
from fxlint.source.errors import EditError

PATH = Path("/project/file.py")


def edit(start, end, content):
    return Edit(Span(PATH, Position(*start), Position(*end)), content)


def applied(saved, *fixes):
    batch = Batch(fix if isinstance(fix, Fix) else Fix("", tuple(fix)) for fix in fixes)
    return batch.apply_to(PATH, Documents({PATH: saved}))


def test_insertions_at_one_place_keep_their_order_and_a_shared_edit_is_made_once():
    shared, replacing = edit((1, 1), (1, 1), "import z\n"), edit((1, 1), (1, 2), "c")
    first, second = edit((1, 1), (1, 1), "b\n"), edit((1, 1), (1, 1), "a\n")
    assert applied(b"x\n", [replacing], [shared, first], [shared, second]) == b"import z\nb\na\nc\n"


def test_a_fix_that_overlaps_or_shares_a_claim_waits_as_a_whole():
    first = Fix("", (edit((1, 1), (1, 4), "one"),), claims=frozenset({"name"}))
    inside = [edit((2, 1), (2, 1), "no"), edit((1, 2), (1, 2), "no")]
    claiming = Fix("", (edit((2, 1), (2, 1), "no"),), claims=frozenset({"name"}))
    assert applied(b"abc\nd\n", first, inside, claiming, [edit((1, 4), (1, 4), "s")]) == b"ones\nd\n"


def test_lines_added_at_an_unended_end_leave_it_unended():
    assert applied(b"a\r\nb", [edit((2, 2), (2, 2), "\nc\nd\n")]) == b"a\r\nb\r\nc\r\nd"


@pytest.mark.parametrize(
    ("saved", "edits", "cause"),
    [
        (b"x\n", [edit((1, 1), (1, 2), "(")], "would not parse"),
        (b"x\n", [edit((1, 1), (1, 2), "return")], "would not compile"),
        (b"x\n", [edit((9, 1), (9, 1), "y")], "outside the text"),
        (b"xyz\n", [edit((1, 1), (1, 3), "a"), edit((1, 2), (1, 4), "b")], "overlap"),
        (b"# coding: ascii\nx\n", [edit((2, 1), (2, 2), "\u00e9")], "cannot be written in ascii"),
        (b"# coding: cp932\nx  # \x87\x90\n", [edit((2, 1), (2, 2), "y")], "would change other bytes"),
    ],
)
def test_an_edit_that_would_do_damage_is_refused(saved, edits, cause):
    with pytest.raises(EditError, match=cause):
        applied(saved, edits)


def test_passes_repeat_until_stable(project):
    project.write("stack.py", CHILD_LOOP + "# " + "+" * 120 + "\n")
    project.add_rule("return [self.found(span, Edit(span, '-')) for span in spans(file, '+')]")
    assert "(120 fixed, 0 remaining)" in project.run("--select", "TST", "--fix").out
    assert project.read("stack.py") == CHILD_LOOP + "# " + "-" * 120 + "\n"


@pytest.mark.parametrize("changes", ["[('+', '++')]", "[('+', '-'), ('-', '+')]"], ids=["growing", "cycling"])
def test_fixes_that_never_settle_leave_their_file_alone(project, changes):
    project.write("stack.py", CHILD_LOOP + "# +\n")
    project.add_rule(f"return [self.found(s, Edit(s, new)) for old, new in {changes} for s in spans(file, old)]")
    run = project.run("--select", "TST", "--fix")
    assert run.code == 1 and "stack.py was left as it is: its fixes keep calling for more" in run.err
    assert project.read("stack.py") == CHILD_LOOP + "# +\n"


def test_a_fix_that_breaks_the_syntax_is_named_and_the_others_are_made(project, fixed_model):
    project.write("model.py", WRAPPED)
    project.add_rule("return [self.found(span, Edit(span, '(')) for span in spans(file, 'values')]")
    run = project.run("--fix")
    assert run.code == 1 and "the fix for TST001 was not applied: the result would not parse" in run.err
    assert project.read("model.py") == fixed_model


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= batch.sparse_features", "= (batch.sparse_features).permute([0])", "was withdrawn: it would cause FX105"),
        ("EmbeddingBagCollection(tables)", "nn.Identity()", "would go from pipelined to unknown"),
    ],
)
def test_fixes_that_would_cost_a_lookup_its_pipelining_are_given_up(project, fixed_model, old, new, message):
    project.write("fine.py", CLEAN)
    project.write("model.py", WRAPPED)
    project.add_rule(
        f"""
        for span in spans(file, {old!r}) if file.path.name == "fine.py" else ():
            yield self.found(span, Edit(span, {new!r}))
        """
    )
    run = project.run("--select", "TST,FX101", "--fix")
    assert "fine.py" in run.err and message in run.err
    assert (run.code, project.read("fine.py"), project.read("model.py")) == (1, CLEAN, fixed_model)


def test_a_defect_that_several_files_reach_is_reported_and_fixed_once(project):
    project.write("base.py", BASE)
    project.write("one.py", SUBCLASS)
    project.write("two.py", SUBCLASS)
    assert project.found("one.py", "two.py") == ["base.py:FX101"]
    assert "(1 fixed, 0 remaining)" in project.run("--fix", "one.py", "two.py").out
    assert project.found() == []


def test_an_internal_error_names_the_file_and_the_rule_and_the_rest_goes_on(project):
    project.write("a.py", WRAPPED)
    project.write("b.py", WRAPPED)
    project.add_rule("1 / (file.path.name != 'a.py')")
    assert project.found() == ["a.py:FX004", "a.py:FX101", "b.py:FX101"]
    crash = project.json()[0]
    assert "rule TST001 failed with ZeroDivisionError" in crash["message"] and "probe.py" in crash["advice"]


def test_fixing_a_helper_leaves_the_models_that_use_it_alone(project):
    project.write("helper.py", "def scale(x):\n    return x * len(x.relu())\n")
    model = "from torch import nn\nfrom helper import scale\n\n\nclass Net(nn.Module):\n    def forward(self, x):\n"
    model += "        return scale(x) / len(x.tanh())\n"
    project.write("net.py", model)
    run = project.run("--fix", "--unsafe-fixes", "--output-format", "concise", "helper.py")
    assert "len(" not in project.read("helper.py") and project.read("net.py") == model
    assert "net.py:7:27: FX205 [*]" in run.out and "if those files are named" in run.out


def test_a_fix_that_would_bring_a_new_finding_is_not_applied(project):
    source = "import torch\n\nclass M(torch.nn.Module):\n    def forward(self, x):\n        return x + OLD\n"
    project.write("model.py", source)
    project.add_rule('return [self.found(at, Edit(at, "(2 if x.sum() else 1)")) for at in spans(file, "OLD")]')
    project.write("pyproject.toml", project.read("pyproject.toml") + 'unfixable = ["FX"]\n')
    assert "it would cause FX201" in project.run("--fix").err
    assert project.read("model.py") == source
