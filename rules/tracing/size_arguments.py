from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class SizeArguments(StopRule):
    """A traced size is the first of several size arguments.

    ## Why

    torch takes a Proxy in first place for the whole size, and raises a `TypeError` about the arguments that
    follow. This affects `torch.zeros`, `ones`, `empty`, `rand` and `randn`, and `expand` and `new_zeros` on
    a buffer. A tuple of sizes works.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return torch.zeros(x.size(0), 3)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return torch.zeros((x.size(0), 3))
    ```

    ## Fix safety

    A tuple of sizes means the same as separate sizes. The fix is unsafe where the project may script the function
    and a size may be a tensor.
    """

    code = "FX210"
    name = "size-arguments"
    obstacle = Obstacle.SIZE_ARGUMENTS
    advice = "Pass the sizes as one tuple."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops: `{stop.subject}` takes the traced {traced(stop)} for the whole size"
