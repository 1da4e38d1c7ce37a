"""A model that its project exports is exported, and its program is compared with eager."""

import pytest

from verify.support import Verification, checks, compare_versions, needs_torch, write_project

pytestmark = needs_torch

ROWS = 'Dim("rows")'


@pytest.fixture(scope="module")
def verified(tmp_path_factory):
    from export.referee import model

    models = {
        "sound": model("y = y / x.size(0)", rows=ROWS),
        "for_onnx": model("if not torch.onnx.is_in_onnx_export():\n    assert y.isfinite().all().numpy()").replace(
            "torch.export.export(", "torch.onnx.export("
        ),
        "stops": model("if y.sum() > 0:\n    y = y + 1"),
        "frozen": model("y = y * random.random()"),
        "wrong_beside_a_large_value": model("y = torch.cat([y * 0 + 1e6, y * 0 + random.random() / 10], 1)\nreturn y"),
        "specialised": model("y = y / len(x)", rows=ROWS),
        "wrong_at_one_row": model("if x.size(0) > 1:\n    y = y - y.mean(0)", rows=ROWS),
    }
    files = {f"{name}.py": source for name, source in models.items()}
    return Verification(write_project(tmp_path_factory.mktemp("exported"), files))


def test_the_program_is_run_at_other_sizes(verified):
    check = checks(verified["sound"])["export"]
    assert check["status"] == "passed" and "`rows` at 9" in check["detail"]
    assert "trace" not in checks(verified["sound"])


def test_a_model_for_onnx_is_captured_with_its_flag_set(verified):
    assert checks(verified["for_onnx"])["export"]["status"] == "passed"


@pytest.mark.parametrize(
    ("name", "detail", "agrees"),
    [
        ("stops", "the export stops", True),
        ("frozen", "against eager", True),
        ("wrong_beside_a_large_value", "against eager", True),
        ("specialised", "the export stops", True),
        ("wrong_at_one_row", "`rows` at 1", False),
    ],
)
def test_a_failure_says_what_went_wrong(verified, name, detail, agrees):
    check = checks(verified[name])["export"]
    assert check["status"] == "failed" and detail in check["detail"]
    assert verified[name]["static"]["agrees"] is agrees


def test_a_change_that_stops_the_export_fails(tmp_path):
    from export.referee import model

    where, branch = model("y = torch.where(y.sum() > 0, y * 2, y)"), model("y = y * 2 if y.sum() > 0 else y")
    found = compare_versions(tmp_path, {"broken": (where, branch), "mended": (branch, where)})
    assert (found["broken"]["status"], found["mended"]["status"]) == ("failed", "passed")
    assert "the original fails this" in checks(found["mended"])["export"]["detail"]


def test_a_command_that_exports_is_watched(tmp_path):
    from export.referee import model

    write_project(tmp_path, {"ship.py": model("y = y * 2") + "\n\nexported()\n"})
    report = Verification(tmp_path, "--run", "python ship.py")["python ship.py"]
    assert checks(report)["trace"]["status"] == "passed" and "`Model` under export" in checks(report)["trace"]["detail"]


def test_a_finding_that_holds_only_under_fx_excuses_no_export(tmp_path):
    from export.referee import model

    both = "\n\ndef traced():\n    return torch.fx.symbolic_trace(build())\n"
    # The checker sees the first statement stop fx, and cannot read the second, which stops the export.
    body = "y = y + torch.Tensor.tanh(y)\ny = y + 0 * eval('{}')"
    before, after = (model(body.format(each)) + both for each in ("int(ids.max())", "bool(y.sum())"))
    found = compare_versions(tmp_path, {"stops_anew": (before, after)})["stops_anew"]
    assert [each["code"] for each in found["static"]["findings"]] == ["FX208"]
    assert checks(found)["export"]["status"] == "failed"
