import pytest

pytest.importorskip("torch")

import torch

from fxlint.knowledge import exporting
from operations import export_sweep, objects
from operations.probes import probes
from operations.sweep import flagged


def test_fxlint_says_where_torchs_operations_refuse_a_proxy():
    some = probes(every=12)
    verdicts = flagged(some, ".".join(torch.__version__.split(".")[:2]))
    assert [probe.code for probe, said in zip(some, verdicts, strict=True) if said and not probe.is_refused] == []
    assert sum(verdicts) >= 0.9 * sum(probe.is_refused for probe in some) > 0


def test_the_facts_of_objects_are_those_of_this_torch():
    assert objects.facts() == objects.PATH.read_text()


def test_the_facts_of_export_are_those_of_this_torch():
    torch.distributions.Distribution.set_default_validate_args(True)  # TorchDynamo may have turned it off.
    found = export_sweep.facts(every=60)
    assert any(found.values())
    for name, words in found.items():
        assert {each for each in ("stops", "selects") if each in words} <= exporting.words_of(name).keys(), name
