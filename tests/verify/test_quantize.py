"""A model that its project hands to `prepare_fx` is prepared, calibrated and converted."""

from verify.support import checks, compare_versions, edited, failed_checks, needs_torch

pytestmark = needs_torch

HEADS = """\
import torch
from torch import nn
from torch.ao.quantization import get_default_qconfig_mapping
from torch.ao.quantization.quantize_fx import prepare_fx


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.Linear(4, 3) for _ in range(2))

    def forward(self, x):
        return sum(head(x) for head in self.heads)


def build():
    return Heads()


def inputs(batch_size):
    return (torch.randn(batch_size, 4),)


def prepared():
    return prepare_fx(Heads().eval(), get_default_qconfig_mapping(), inputs(2))
"""
HIDDEN = edited(
    HEADS,
    "class Heads",
    "@torch.fx.wrap\ndef summed(heads, x):\n    return sum(head(x) for head in heads)\n\n\nclass Heads",
    "sum(head(x) for head in self.heads)",
    "summed(self.heads, x)",
)
UNROLLED = edited(HEADS, "sum(head(x) for head in self.heads)", "self.heads[0](x) + self.heads[1](x)")
CLIPPED = edited(HEADS, "sum(head(x) for head in self.heads)", "sum(head(x) for head in self.heads) + 300 - 300")


def test_a_rewrite_is_judged_by_what_conversion_makes_of_it(tmp_path):
    versions = {"hidden": HIDDEN, "unrolled": UNROLLED, "clipped": CLIPPED, "unused": HIDDEN.partition("def prep")[0]}
    pairs = {
        name: (HEADS.partition("def prep")[0] if name == "unused" else HEADS, new) for name, new in versions.items()
    }
    run = compare_versions(tmp_path, pairs, "--atol", 1e-3)
    assert failed_checks(run["hidden"]) == failed_checks(run["clipped"]) == ["quantize"]
    assert "the original's are" in run["clipped"]["reason"]
    assert (run["unrolled"]["status"], checks(run["unrolled"])["quantize"]["status"]) == ("passed", "passed")
    assert "quantize" not in checks(run["unused"])
