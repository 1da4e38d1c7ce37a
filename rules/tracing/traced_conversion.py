import ast

from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, function_called, traced


class TracedConversion(StopRule):
    """A traced value is used as a Python number.

    ## Why

    `int`, `float`, `round`, `range`, a number format and the index of a list all need a real number, and
    raise a `TypeError` on a Proxy. Arithmetic and the functions of `math` are recorded in the graph.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x[:, : int(x.size(1) / 2)]
    ```

    ## After

    ```python
    import torch
    from torch import nn

    torch.fx.wrap("int")


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x[:, : int(x.size(1) / 2)]
    ```

    ## Fix safety

    Wrapping a builtin by name changes nothing outside tracing. In other cases the fix moves the smallest
    piece that cannot be traced into a wrapped helper, which then runs as one opaque node of the graph.
    """

    code = "FX206"
    name = "traced-conversion"
    obstacle = Obstacle.CONVERSION
    advice = "Keep to arithmetic on it, or move this into a function marked `@torch.fx.wrap`."

    def message(self, stop: Stop) -> str:
        asker = function_called(stop) or ("the subscript" if isinstance(stop.parent, ast.Subscript) else "this")
        return f"Tracing stops: {asker} needs a real number, and {traced(stop)} is traced"
