from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class TracedUnpacking(StopRule):
    """A traced value is unpacked with `*` or `**`.

    ## Why

    A star iterates its operand, which a Proxy cannot do. `a, b = x.shape` works, because torch.fx reads the
    number of names from the bytecode; `*rest, b = x.shape` does not. The `*args` and `**kwargs` of the
    root's `forward` are Proxies too.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x.reshape(*x.shape[:2], -1)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x.reshape(x.shape[:2] + (-1,))
    ```

    ## Fix safety

    Slicing or concatenating a shape gives the same sizes. The fix is unsafe with names on both sides of the star,
    and where `torch.compile` may meet a tensor among the sizes. Otherwise the fix is a wrapped helper, as for
    FX201.
    """

    code = "FX204"
    name = "traced-unpacking"
    obstacle = Obstacle.UNPACKING
    advice = "Index it, or concatenate shapes as in `x.shape[:2] + (-1,)`."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: {traced(stop)} is traced and cannot be unpacked with a star"
