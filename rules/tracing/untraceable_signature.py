from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class UntraceableSignature(StopRule):
    """The `forward` of a whole model has a signature that fx cannot trace.

    ## Why

    The defaults of the root's `forward` go into the graph, which cannot hold a tensor, a function or another object
    there. And where `forward` has `*args`, `**kwargs` or keyword-only parameters, fx patches its code to take them
    by position. Under a decorator it patches the wrapper instead, which then fails.

    This is reported for the root of a target, and for a class that a function of its file builds and that no other
    class there uses.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x, scale=torch.ones(8)):
            return x * scale


    def build():
        return Model()
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x, scale=1.0):
            return x * scale


    def build():
        return Model()
    ```

    ## Fix safety

    There is no fix, since callers depend on the signature.
    """

    code = "FX222"
    name = "untraceable-signature"
    obstacle = Obstacle.SIGNATURE
    fixable = "never"
    advice = "Give `forward` plain parameters with simple defaults, or trace a small module that calls this one."

    def message(self, stop: Stop) -> str:
        if stop.subject:
            return f"Tracing stops: a graph cannot hold {stop.subject} as the default of an input"
        return "Tracing stops: a decorated `forward` cannot have `*args`, `**kwargs` or keyword-only parameters"
