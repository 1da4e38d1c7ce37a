from importlib.util import find_spec

import pytest

pytest.importorskip("torch")

from safety.families import FAMILIES
from safety.programs import generated
from safety.referee import judge
from safety.trainer_programs import generated_trainer
from safety.trainer_routes import ROUTES
from safety.trainer_runs import stop_process_group


@pytest.mark.parametrize("turn", range(3))
def test_no_safe_fix_changes_what_a_project_observes(tmp_path, turn):
    seeds = range(turn * len(FAMILIES), (turn + 1) * len(FAMILIES))
    outcomes = {seed: judge(generated(seed, bool(find_spec("torchrec"))), tmp_path / str(seed)) for seed in seeds}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome not in ("fixed", "left")} == {}
    assert list(outcomes.values()).count("fixed") >= len(seeds) / 3


@pytest.mark.skipif(not find_spec("torchrec"), reason="needs TorchRec")
def test_no_safe_fix_changes_what_a_trainer_observes(tmp_path, request):
    request.addfinalizer(stop_process_group)
    outcomes = {seed: judge(generated_trainer(seed), tmp_path / str(seed)) for seed in range(2 * len(ROUTES))}
    assert {seed: outcome for seed, outcome in outcomes.items() if outcome not in ("fixed", "left")} == {}
    assert "fixed" in outcomes.values()
