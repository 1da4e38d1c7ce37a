"""The gate of `--fix --verify`, given right and wrong fixes by a rewriter that replaces text."""

import contextlib
import io
from typing import NamedTuple

import pytest

from fxlint.config import load_settings
from fxlint.engine.fixing.rewrite import FixId, Rewrite
from fxlint.findings import Finding, Position, Span
from fxlint.verify.gate import verified_rewrite
from verify.dense_models import SMALL, TOWER
from verify.support import contents, edited, needs_torch, write_project

pytestmark = needs_torch


class Replacement(NamedTuple):
    file: str
    scope: str
    old: str
    new: str


HELPERS = """\
def centre(x, exact=False):
    if exact:
        return x - x.double().mean(1, keepdim=True)
    return x - x.mean(1, keepdim=True)


def double(x):
    return x + x


def unused(x):
    return x * 1
"""

FILES = {
    "tower.py": TOWER,
    "untraceable.py": edited(
        TOWER, "x.size(0)", "len(x)", "        return {", "        assert x.dim() == 2\n        return {"
    ),
    "helpers.py": HELPERS,
    "user.py": edited(
        SMALL, "import nn\n", "import nn\nfrom helpers import *\n", "layer(x)", "layer(double(centre(x)))"
    ),
    "needs_width.py": edited(SMALL[: SMALL.index("def build")], "(self):", "(self, width):"),
    "spare_part.py": edited(
        SMALL,
        "def build():\n    return Small()",
        "class Whole(nn.Linear):\n    def __init__(self):\n        super().__init__(4, 4)\n"
        "        self.spare = Small()\n\n\ndef build():\n    return Whole()",
    ),
    "namesake.py": "import tower\nfrom torch import nn\nclass Block(nn.Sequential):\n    def __init__(self, n): ...\n",
    "unrelated.py": "raise SystemExit\n" + SMALL,
}

FIXES = {
    "pins_children": Replacement("tower.py", "Block.forward", "self.children()", "(self.hidden, self.act)"),
    "detaches": Replacement("tower.py", "Tower.forward", "self.block(hidden)", "self.block(hidden.detach())"),
    "indexes": Replacement("tower.py", "Tower.forward", "weights.unsqueeze(1)", "weights[:, None]"),
    "freezes_size": Replacement("tower.py", "Tower.forward", "x.size(0)", "4"),
    "leaves_an_obstacle": Replacement("untraceable.py", "Tower.forward", "len(x)", "x.size(0)"),
    "right_for_importer": Replacement("helpers.py", "centre", "x.mean(1, keepdim=True)", "x.mean(1)[:, None]"),
    "run_only_by_itself": Replacement("spare_part.py", "Small.forward", "squeeze(1)", "flatten()"),
    "wrong_for_importer": Replacement("helpers.py", "double", "x + x", "x * x"),
    "in_a_branch_not_taken": Replacement("helpers.py", "centre", "x.double()", "x.half()"),
    "in_a_function_not_called": Replacement("helpers.py", "unused", "x * 1", "x"),
    "in_a_model_without_inputs": Replacement("needs_width.py", "Small.forward", "squeeze(1)", "flatten()"),
}


def run_gate(folder, names, **flags):
    def rewriter(left_out):
        rewrite = Rewrite({}, {}, [], [])
        for name in names:
            file, scope, old, new = FIXES[name]
            path = folder / file
            fix = FixId("FX999", path, scope, name)
            finding = Finding("FX999", name, Span(path, Position(1, 1), Position(1, 1)), name, scope=scope)
            if fix in left_out:
                rewrite.remaining.append(finding)
                continue
            source = rewrite.after.get(path, rewrite.before.setdefault(path, path.read_bytes()))
            rewrite.after[path] = edited(source.decode(), old, new).encode()
            rewrite.applied.append((fix, finding))
        return rewrite

    before = contents(write_project(folder, FILES))
    with contextlib.redirect_stderr(io.StringIO()) as report, contextlib.redirect_stdout(io.StringIO()) as output:
        rewrite, has_passed = verified_rewrite(rewriter, load_settings(folder), {"device": "cpu", **flags})
    assert (contents(folder), output.getvalue()) == (before, "")
    return [fix.flagged_code for fix, _ in rewrite.applied], has_passed, report.getvalue()


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return run_gate(tmp_path_factory.mktemp("gate"), list(FIXES))


def test_only_the_fixes_that_passed_are_let_through(mixed):
    applied, has_passed, report = mixed
    assert applied == ["pins_children", "indexes", "leaves_an_obstacle", "right_for_importer", "run_only_by_itself"]
    assert not has_passed
    assert report.endswith("5 fixes verified, 6 not written.\n")


def test_each_fix_at_fault_is_reported_with_its_check(mixed):
    faults = [line for line in mixed[2].splitlines() if "at fault" in line]
    assert len(faults) == 3
    for expected in ("tower.py fails `gradients`", "tower.py fails `outputs`", "user.py fails `outputs`"):
        assert any(expected in line for line in faults)


def test_a_fix_that_nothing_ran_is_unverified_and_says_what_to_add(mixed):
    unverified = [line for line in mixed[2].splitlines() if "unverified" in line]
    assert len(unverified) == 3
    assert any("`return x - x.half().mean(1, keepdim=True)` in `centre` never ran" in line for line in unverified)
    assert "give `--run` a trainer" in mixed[2]
    assert "Its constructor needs `width`" in mixed[2]


def test_each_written_fix_names_what_verified_it(mixed):
    verified = [line for line in mixed[2].splitlines() if "fix verified by" in line]
    assert len(verified) == 5 and "helpers.py:1: FX999 fix verified by Small in" in verified[3]


def test_the_figures_are_those_of_what_is_written(mixed):
    written = mixed[2].partition("With the fixes that are written:")[2]
    assert " 0 failed" in written and "FAILED" not in written


def test_a_model_that_the_change_cannot_reach_is_left_alone(mixed):
    assert "unrelated" not in mixed[2]
    assert "namesake" not in mixed[2]


def test_right_fixes_pass(tmp_path):
    applied, has_passed, _ = run_gate(tmp_path, ["pins_children", "right_for_importer"], require_verified=True)
    assert (applied, has_passed) == (["pins_children", "right_for_importer"], True)


def test_no_fixes_start_no_worker(tmp_path):
    assert run_gate(tmp_path, []) == ([], True, "No fix applies, so there is nothing to verify.\n")
