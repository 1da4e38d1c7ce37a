import random

import pytest

pytest.importorskip("torch")

from safety.programs import Program
from safety.referee import judge
from safety.traps import TRAPS


@pytest.mark.parametrize("name", TRAPS)
def test_a_safe_fix_keeps_clear_of_the_trap(tmp_path, name):
    family, context = TRAPS[name]
    if family.is_sparse:
        pytest.importorskip("torchrec")
    assert judge(Program(name, family, [context], random.Random(name)), tmp_path) in ("fixed", "left")
