import pytest

pytest.importorskip("torch")

import torch

from operations.probes import probes
from operations.sweep import flagged


def test_fxlint_says_where_torchs_operations_refuse_a_proxy():
    some = probes(every=12)
    verdicts = flagged(some, ".".join(torch.__version__.split(".")[:2]))
    assert [probe.code for probe, said in zip(some, verdicts, strict=True) if said and not probe.is_refused] == []
    assert sum(verdicts) >= 0.9 * sum(probe.is_refused for probe in some) > 0
