"""Every wrong rewrite is caught by the check that is meant for it, and every right one passes."""

import pytest

from verify import dense_models, sparse_models
from verify.support import checks, compare_versions, failed_checks, needs_torch, needs_torchrec

pytestmark = needs_torch


def all_versions(models):
    return {**{name: versions for name, (_, versions) in models.WRONG.items()}, **models.RIGHT}


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    return compare_versions(tmp_path_factory.mktemp("dense"), all_versions(dense_models), "--stages", 3)


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    shared = {"shop_data.py": sparse_models.DATA}
    return compare_versions(
        tmp_path_factory.mktemp("sparse"), all_versions(sparse_models), "--stages", 2, shared=shared
    )


@pytest.mark.parametrize("name", dense_models.WRONG)
def test_wrong_rewrite_is_caught(dense, name):
    assert dense[name]["status"] == "failed"
    assert dense_models.WRONG[name][0] in failed_checks(dense[name])


@pytest.mark.parametrize("name", dense_models.RIGHT)
def test_right_rewrite_passes(dense, name):
    assert dense[name]["status"] == "passed", dense[name]["reason"]


@needs_torchrec
@pytest.mark.parametrize("name", sparse_models.WRONG)
def test_wrong_rewrite_of_a_torchrec_model_is_caught(sparse, name):
    assert failed_checks(sparse[name])[:1] == [sparse_models.WRONG[name][0]], sparse[name]["reason"]


@needs_torchrec
@pytest.mark.parametrize("name", sparse_models.RIGHT)
def test_right_rewrite_of_a_torchrec_model_passes(sparse, name):
    assert sparse[name]["status"] == "passed", sparse[name]["reason"]
    assert {checks(sparse[name])[check]["status"] for check in ("pipeline", "training", "stages", "fake-cuda")} == {
        "passed"
    }


def test_a_passing_model_has_every_check(dense):
    model = dense["sum_reordered"]
    names = ["determinism", "checkpoint", "outputs", "gradients", "buffers", "inputs", "trace", "stages", "fake-cuda"]
    assert [(check["name"], check["status"]) for check in model["checks"]] == [(name, "passed") for name in names]
    assert (model["model"], model["device"], model["source"]) == ("Tower", "cpu", "factory")
    assert 0 < checks(model)["outputs"]["max_abs_diff"] < 1e-5
    assert checks(model)["stages"]["detail"].startswith("3 stages over 3 micro-batches")
    assert "not a GPU run" in checks(model)["fake-cuda"]["detail"]
    assert dense.exit_code == 1


def test_a_difference_names_the_output_the_case_and_the_first_module(dense):
    outputs = checks(dense["behind_a_zero_weight"])["outputs"]
    assert outputs["detail"].startswith("output['logits'] differs by up to ")
    assert outputs["detail"].endswith(
        "(train mode, batch size 4); the first module whose output differs is `block.act`"
    )
    assert outputs["max_abs_diff"] > 1e-3
    assert "eval mode" in dense["only_in_eval_mode"]["reason"]
    assert "lacks `gain` and adds `scale`" in dense["renamed_parameter"]["reason"]


def test_an_error_points_at_its_line(dense):
    location = checks(dense["stops_tracing"])["trace"]["location"]
    assert "len(x)" in dense_models.WRONG["stops_tracing"][1][1].splitlines()[location["row"] - 1]


def test_an_obstacle_that_was_there_before_is_shown_but_not_blamed(dense):
    assert checks(dense["one_obstacle_fewer"])["trace"]["status"] == "preexisting"
    assert "the original fails this" in checks(dense["now_traces"])["trace"]["detail"]


@needs_torchrec
def test_lookups_are_counted_before_and_after(sparse):
    assert checks(sparse["both_moved"])["lookups"]["detail"] == "pipelined: 0 of 2 before, 2 of 2 after"
    assert checks(sparse["one_moved"])["lookups"]["status"] == "preexisting"
    assert sparse["one_moved"]["lookups"] == [
        {"name": "seen", "pipelined": True, "pipelined_before": False},
        {"name": "bought", "pipelined": False, "pipelined_before": False},
    ]


@needs_torchrec
def test_eager_equality_alone_misses_a_shared_postproc(sparse):
    shared = checks(sparse["postproc_shared_by_two_call_sites"])
    assert [shared[name]["status"] for name in ("outputs", "gradients", "pipeline")] == ["passed", "passed", "failed"]
