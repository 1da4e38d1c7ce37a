from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class TracedAssert(StopRule):
    """An assertion tests a traced value.

    ## Why

    `assert` asks a Proxy for its truth, which raises a `TraceError`, and `torch._check` accepts only a real
    `bool`. `torch._assert` is recorded in the graph and checked each time the graph runs. Join its
    conditions with `&` and `|`.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            assert x.dim() == 2, "expected a matrix"
            return x.t()
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            torch._assert(x.dim() == 2, "expected a matrix")
            return x.t()
    ```

    ## Fix safety

    The rewrite to `torch._assert` is unsafe: `python -O` skips an `assert`, but still evaluates the arguments of a
    call. Otherwise the fix is a wrapped helper, as for FX201.
    """

    code = "FX202"
    name = "traced-assert"
    obstacle = Obstacle.ASSERT
    advice = "Use `torch._assert(condition, message)`, which the graph keeps."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: the assertion tests {traced(stop)}, which is traced"
