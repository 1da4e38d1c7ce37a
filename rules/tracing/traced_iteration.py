from fxlint.queries.stops import Stop
from fxlint.rewrite.fusion.plans import fused_nodes
from fxlint.trace.record import Obstacle, Trace

from .stop_rule import StopRule, traced


class TracedIteration(StopRule):
    """A traced value is looped over.

    ## Why

    A Proxy has no known length, so loops, comprehensions, `map`, `zip`, `sum`, `list` and `in` raise a
    `TraceError`. That holds for shapes and for the results of `chunk`, `split` and `unbind`.

    Unpacking into a fixed number of names works, and so does a loop over a Python list of tensors.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            q, k = (part.relu() for part in x.chunk(2, dim=1))
            return q * k
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            q, k = x.chunk(2, dim=1)
            q, k = (part.relu() for part in (q, k))
            return q * k
    ```

    ## Fix safety

    Where the number of pieces is known, the fix unpacks them into names first. That is unsafe where `chunk` could
    give fewer pieces than it was asked for. A loop that pairs the pieces with layers takes them by their index, which
    is unsafe for the same reason. Otherwise the fix is a wrapped helper, as for FX201.
    """

    code = "FX203"
    name = "traced-iteration"
    obstacle = Obstacle.ITERATION
    advice = "Unpack it into a fixed number of names, or move the loop into a function marked `@torch.fx.wrap`."

    def is_covered(self, trace: Trace, stop: Stop) -> bool:
        return stop.site.node in fused_nodes(trace)

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: {traced(stop)} is traced and cannot be iterated"
