import pytest

pytest.importorskip("torch")

from mutants.hosts import hosts_in
from mutants.mutation import rulings


@pytest.mark.filterwarnings("ignore")
def test_fxlint_agrees_with_the_real_tracer(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "fixtures")
    hosts = list(hosts_in("dense_layers"))
    found = rulings(hosts, range(150))
    assert [each for each in found if not each.agrees] == []
    assert len(hosts) == 3 and {each.real for each in found} == {"ok", "stops", "differs", "undefined"}
