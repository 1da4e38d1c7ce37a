"""What a mutant gains. None is labelled: the real tracer judges each where it stands.

`V` is a float tensor of the host's. An expression stands for it, and statements leave it with its shape.
"""

from typing import NamedTuple


class Construct(NamedTuple):
    code: str
    init: str = ""
    top: str = ""


PRELUDE = "import copy, dataclasses, functools, math, operator, random, types\nimport numpy as np\nimport torch\n"
_EXPRESSIONS = """
V * V.size(0); V * len(V); V * len(V.shape); V * V.ndim; V / V.numel(); V * int(V.size(0)); V * float(V.shape[0])
V / math.sqrt(V.size(-1)); V / np.sqrt(V.size(-1)); V / np.sqrt(16); np.log(3.0) * V; V * np.pi; V * np.float32(2)
V * float(np.sqrt(2)); V * np.prod([1, 2]); V[..., np.arange(1)] + V; V * max(V.size(0), 3); V * min(2, 3)
V * round(V.size(0) / 2); V * abs(V.size(0) - 1); V * divmod(V.size(0), 2)[0]; V * (V.size(0) // 2); V * sum(V.shape)
V * math.prod(V.shape); V * math.ceil(V.size(0) / 2); V.reshape(V.shape); V.reshape(*V.shape); V.reshape(list(V.shape))
V.reshape(tuple(V.size())); V.flatten(1).view_as(V); V.reshape(V.shape[:1] + (-1,)).reshape_as(V)
V + torch.zeros(V.shape); V + torch.ones(V.size(0), 1).sum(); V + torch.ones((V.size(0), 1)).sum()
V + torch.arange(V.size(-1)); V + torch.tensor(V.size(0)); V + torch.tensor(2.0); V + torch.as_tensor(V.size(0))
V + torch.tensor([1.0], device=V.device); V + torch.eye(V.size(0)).sum(); V + torch.ones(900)[: V.size(0)].sum()
V + torch.ones(900).narrow(0, 0, V.size(0)).sum(); V + torch.rand(()); V + torch.rand_like(V); V * random.random()
V + torch.randn(V.shape); V.type(torch.FloatTensor); V.type(torch.float32); V.to(float).float(); V.type_as(V)
V.clamp(min=torch.finfo(V.dtype).min); V.clamp(min=torch.finfo(torch.float32).min); torch.Tensor.mul(V, 2)
torch.Tensor.split(V, 99)[0]; torch.stack([row for row in V]); torch.stack(V.unbind()); torch.stack(list(V))
torch.cat(V.chunk(2)); torch.cat([each * 2 for each in V.chunk(2)]); torch.cat(V.split(1)[::-1]); sum([V, V])
functools.reduce(operator.add, [V, V]); V if V.dim() > 1 else -V; V if V is not None else 0; V * (V.dim() > 1)
V * (2 if V.sum() > 0 else 3); torch.where(V > 0, V, -V); V * (V.dim() in (2, 3, 4, 5)); V * (V.dim() in {2, 3, 4, 5})
V * {2: 5, 3: 6}.get(V.size(0), 1); V * {2: 5, 3: 6}.get(2, 1); V * [1, 2, 3, 4, 5, 6][V.dim()]
V * (2 if isinstance(V, torch.Tensor) else 3); V * (2 if torch.is_tensor(V) else 3); V * (2 if type(V) is list else 3)
V * (2 if hasattr(V, "logits") else 3); V * (2 if V.dtype == torch.float32 else 3); V * (2 if self.training else 3)
torch.nn.functional.dropout(V, 0.5, self.training); torch.nn.functional.dropout(V, 0.5, False); torch.nn.ReLU()(V)
torch.vmap(torch.sin)(V); copy.copy(V) * 2; V * V.sum().item(); V + torch.from_numpy(V.detach().numpy()); V + V.detach()
V * bool(V.numel()); V * any(V.shape); V * len(f"{V.size(0):02d}"); V * len(range(V.size(0))); V * V.size(0) ** -0.5
types.SimpleNamespace(held=V).held * 2; torch.einsum("...->...", V) * 2; V + torch.full(V.shape, 2.0)
V + torch.masked.sum(V, 0).mean(); torch.distributions.Normal(V, 1.0).mean; V + torch.Size(V.shape).numel()
V + torch.nn.functional.pad(V, (0, V.size(0))).sum(); V.movedim(0, -1).movedim(-1, 0); V * sorted(V.shape)[0]
"""
_DECORATOR = "def checked(f):\n    def inner(t):\n        {}\n        return f(t)\n    return inner\n\n"
_DOUBLE = "def doubled(t):\n    return t * 2"
_PUT = "@torch.fx.wrap\ndef put(into, t):\n    {}"
_SCALED = "@torch.fx.wrap\ndef scaled(t, by):\n    return t * 2\n\n"
_GAIN, _MEAN = "self.gain_ = torch.nn.Parameter(torch.ones(()))", "self.register_buffer('mean_', torch.ones(()))"
_REVERSE = """\
class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, t):
        return t.view_as(t)

    @staticmethod
    def backward(ctx, grad):
        return -grad"""
CONSTRUCTS = [
    *(Construct(each.strip()) for line in _EXPRESSIONS.strip().splitlines() for each in line.split(";")),
    Construct("assert V.dim() > 1"),
    Construct("torch._assert(V.dim() > 1, 'rank')"),
    Construct("if V.size(0) > 99:\n    raise ValueError"),
    Construct("if not isinstance(V, torch.Tensor):\n    raise TypeError"),
    Construct("while V.dim() < 2:\n    V = V[None]"),
    Construct("for _ in range(2):\n    V = V * 2"),
    Construct("for _ in range(V.dim()):\n    V = V * 2"),
    Construct("first_, second_ = V.shape[:2]\nV = V * first_"),
    Construct("first_, *rest_ = V.shape\nV = V * first_"),
    Construct("V = V.clone()\nV[0] = 1"),
    Construct("V = V.clone()\nV[0].fill_(1)"),
    Construct("alias_ = V = V * 1\nalias_ += 1"),
    Construct("total_ = torch.zeros(())\ntotal_ += V.sum().detach()\nV = V + total_"),
    Construct("with torch.no_grad():\n    part_ = V * 2\nV = V + part_"),
    Construct("with torch.profiler.record_function('a'):\n    V = V * 2"),
    Construct("try:\n    V = V * V.weight_\nexcept AttributeError:\n    pass"),
    Construct("try:\n    V = V + V[50].sum()\nexcept IndexError:\n    pass"),
    Construct("parts_ = {'a': V}\nparts_.update(b=V * 2)\nV = sum(parts_.values())"),
    Construct("parts_ = [V]\nparts_.extend(V[None])\nV = sum(parts_)"),
    Construct("self.gain_ = self.gain_.to(V.device)\nV = V * self.gain_", _GAIN),
    Construct("V * self.gain_.to(V.device)", _GAIN),
    Construct("self.gain_.data = self.gain_.data * 0.5\nV = V * self.gain_", _GAIN),
    Construct("self.mean_ = 0.5 * self.mean_ + V.detach().abs().mean()\nV = V * self.mean_", _MEAN),
    Construct("self.mean_.add_(1)\nV = V * self.mean_.clone()", _MEAN),
    Construct("V * self.mean_.sqrt()", _MEAN),
    Construct("self.step_ += 1\nV = V * self.step_", "self.step_ = 0"),
    Construct("self.last_ = V.detach()", "self.last_ = None"),
    Construct("V * self.scale_", "self.scale_ = 1 / np.sqrt(8)"),
    Construct("V * self.scale_", "self.scale_ = 1 / math.sqrt(8)"),
    Construct("self.drop_(V)", "self.drop_ = torch.nn.Dropout(0.5)"),
    Construct("self.drop_(V)", "self.drop_ = Drop(0.5)", "class Drop(torch.nn.Dropout):\n    pass"),
    Construct("self.acts_[0](V)", "self.acts_ = [torch.nn.Tanh()]"),
    Construct("self.act_(V)", "self.act_ = torch.compile(torch.nn.Tanh(), backend='eager')"),
    Construct("V * 1", "self.register_forward_hook(lambda _, __, output: output * 2)"),
    Construct("doubled(V)", top=f"@torch.jit.script\n{_DOUBLE}"),
    Construct("doubled(V)", top=f"@torch.fx.wrap\n{_DOUBLE}"),
    Construct("doubled(V)", top=_DECORATOR.format("assert t.dim() > 1") + f"@checked\n{_DOUBLE}"),
    Construct("doubled(V)", top=_DECORATOR.format("t = t.contiguous()") + f"@checked\n{_DOUBLE}"),
    Construct("Reverse.apply(V)", top=_REVERSE),
    Construct("parts_ = [V]\nput(parts_, V)\nV = sum(parts_)", top=_PUT.format("into.append(t * 2)")),
    Construct("parts_ = [V]\nV = put(parts_, V) + sum(parts_)", top=_PUT.format("return into[0] + t")),
    Construct("scaled(V, {1, 2})", top=_SCALED),
    Construct("scaled(V, lambda: 2)", top=_SCALED),
    Construct("scaled(V, range(2))", top=_SCALED),
    Construct("scaled(V, self.by_)", "self.by_ = By()", _SCALED + "class By:\n    n = 2"),
    Construct("scaled(V, self.by_)", "self.by_ = By()", _SCALED + "@dataclasses.dataclass\nclass By:\n    n: int = 2"),
]
