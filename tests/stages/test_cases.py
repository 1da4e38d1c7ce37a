"""fxlint's findings and fixes for pipeline stages, and what real ranks make of the same models."""

from importlib.util import find_spec

import pytest

import fxlint
from stages.cases import CASES
from stages.run import judged

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("stages") / "model.py"


@pytest.fixture(scope="module")
def verdicts(path):
    sources = {name: case.source() for name, case in CASES.items()}
    fixed = {
        name: fxlint.fix_source(sources[name], path, unsafe_fixes=True).source for name in CASES if CASES[name].fixed
    }
    return judged(sources | {f"{name} once fixed": source for name, source in fixed.items()})


@pytest.mark.parametrize("name", CASES)
def test_findings_and_fixes(path, name):
    case = CASES[name]
    assert {each.code for each in fxlint.check_source(case.source(), path)} == set(filter(None, [case.code]))
    assert fxlint.fix_source(case.source(), path).source == case.source()
    fixed = fxlint.fix_source(case.source(), path, unsafe_fixes=True).source
    assert (fixed != case.source()) == case.fixed
    assert not case.fixed or fxlint.check_source(fixed, path) == []


@needs_torch
@pytest.mark.parametrize("name", CASES)
def test_the_ranks_agree(verdicts, name):
    assert (verdicts[name][0] == "ok") == (CASES[name].code is None), verdicts[name]
    assert verdicts.get(f"{name} once fixed", ("ok",))[0] == "ok"


@needs_torch
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.fixed])
def test_a_fix_leaves_the_whole_model_as_it_was(path, name):
    import torch

    source = CASES[name].source()
    states = []
    for version in (source, fxlint.fix_source(source, path, unsafe_fixes=True).source):
        made = {"__name__": __name__}
        exec(version, made)
        torch.manual_seed(0)
        model = made["build"]()
        outputs = torch.utils._pytree.tree_leaves(model(*made["inputs"](4)))
        sum(each.square().sum() for each in outputs).backward()
        states.append((outputs, [each.grad for each in model.parameters()], model.state_dict()))
    torch.testing.assert_close(*states)
