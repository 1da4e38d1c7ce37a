from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class TransformedCall(StopRule):
    """A scripted, compiled or mapped function is given a traced value.

    ## Why

    `torch.jit.script`, `torch.vmap` and `torch.func` check that their arguments are real tensors, and `torch.compile`
    refuses to run under fx at all. The train pipeline keeps a compiled child as a leaf like any other, and from
    TorchRec 1.7 traces through other compiled code. It still raises for a compiled postproc. A scripted child traces,
    and so does a leaf that was compiled in place with `.compile()`.

    ## Before

    ```python
    import torch
    from torch import nn


    @torch.jit.script
    def gate(x: torch.Tensor) -> torch.Tensor:
        return x * x.sigmoid()


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return gate(x)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.jit.script
    def gate(x: torch.Tensor) -> torch.Tensor:
        return x * x.sigmoid()


    @torch.fx.wrap
    def _gate_of_x(x: torch.Tensor):
        return gate(x)


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return _gate_of_x(x)
    ```

    ## Fix safety

    The fix wraps an imported function by name, or moves the call into a wrapped helper, as for FX201. A compiled
    child has no fix: compile it after tracing.
    """

    code = "FX220"
    name = "transformed-call"
    obstacle = Obstacle.TRANSFORMED
    advice = "Call it from a function marked `torch.fx.wrap`, or apply the transform after tracing."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: what `{stop.subject}` made needs real tensors, and {traced(stop)} is traced"
