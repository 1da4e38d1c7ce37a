"""For each family of fix, code that calls for it. It reads `x`, and perhaps `kjt`, and leaves its result in `y`."""

from typing import NamedTuple


class Family(NamedTuple):
    body: str
    init: str = ""
    top: str = ""
    members: str = ""
    is_sparse: bool = False


def sparse(body, init="", top="", members=""):
    """`body` leaves the features for the lookup in `ids`."""
    return Family(f"{body}\ny = self.head(self.ebc(ids).values()) + x.sum(1)", init, top, members, True)


ROUNDING = """
class Rounding(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        return {}

    @staticmethod
    def backward(ctx, grad, *others):
        return grad * 3, None
"""
FOLD = (
    "def fold(kjt, by=3):\n    return KeyedJaggedTensor(kjt.keys(), kjt.values() % int(by + 2), lengths=kjt.lengths())"
)
SHIFT = """
class Shift(nn.Module):
    def forward(self, kjt, extras=None):
        by = 1 if extras is None else int(extras[0].abs().sum() > 4)
        return KeyedJaggedTensor(kjt.keys(), (kjt.values() + by) % 7, lengths=kjt.lengths())
"""

FAMILIES = {
    "branch": Family("y = self.fc(x)\nif y.size(1) > self.n:\n    y = y * self.n"),
    "branch that reads a buffer": Family("y = self.fc(x)\nif y.size(1) > 3:\n    y = y + self.offset"),
    "branch on a local setting": Family("k = self.n\ny = self.fc(x)\nif y.size(1) > k:\n    y = y / k"),
    "branch on a setting that may be unset": Family(
        "y = self.fc(x)\nif y.size(1) > 3:\n    y = y * (self.extra if self.flag else 1)"
    ),
    "choice": Family("y = self.fc(x if x.size(1) > self.n else -x)"),
    "while": Family("y = self.fc(x)\nwhile y.size(1) > abs(self.n):\n    y = y[:, 1:]"),
    "checks": Family(
        "if x.dim() != 3:\n    raise ValueError('rank')\nif x.size(1) > self.n + 2:\n    raise KeyError(self.n)\n"
        "y = self.fc(x)"
    ),
    "assert": Family("assert self.fc(x).size(1) < 5, f'{self.n=}'\ny = self.head(x)"),
    "iteration": Family("y = torch.stack([row * self.n for row in self.fc(x)])"),
    "dict update": Family("d = {}\nd.update(enumerate(self.fc(x)))\ny = x * len(d)"),
    "item assignment": Family("y = self.fc(x).clone()\ny[:, 0] = self.n"),
    "tensor from sizes": Family("y = self.fc(x) * torch.tensor([x.size(0), self.n]).sum()"),
    "length": Family("h = self.fc(x)\ncount = len(h)\nother = count\nother += 1\ny = h * count * other"),
    "rank": Family("y = self.fc(x) * len(x.shape)"),
    "sizes": Family("y = self.fc(x) + torch.ones(x.size(0), self.n, 8).sum(1, True)"),
    "sizes from a tensor": Family("y = self.fc(x) + torch.ones((x[0, 0] > 0).sum(), 8).sum(0)"),
    "starred shape": Family("y = self.fc(x).reshape(*x.shape[:-1], self.n, -1).flatten(2)"),
    "starred target": Family("*_, rows, width = x.shape\ny = self.fc(x) * rows / width"),
    "starred last size": Family("*_, last = x.sum((0, 1, 2)[: self.n + 1]).shape\ny = self.fc(x) * last"),
    "mapped chunks": Family("a, b = [t.sum() > 0 for t in self.fc(x).chunk(2, -1)]\ny = x * a + b"),
    "loop over splits": Family("y = x\nfor t in self.fc(x).split([3, 5], -1):\n    y = y + t.sum(-1, True)"),
    "builtin": Family("y = self.fc(x) * max(x.size(1), self.n) * int(x.size(0) * 0.7)"),
    "custom function": Family("y = Rounding.apply(self.fc(x), self.n)", top=ROUNDING.format("(x * scale).round()")),
    "custom function with two results": Family(
        "y = sum(Rounding.apply(self.fc(x), self.n))", top=ROUNDING.format("x * scale, x + 1")
    ),
    "fusion": Family("y = torch.cat([c.unsqueeze(2) for c in self.fc(x).split(4, -1)], 2).flatten(2)"),
    "fusion that is returned": Family(
        "a, b = self.fc(x).chunk(2, -1)\ny = torch.cat([a[:, :, None], b[:, :, None]], 2)"
    ),
    "fusion by a setting": Family("y = torch.cat([c[:, None] for c in self.fc(x).chunk(self.n, 1)], 1) * 2"),
    "fusion by reshape": Family("y = torch.cat([c.reshape(-1, 1, 4) for c in self.fc(x).split(4, -1)], 1) + 1"),
    "own children": Family("y = x\nfor layer in self.children():\n    y = layer(y)"),
    "own children, some optional": Family(
        "y = x\nfor name, layer in self.named_children():\n    y = layer(y) * len(name)",
        "if n > 1:\n    self.act = nn.Tanh()",
    ),
    "own modules": Family("y = x + sum(m.weight.sum() for m in self.modules() if isinstance(m, nn.Linear))"),
    "wrapped postproc": sparse("ids = fold(kjt, self.n)", top=f"@torch.fx.wrap\n{FOLD}"),
    "wrapped postproc with a default": sparse("ids = fold(kjt)", top=f"@torch.fx.wrap\n{FOLD}"),
    "computed features": sparse(
        "values = kjt.values() % self.n\nids = KeyedJaggedTensor(['a'], values.long(), lengths=kjt.lengths())"
    ),
    "features by a setting that may be unset": sparse(
        "v = kjt.values()\nids = KeyedJaggedTensor(['a'], v % self.extra if self.flag else v, lengths=kjt.lengths())"
    ),
    "features by a table": sparse(
        "ids = KeyedJaggedTensor(['a'], self.table[kjt.values()], lengths=kjt.lengths())",
        "self.table = torch.arange(10).flip(0)",
    ),
    "features by a static method": sparse(
        "ids = KeyedJaggedTensor(['a'], self.hashed(kjt.values()), lengths=kjt.lengths())",
        members="@staticmethod\ndef hashed(values):\n    return values * 3 % 7",
    ),
    "derived argument": sparse("ids = self.shift(kjt, [x * self.n])", "self.shift = Shift()", SHIFT),
    "list of postprocs": sparse(
        "ids = kjt\nfor step in self.steps:\n    ids = step(ids)",
        "self.steps = nn.ModuleList([Shift(), Shift()])",
        SHIFT,
    ),
    "dict of postprocs": sparse(
        "ids = kjt\nfor step in self.steps.values():\n    ids = step(ids)",
        "self.steps = nn.ModuleDict({'0': Shift(), '1': Shift()})",
        SHIFT,
    ),
}
