from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class UnregisteredModule(StopRule):
    """A module that is not a registered child is called.

    ## Why

    The tracer lists the model's modules before it starts, and raises a `NameError` on a call of any other.
    That is a module built in `forward`, a slice of a `Sequential`, a global, or one kept in a plain list or
    dict.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return nn.Sigmoid()(x)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.sigmoid = nn.Sigmoid()

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.sigmoid(x)
    ```

    ## Fix safety

    Building a stateless layer in `__init__` is unsafe: the model gains a child, which models that were pickled
    whole do not have. Otherwise the fix is a wrapped helper, as for FX201.
    """

    code = "FX212"
    name = "unregistered-module"
    obstacle = Obstacle.UNREGISTERED_MODULE
    advice = "Assign it to an attribute or a `ModuleList` in `__init__`, or call the function that it stands for."
    related = "it is built here"

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: this `{stop.subject}` is not a registered submodule"
