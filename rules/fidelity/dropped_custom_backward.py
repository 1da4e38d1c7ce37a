from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.program.classes import Class
from fxlint.rewrite.custom_backward import wrap_apply
from fxlint.rule import Rule
from fxlint.trace import flow
from fxlint.trace.record import LibraryCall, Trace


class DroppedCustomBackward(Rule):
    """A custom `autograd.Function` is traced through, so the traced model loses its `backward`.

    ## Why

    The tracer steps into `apply` and records the operations of `forward`. Autograd then differentiates those.
    A gradient reversal no longer reverses, and a straight-through estimator gives zero.

    ## Before

    ```python
    import torch
    from torch import nn


    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return -gradient


    class Critic(nn.Module):
        def forward(self, x):
            return Reverse.apply(x).sum()
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return -gradient


    @torch.fx.wrap
    def _reverse(x):
        return Reverse.apply(x)


    class Critic(nn.Module):
        def forward(self, x):
            return _reverse(x).sum()
    ```

    ## Fix safety

    The fix calls `apply` through a wrapped function, which the graph keeps as one node. The running model makes the
    same call, so it is safe unless the project may script the caller. It is declined if a module is among the
    arguments, and if several results are used as a Python collection.
    """

    code = "FX309"
    name = "dropped-custom-backward"
    tracers = ("fx",)
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return not model.is_for_inference

    def check(self, trace: Trace) -> Iterator[Finding]:
        for call in trace.all(LibraryCall):
            if call.name != "torch.autograd.Function.apply" or not call.site.in_graph:
                continue
            cls = call.arguments.positional[0]
            if not isinstance(cls, Class) or trace.symbols.is_declared_leaf(cls):
                continue
            if cls.method("backward") and any(flow.traced_in(call.arguments.all)):
                yield self.finding(
                    call.site,
                    f"`{cls.name}` is traced through, so the traced model will not run its `backward`",
                    f"Call `{cls.name}.apply` from a function marked `torch.fx.wrap`.",
                    fix=partial(wrap_apply, trace, call, cls),
                )
