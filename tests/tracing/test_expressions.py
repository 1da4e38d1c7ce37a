"""Single expressions on both sides of the line. The real tracer confirms each side."""

import textwrap

import pytest

from tracing.support import check, really_traces, write

MODEL = """
import itertools, math, random
{imports}

class Model(nn.Module):
    def __init__(self, width=6):
        super().__init__()
        self.width = width
        self.linear = nn.Linear(6, 6)
        self.stack = nn.Sequential(nn.ReLU(), nn.Tanh())
        self.layers = nn.ModuleList([nn.ReLU(), nn.Tanh()])
        self.loose = [nn.ReLU()]
        self.weight = nn.Parameter(torch.ones(8, 6))
        self.register_buffer("table", torch.ones(8, 6))

    def forward(self, x: torch.Tensor):
        rows, columns = x.shape
{body}
        return x
"""
CASES = {
    "FX201": [
        "if rows > 1: x = x + 1",
        "while x.sum() > 100: x = x / 2",
        "y = x if x.dtype == torch.half else -x",
        "y = self.width and rows > 1 and columns > 1",
        "y = not rows",
        "y = bool(x.any())",
        "y = min(rows, 2)",
        "y = 1 < rows < 9",
        "y = rows in (3, 4)",
        "y = all(size > 0 for size in (rows,))",
        "if self.weight.shape[0] != 8: raise ValueError",
        "if self.linear.weight.dim() == 2: pass",
        "torch._assert(rows > 0 and columns > 0, 'empty')",
    ],
    "FX202": ["assert rows == 4", "assert rows > 0 and not columns < 0, 'empty'", "torch._check(rows > 0)"],
    "FX203": [
        "for row in x: pass",
        "y = [part * 2 for part in x.split(2)]",
        "y = list(x.shape)",
        "y = sum(x.unbind())",
        "a, b = map(torch.relu, x.chunk(2))",
        "y = 4 in x.shape",
        "y = list(itertools.combinations(x.unbind(), 2))",
    ],
    "FX204": ["y = x.view(*x.shape)", "*rest, last = x.shape", "y = (*x.size(), 1)"],
    "FX205": ["y = len(x)", "y = len(x.size())", "y = len(self.linear(x))"],
    "FX206": [
        "y = int(rows / 2)",
        "y = float(x.sum())",
        "y = round(rows / 3)",
        "y = divmod(rows, 3)",
        "for step in range(rows): pass",
        "y = [1, 2, 3][x.dim()]",
        "y = {2: 'matrix'}[x.dim()]",
        "y = self.layers[x.dim() - 1]",
        "y = f'{rows:d}'",
        "y = '%d rows' % rows",
    ],
    "FX207": ["x[0] = 1", "x[:, 0] += 1", "y = torch.zeros_like(x); y[x > 0] = 1"],
    "FX208": [
        "y = rearrange(x, 'a b -> b a')",
        "y = rearrange([x, x], 'n a b -> a b n')",
        "y = einops.reduce(x, 'a b -> a', 'sum')",
        "y = np.sqrt(rows)",
        "y = np.prod([rows, columns])",
        "y = torch.Size([rows, 1])",
        "y = random.randint(0, rows)",
        "y = torch.distributions.Normal(x, 1.0)",
        "with torch.autocast(x.device.type, enabled=False): pass",
        "y = F.interpolate(self.table[None, None], size=(rows, columns))",
    ],
    "FX209": [
        "assert torch.is_tensor(x)",
        "assert isinstance(rows, int)",
        "if not isinstance(x, torch.Tensor): raise TypeError",
        "torch._assert(isinstance(x, torch.Tensor), 'not a tensor')",
    ],
    "FX210": ["y = torch.ones(rows, 2)", "y = self.table[0].expand(rows, -1)", "y = self.table.new_zeros(rows, 2)"],
    "FX211": [
        "y = torch.tensor([rows, 2])",
        "y = torch.as_tensor(x)",
        "y = torch.FloatTensor(rows, 2)",
        "y = self.table.new_tensor(rows)",
    ],
    "FX212": ["x = nn.Softmax(dim=1)(x)", "x = self.stack[1:](x)", "for layer in self.loose: x = layer(x)"],
    "FX213": [
        "y = self.table[:rows]",
        "y = torch.arange(9)[None, rows:]",
        "y = self.table.type(x.dtype)",
        "y = torch.ones(9); y[:rows] = 0",
    ],
    None: [
        "if self.width > 2: x = x + 1",
        "if self.table.shape[0] == 8 and self.weight is not None: x = x + 1",
        "if torch.jit.is_scripting(): y = len(x)",
        "if not torch.fx._symbolic_trace.is_fx_symbolic_tracing(): assert rows > 0",
        "if isinstance(x, (list, tuple)): x = torch.cat([part for part in x])",
        "try: y = int(rows)\nexcept TypeError: y = 1",
        "torch._assert((rows > 0) & (columns > 0), f'{x.shape}')",
        "assert isinstance(x, (torch.Tensor, torch.fx.Proxy))",
        "a, b = x.chunk(2); a, b = map(torch.relu, (a, b))",
        "y = [part * 2 for part in (x, x)]; y[0] = x; y = len(y)",
        "y = torch.cat(x.split(2), 1)",
        "y = x.view(x.shape[:1] + (-1,))",
        "y = (1,) * rows",
        "y = rows in {3, 4}",
        "y = math.ceil(rows / 3) + abs(rows) + math.prod(x.shape)",
        "y = np.prod(x.shape)",
        "y = x * np.sqrt(self.width)",
        "y = rearrange(self.table, 'a b -> b a')",
        "y = torch.zeros(2, rows) + torch.zeros(rows)",
        "y = torch.zeros((rows, 2)) + x.new_zeros(rows, 2)",
        "y = self.weight[0].expand(rows, -1) + self.table[0].repeat(rows, 1)",
        "y = torch.tensor([rows, 2], device=x.device)",
        "y = self.weight[:rows] + self.table.narrow(0, 0, rows)",
        "y = self.table[rows] + self.table[x.argmax() % 8, :columns]",
        "y = torch.ones(9, 6); y[:rows] = x",
        "y = self.table.to(x.dtype).type_as(x)",
        "y = torch.finfo(self.table.dtype)",
        "for layer in self.layers[1:]: x = layer(x)",
        "x = self.stack[0](self.stack(x))",
        "y = '%s' % (rows,) + str(columns)",
    ],
}
LIBRARIES = {
    "np.": ("numpy", "import numpy as np"),
    "einops.": ("einops", "import einops"),
    "rearrange": ("einops", "from einops import rearrange"),
}


@pytest.mark.parametrize(("code", "body"), [(code, body) for code, bodies in CASES.items() for body in bodies])
def test_fxlint_agrees_with_torch_fx(tmp_path, code, body):
    needed = dict(library for word, library in LIBRARIES.items() if word in body)
    source = MODEL.format(imports="\n".join(needed.values()), body=textwrap.indent(body, " " * 8))
    path = write(tmp_path, model=source)
    assert [finding.code for finding in check(path)] == ([code] if code else [])
    for package in needed:
        pytest.importorskip(package)
    assert really_traces(path) == (code is None)
