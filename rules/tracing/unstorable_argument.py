from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class UnstorableArgument(StopRule):
    """An operation on a traced value is given something that a graph cannot hold.

    ## Why

    Each argument of an operation, a leaf module or a wrapped function is stored in the graph. That works for
    numbers, strings, dtypes, enums, tensors, modules and dataclasses, and for lists, tuples and dicts of those. It
    raises for any other object, and so for a set, a function, a class such as `torch.FloatTensor`, the config of a
    table, a `UserDict` or `deque`, a parameter that no module owns, and a NumPy array or integer.
    A NumPy value on the left of an operator raises too, even a float.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return (x > 0).type(torch.FloatTensor)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def _type_of_x(x: torch.Tensor) -> torch.Tensor:
        return (x > 0).type(torch.FloatTensor)


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return _type_of_x(x)
    ```

    ## Fix safety

    A NumPy float is made Python's. Otherwise the fix is a wrapped helper, as for FX201, where the argument can be
    made inside it. An object that the model holds has no fix: make its class a dataclass, or pass its fields.
    """

    code = "FX219"
    name = "unstorable-argument"
    obstacle = Obstacle.ARGUMENT
    advice = "Pass numbers, strings, tensors, lists or dataclasses, or do this inside a wrapped function."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: a graph cannot hold {stop.subject}"
