from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class TensorFromTracedValue(StopRule):
    """A tensor is built from the data of a traced value.

    ## Why

    `torch.tensor`, `torch.as_tensor`, `torch.Tensor` and their like read their data at once, and raise on a
    Proxy. With a traced `device` or `dtype`, `torch.tensor` and `torch.as_tensor` are recorded instead.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x / torch.tensor(x.size(1))
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def _tensor_of_x(x: torch.Tensor) -> torch.Tensor:
        return torch.tensor(x.size(1))


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x / _tensor_of_x(x)
    ```

    ## Fix safety

    Where a fix is offered, it moves the smallest piece that cannot be traced into a wrapped helper, which
    then runs as one opaque node of the graph.
    """

    code = "FX211"
    name = "tensor-from-traced-value"
    obstacle = Obstacle.TENSOR_FROM_TRACED
    advice = "Pass a traced `device`, or move this into a function marked `@torch.fx.wrap`."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: `{stop.subject}` reads its data at once, and {traced(stop)} is traced"
