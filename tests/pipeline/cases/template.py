"""The model that each case fills in."""

from dataclasses import dataclass, field
from textwrap import dedent, indent

HEADER = """
import random

import torch
from torch import nn
from torch.fx._symbolic_trace import is_fx_tracing
from torchrec import EmbeddingBagCollection, KeyedJaggedTensor

from batches import KEYS, ROWS, Batch, bag_tables, random_batch


def shifted(kjt, by=1):
    return KeyedJaggedTensor(kjt.keys(), (kjt.values() + by) % ROWS, lengths=kjt.lengths())


@torch.fx.wrap
def remap(kjt: KeyedJaggedTensor, by: int = 1) -> KeyedJaggedTensor:
    return shifted(kjt, by)


def total(value):
    if isinstance(value, dict | list | tuple):
        return sum(map(total, value.values() if isinstance(value, dict) else value))
    return 0 if value is None else int(torch.as_tensor(value).sum())


class Shift(nn.Module):
    def __init__(self, by=1):
        super().__init__()
        self.by = by

    def forward(self, kjt, extras=None):
        return shifted(kjt, self.by + total(extras))
"""
FOOTER = """
def build():
    return {}


def inputs(batch_size):
    return (random_batch(batch_size),)
"""
MODEL = """
class Model({bases}):
    def __init__(self{parameters}):
        super().__init__()
        self.ebc = EmbeddingBagCollection(bag_tables("a"))
        self.shift = Shift()
{init}

{members}

    def forward(self, batch: Batch):
{forward}
        pooled = {pooled}
        return pooled.sum(), pooled
"""


@dataclass
class Case:
    codes: str
    fix: str | None
    """The flag that repairs it: `safe`, `unsafe`, or None if it must be left as it is."""
    forward: str
    """Sets `kjt`, which goes to the lookup."""
    init: str = ""
    top: str = ""
    members: str = ""
    after: str = ""
    bases: str = "nn.Module"
    parameters: str = ""
    build: str = "Model()"
    pooled: str = "self.ebc(kjt).values()"
    mentions: list[str] = field(default_factory=list)
    """What the fixed source, or the reason for declining, must contain."""

    @property
    def source(self):
        blocks = {"init": 8, "members": 4, "forward": 8}
        filled = {name: indent(dedent(getattr(self, name)).strip("\n"), " " * depth) for name, depth in blocks.items()}
        model = MODEL.format(bases=self.bases, parameters=self.parameters, pooled=self.pooled, **filled)
        return "\n".join([HEADER, dedent(self.top), model, dedent(self.after), FOOTER.format(self.build)])


OTHER = 'self.other = EmbeddingBagCollection(bag_tables("b"))\n'
BOTH = "self.ebc(kjt).values() - self.other(second).values()"
KEYED = 'self.ebcs = nn.ModuleDict({k: EmbeddingBagCollection(bag_tables(k)) for k in ("clicks", "views")})\n'
LISTED = 'self.ebcs = nn.ModuleList(EmbeddingBagCollection(bag_tables(k)) for k in ("c", "v"))\n'
WITH_PARTS = "self.ebc(batch.ids).values() + parts[0] - parts[1]"
