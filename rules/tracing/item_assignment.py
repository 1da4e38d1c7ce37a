from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class ItemAssignment(StopRule):
    """An item of a traced value is assigned.

    ## Why

    A Proxy has no `__setitem__`, so `x[i] = y` and `x[i] += y` raise a `TypeError`. Methods that work in
    place are recorded.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            y = x.clone()
            y[:, 0] = 0
            return y
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def _update_y(y: torch.Tensor) -> torch.Tensor:
        y[:, 0] = 0
        return y


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            y = x.clone()
            y = _update_y(y)
            return y
    ```

    ## Fix safety

    The fix moves the assignment into a wrapped helper. That is safe if the helper also creates the tensor. If not
    it is unsafe, because graph passes do not expect a leaf to change a tensor in place. A method such as `y[:,
    0].fill_(0)` traces without a helper.
    """

    code = "FX207"
    name = "item-assignment"
    obstacle = Obstacle.ITEM_ASSIGNMENT
    advice = "Use `copy_` or `fill_` on a slice, or `masked_fill`, `index_put` or `torch.where`."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: {traced(stop)} is traced and does not support item assignment"
