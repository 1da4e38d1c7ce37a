from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class ConcreteTensorWithTracedArgument(StopRule):
    """A buffer or constant tensor is sliced or cast by a traced value.

    ## Why

    Parameters are traced, but buffers and tensors made from constants stay real. torch hands most of their
    operations to the tracer when an argument is a Proxy. It does not look inside a slice, nor at the
    argument of `type` or `new`, and raises a `TypeError`.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.register_buffer("positions", torch.rand(512))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x + self.positions[: x.size(1)]
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def _index_positions(x: torch.Tensor, positions: torch.Tensor):
        return positions[: x.size(1)]


    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.register_buffer("positions", torch.rand(512))

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x + _index_positions(x, self.positions)
    ```

    ## Fix safety

    The fix moves the operation into a wrapped helper. It does not use `narrow`, which raises where a slice
    would stop at the end of the tensor.
    """

    code = "FX213"
    name = "concrete-tensor-with-traced-argument"
    obstacle = Obstacle.CONCRETE_TENSOR
    advice = "Use `narrow` for a slice and `to` for a cast, or move this into a function marked `@torch.fx.wrap`."

    def message(self, stop: Stop) -> str:
        use = "a slice" if stop.subject == "slice" else f"`{stop.subject}`"
        return f"Tracing stops: {use} of a tensor that is not traced cannot take the traced {traced(stop)}"
