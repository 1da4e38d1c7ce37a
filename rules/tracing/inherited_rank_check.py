from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class InheritedRankCheck(StopRule):
    """A subclass of a torch layer inherits a `forward` that checks ranks.

    ## Why

    Only classes defined in `torch.nn` are leaves, so a subclass is traced through. The `forward` of the
    batch and instance norms, the recurrent layers, `MultiheadAttention` and the transformer layers branches
    on the rank of its input, which raises a `TraceError`.

    ## Before

    ```python
    import torch
    from torch import nn


    class NormAct(nn.BatchNorm1d):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return super().forward(x).relu()
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm = nn.BatchNorm1d(8)

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return self.norm(x).relu()
    ```

    ## Fix safety

    There is no fix. Holding the layer as a child changes the keys of the `state_dict`, and tracing through
    it would freeze the mode that it reads.
    """

    code = "FX215"
    name = "inherited-rank-check"
    fixable = "never"
    obstacle = Obstacle.RANK_CHECK
    advice = "Hold the layer as a child instead of deriving from it, or declare the class a leaf."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: the `forward` of `{stop.subject}` is traced through, and checks the rank of its input"
