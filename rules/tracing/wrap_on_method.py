from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class WrapOnMethod(StopRule):
    """`torch.fx.wrap` is applied to a method.

    ## Why

    `torch.fx.wrap` can only replace a global. As a decorator in a class it raises a `NotImplementedError`
    on import. Called with a method, it registers a global that does not exist, and every trace in the
    process then raises a `KeyError`.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.halve(x)

        def halve(self, x: torch.Tensor) -> torch.Tensor:
            return x / 2


    torch.fx.wrap(Model.halve)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def halve(x: torch.Tensor) -> torch.Tensor:
        return x / 2


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return halve(x)
    ```

    ## Fix safety

    There is no fix. Which attributes the function should receive in place of `self` is a choice for its
    author.
    """

    code = "FX218"
    name = "wrap-on-method"
    tracers = ("torchrec", "fx", "export", "stages")
    fixable = "never"
    obstacle = Obstacle.WRAP_ON_METHOD
    advice = "Move the code into a function at the top level of the file, and wrap that."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: `torch.fx.wrap` can only replace a global, and `{stop.subject}` is not one"
