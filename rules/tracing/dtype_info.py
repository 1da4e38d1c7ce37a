from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class DtypeInfo(StopRule):
    """`torch.finfo` or `torch.iinfo` is asked about a traced dtype.

    ## Why

    The `dtype` of a traced tensor is a Proxy, which these two read as if it were a dtype. They usually raise a
    `TypeError`. By chance they may not, and the graph then keeps the limits of some arbitrary dtype.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x.masked_fill(x < 0, torch.finfo(x.dtype).min)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def _finfo_min(x: torch.Tensor):
        return torch.finfo(x.dtype).min


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x.masked_fill(x < 0, _finfo_min(x))
    ```

    ## Fix safety

    Where a fix is offered, it moves the smallest piece that cannot be traced into a wrapped helper, which
    then runs as one opaque node of the graph.
    """

    code = "FX214"
    name = "dtype-info"
    obstacle = Obstacle.DTYPE_INFO
    advice = "Read the limit in a function marked `@torch.fx.wrap`."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: `{stop.subject}` needs a real dtype, and {traced(stop)} is traced"
