"""Runs fxlint and the real torch.fx on the same files."""

import importlib
import sys
import textwrap
import warnings

import pytest

from fxlint.checker import Checker
from fxlint.options import AnalysisOptions
from fxlint.registry import load_rules

RULES = [rule for rule in load_rules() if rule.code.startswith("FX2")]
IMPORTS = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"


def write(folder, **files):
    (folder / "pyproject.toml").write_text("")
    for name, source in files.items():
        (folder / f"{name}.py").write_text(IMPORTS + textwrap.dedent(source))
    return folder / "model.py"


def check(path, **options):
    result = Checker(AnalysisOptions(**options), RULES).check(path)
    assert (result.crashes, result.exhausted) == ([], [])
    return result.findings


def offences(path, **options):
    """The code of each finding, with the source that it spans."""
    return [(finding.code, spanned(finding.span)) for finding in check(path, **options)]


def spanned(span):
    return span.path.read_text().splitlines()[span.start.row - 1][span.start.column - 1 : span.end.column - 1]


def really_traces(path):
    """Whether torch.fx traces `Model()`. The model has to run without it, or the case itself is wrong."""
    torch = pytest.importorskip("torch")
    wraps = torch.fx._symbolic_trace._wrapped_fns_to_patch
    earlier_wraps = dict(wraps)
    sys.path.insert(0, str(path.parent))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model = importlib.import_module(path.stem).Model
            model()(torch.rand(4, 6))
            try:
                torch.fx.symbolic_trace(model())
            except Exception:
                return False
            return True
    finally:
        sys.path.pop(0)
        wraps.clear()
        wraps.update(earlier_wraps)
        for file in path.parent.glob("*.py"):
            sys.modules.pop(file.stem, None)
