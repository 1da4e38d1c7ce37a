"""Metrics and data transforms are no models, unless a model calls them."""

import pytest

from tracing.support import offences, write

HELPER = """
from {} import {} as Base

class Helper(Base):
    def forward(self, x: torch.Tensor):
        return x / len(x)
"""
CALLER = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.helper = Helper()

    def forward(self, x):
        return self.helper(x)
"""


@pytest.mark.parametrize("base", [("torchmetrics", "Metric"), ("torchmetrics.aggregation", "MeanMetric")])
def test_a_metric_is_checked_only_through_a_model(tmp_path, base):
    assert offences(write(tmp_path, model=HELPER.format(*base))) == []
    assert offences(write(tmp_path, model=HELPER.format(*base) + CALLER)) == [("FX205", "len(x)")]


def test_a_transform_is_checked_only_through_a_model(tmp_path):
    source = HELPER.format("torch.nn", "Module")
    (tmp_path / "transforms").mkdir()
    write(tmp_path, **{"transforms/__init__": "", "transforms/model": source})
    assert offences(tmp_path / "transforms/model.py") == []
    assert offences(write(tmp_path, model="from transforms.model import Helper\n" + CALLER)) == [("FX205", "len(x)")]
