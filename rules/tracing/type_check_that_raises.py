from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class TypeCheckThatRaises(StopRule):
    """A type check fails on a Proxy, and that raises an error.

    ## Why

    A Proxy is not an instance of `torch.Tensor`, nor of `int` or `torch.Size`. A check that passes when the
    model runs fails while it is traced, and the trace takes the path to an `assert` or a `raise`.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            assert isinstance(x, torch.Tensor)
            return x.relu()
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    @torch.fx.has_side_effect
    def _check_type(x: torch.Tensor) -> None:
        assert isinstance(x, torch.Tensor)


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            _check_type(x)
            return x.relu()
    ```

    ## Fix safety

    The fix moves the check into a wrapped helper, so that it sees the real value each time the graph runs.
    """

    code = "FX209"
    name = "type-check-that-raises"
    obstacle = Obstacle.TYPE_CHECK
    advice = "Accept `torch.fx.Proxy` as well, or move the check into a function marked `@torch.fx.wrap`."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: {traced(stop)} is a Proxy while tracing, so this check leads to an error"
