"""Neither a fix nor its tier depends on semicolons, line breaks, comments or docstrings."""

import re

import pytest
from test_rule_docs import example

import fxlint
from fxlint.registry import load_rules
from tracing_fixes.layouts import crowded, spread, without_docstrings

MODEL = """\
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, tables=None):
        super().__init__()
        self.fc = nn.Linear(8, 8)
{}
"""
SPARSE = """
from torchrec import EmbeddingBagCollection

@torch.fx.wrap
def fold(ids):
    return ids.permute([1, 0])
"""
METHODS = {
    "a piece is named first": """
    def forward(self, x):
        y = self.fc(x)
        z = [part.relu() for part in y.split([4, 4], -1)]
        return torch.cat(z) + 1""",
    "a guard stays": """
    def forward(self, x, mask=None):
        if isinstance(self.fc, nn.Linear) and max([1, 2]) and x.size(0) > 1:
            x = x[1:]
        return x""",
    "an assertion has two parts": """
    def forward(self, x):
        y = x + 1
        assert x.dim() == 2 and x.size(0) > 0, "wrong"
        return y""",
    "a layer moves": """
    def forward(self, x):
        y = self.fc(x)
        return nn.Softmax(dim=1)(y)""",
    "a statement moves": """
    def forward(self, x):
        y = x.clone()
        y[0] = 1
        return y""",
    "a message names a setting twice": """
    def forward(self, x):
        if x.size(1) != 8:
            raise ValueError(f'{self.fc.in_features} is {self.fc.in_features}, and not {len(x)} or {len(x)}')
        return x""",
    "steps are removed": """
    def forward(self, x):
        parts = self.fc(x).chunk(4, dim=1)
        rows = [part.unsqueeze(1) for part in parts]
        return torch.cat(rows, dim=1)""",
    "a method gains a parameter": """
        self.a = EmbeddingBagCollection(tables)
        self.b = EmbeddingBagCollection(tables)

    def _embed(self, lookup, ids):
        return lookup(fold(ids)).values()

    def forward(self, batch):
        return self._embed(self.a, batch.a) + self._embed(self.b, batch.b)""",
}
SOURCES = {name: MODEL.format(methods) for name, methods in METHODS.items()}
SOURCES["a method gains a parameter"] = "import torch" + SPARSE + SOURCES["a method gains a parameter"]
SOURCES |= {rule.code: example(rule.code, "Before") for rule in load_rules() if rule.fixable != "never"}
del SOURCES[next(rule.code for rule in load_rules() if rule.name == "unused-suppression")]


def outcome(source, folder):
    options = {"extend_select": ["FX1", "FX2", "FX3", "FX4", "FX5"], "unsafe_fixes": True, "isolated": True}
    findings = fxlint.check_source(source, folder / "model.py", **options)
    result = fxlint.fix_source(source, folder / "model.py", **options)
    assert result.warnings == []
    assert set(re.findall(r"# at \d+", source)) <= set(re.findall(r"# at \d+", result.source))
    # A list of several lines is starred, so that it keeps them.
    fixed = re.sub(r"Sequential\(\*\[(.*)\]\)", r"Sequential(\1)", without_docstrings(result.source))
    return {(each.code, each.fix and each.fix.is_safe) for each in findings}, fixed


@pytest.mark.parametrize("name", SOURCES)
def test_the_fixed_program_is_the_same_in_any_layout(tmp_path, name):
    source = without_docstrings(SOURCES[name])
    expected = outcome(source, tmp_path)
    assert expected[1] != source
    for layout in (crowded, spread):
        assert without_docstrings(layout(source)) == source
        assert outcome(layout(source), tmp_path) == expected
