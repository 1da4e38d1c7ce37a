"""The sources that the tests of targets share."""

GATE = """\
import torch
from torch import nn


class Gate(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = Gate()
        self.head = nn.Linear(2, 2)

    def forward(self, x):
        return self.head(self.gate(x))
"""

RANKER = """\
import torch
from torch import nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor


@torch.fx.wrap
def halve(ids: KeyedJaggedTensor) -> KeyedJaggedTensor:
    return KeyedJaggedTensor(ids.keys(), ids.values() // 2, lengths=ids.lengths())


class Shift(nn.Module):
    def forward(self, ids):
        return KeyedJaggedTensor(ids.keys(), (ids.values() + 1) % 9, lengths=ids.lengths())


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.ebc = EmbeddingBagCollection([EmbeddingBagConfig(9, 4, "t", feature_names=["f"])])
        self.shift = Shift()

    def forward(self, batch):
        out = self.ebc(self.shift(batch.sparse)).values()
        return out.sum(), out
"""

BASE = """\
from torch import nn
from torchrec import EmbeddingBagCollection


class Base(nn.Module):
    def __init__(self, tables):
        super().__init__()
        self.ebc = EmbeddingBagCollection(tables)

    def predict(self, batch):
        raise NotImplementedError

    def loss(self, out, batch):
        return out.mean()


class Train(nn.Module):
    def __init__(self, inner: nn.Module):
        super().__init__()
        self.inner = inner

    def forward(self, batch):
        out = self.inner.predict(batch)
        return self.inner.loss(out, batch), out


class Export(nn.Module):
    def __init__(self, inner: nn.Module):
        super().__init__()
        self.inner = inner

    def forward(self, data: dict):
        return self.inner.predict(data["batch"])
"""

HEIR = """\
from shop.base import Base
from shop.layers import Cross


class Deep(Base):
    def __init__(self, tables):
        super().__init__(tables)
        self.cross = Cross()

    def predict(self, batch):
        return self.cross(self.ebc(batch.sparse).values())
"""

LAYERS = """\
from torch import nn


class Cross(nn.Module):
    def forward(self, x):
        return x * x


class Unused(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
"""

TARGETS = """
[[targets]]
root = "shop.base:Train"
arguments = { inner = "shop.base:Base" }
tracer = "torchrec"

[[targets]]
name = "export"
root = "shop.base:Export"
arguments = { inner = "shop.base:Base" }
tracer = "fx"
training = false
"""


def write_shop(project, targets=TARGETS, **changed):
    for name, text in {"__init__": "", "base": BASE, "deep": HEIR, "layers": LAYERS, **changed}.items():
        project.write(f"shop/{name}.py", text)
    if targets:
        project.write("fxlint.toml", targets)


def with_statement(statement):
    """LAYERS, with a statement at the start of `Cross.forward`."""
    rows = "".join(f"        {row}\n" for row in statement.splitlines())
    return "import os\n" + LAYERS.replace("        return x * x", rows + "        return x * x")
