from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class TracedLength(StopRule):
    """`len` is taken of a traced value.

    ## Why

    Python requires `len` to return a real integer, so a Proxy raises a `RuntimeError`. Methods such as
    `size` and `dim` are recorded in the graph.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x / len(x)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x / x.shape[0]
    ```

    ## Fix safety

    `x.size(0)` and `x.dim()` equal `len(x)` and `len(x.shape)` where `x` is known to be a tensor. The fix is unsafe
    if only an annotation says so, and where the project may use `jit.trace`, under which a size is a tensor.
    """

    code = "FX205"
    name = "traced-length"
    obstacle = Obstacle.LENGTH
    advice = "Use `.size(0)` for a tensor and `.dim()` for its shape."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: {traced(stop)} is traced and has no `len`"
