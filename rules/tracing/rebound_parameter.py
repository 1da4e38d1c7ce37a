from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class ReboundParameter(StopRule):
    """`forward` assigns to a parameter.

    ## Why

    While tracing, reading a parameter gives a Proxy, and a module refuses a Proxy under a parameter's name. A
    conversion such as `.to(x.device)` works in the running model only because it returns the same parameter when
    there is nothing to convert.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(8))

        def forward(self, x: torch.Tensor):
            self.gain = self.gain.to(x.device)
            return x * self.gain
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(8))

        def forward(self, x: torch.Tensor):
            return x * self.gain.to(x.device)
    ```

    ## Fix safety

    There is no fix. Whether later calls should see the new value is for the author to say.
    """

    code = "FX221"
    name = "rebound-parameter"
    obstacle = Obstacle.PARAMETER
    fixable = "never"
    advice = "Keep the result in a local variable."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: the parameter `{stop.subject}` cannot be assigned a traced value"
