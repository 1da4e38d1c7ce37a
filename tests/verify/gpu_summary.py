"""Says what a run of `test_gpu.py` has shown, from its JUnit file. One card passes without ever using NCCL."""

import sys
from pathlib import Path
from xml.etree import ElementTree

_SHOWN_BY = {
    "Models on CUDA": "test_auto_takes_the_gpu_and_times_a_step",
    "The train pipeline on real streams": "test_the_pipeline_runs_on_real_streams",
    "`--run` on real streams": "test_the_users_own_trainer_is_watched_on_real_streams",
    "NCCL under the train pipeline": "test_the_pipeline_runs_over_nccl",
    "NCCL between stages": "test_stages_run_over_nccl",
}


def _verdict(case):
    if case is None:
        return "NOT SHOWN: its test did not run"
    if (skipped := case.find("skipped")) is not None:
        return f"NOT SHOWN: {skipped.get('message')}"
    return "shown" if case.find("failure") is None and case.find("error") is None else "FAILED"


def lines(results):
    cases = {case.get("name"): case for case in ElementTree.parse(results).iter("testcase")} if results.exists() else {}
    return [f"{claim}: {_verdict(cases.get(test))}" for claim, test in _SHOWN_BY.items()]


if __name__ == "__main__":
    print(*lines(Path(sys.argv[1])), sep="\n")
