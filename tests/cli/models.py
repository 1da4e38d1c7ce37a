"""Small models with one defect each."""

import re

IMPORTS = """\
import torch
from torch import nn
from torchrec import EmbeddingBagCollection
"""

TRIM = """

@torch.fx.wrap
def trim(features):
    return features.permute([0])
"""

RANKER = """

class Ranker(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.ebc = EmbeddingBagCollection(tables)

    def forward(self, batch):
        features = trim(batch.sparse_features)
        return self.ebc(features).values()
"""

WRAPPED = IMPORTS + TRIM + RANKER
"""FX101, with a safe fix."""
DEFECT = "features = trim(batch.sparse_features)"
CLEAN = WRAPPED.replace(DEFECT, "features = batch.sparse_features")

CHILD_LOOP = """\
from torch import nn


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.ReLU()

    def forward(self, x):
        for layer in self.children():
            x = layer(x)
        return x
"""
"""FX103."""

BASE = (
    "import torch\nfrom torch import nn\n"
    + TRIM
    + """

class Base(nn.Module):
    def __init__(self):
        super().__init__()

    def forward(self, batch):
        features = trim(batch.sparse_features)
        return self.table(features).values()
"""
)
"""Has FX101 only as the base class of SUBCLASS, which makes `table` a lookup."""

SUBCLASS = """\
from torchrec import EmbeddingBagCollection

from base import Base


class Ranker(Base):
    def __init__(self, tables):
        super().__init__()
        self.table = EmbeddingBagCollection(tables)
"""


def row_of(text, source=WRAPPED):
    return source[: source.index(text)].count("\n") + 1


def commented(comment, source=WRAPPED):
    """`source` with a comment on the line that computes `features`."""
    return re.sub(r"features = .*", lambda line: f"{line[0]}  {comment}", source)
