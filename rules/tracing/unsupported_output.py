from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class UnsupportedOutput(StopRule):
    """`forward` returns an object that a graph cannot hold.

    ## Why

    The result of the root's `forward` becomes the graph's output. It may hold tensors, constants, tuples,
    lists, dicts, named tuples and dataclasses. An instance of any other class raises a
    `NotImplementedError`. torch.export also refuses a dataclass, unless it is registered.

    ## Before

    ```python
    import torch
    from torch import nn


    class Prediction:
        def __init__(self, logits: torch.Tensor) -> None:
            self.logits = logits


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> Prediction:
            return Prediction(x.relu())
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Prediction:
        def __init__(self, logits: torch.Tensor) -> None:
            self.logits = logits


    @torch.fx.wrap
    def _make_prediction(x: torch.Tensor):
        return Prediction(x.relu())


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> Prediction:
            return _make_prediction(x)
    ```

    ## Fix safety

    Where a fix is offered, it moves the smallest piece that cannot be traced into a wrapped helper, which
    then runs as one opaque node of the graph.
    """

    code = "FX216"
    name = "unsupported-output"
    tracers = ("torchrec", "fx", "export")
    export_advice = "Return a tuple, a dict or a named tuple, or call `torch.export.register_dataclass` on a dataclass."
    obstacle = Obstacle.OUTPUT
    advice = "Make the class a dataclass or a named tuple, or return a tuple or dict."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: a graph cannot return an instance of `{stop.subject}`"
