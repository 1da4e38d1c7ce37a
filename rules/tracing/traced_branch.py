from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, function_called, traced


class TracedBranch(StopRule):
    """Python needs the truth of a traced value.

    ## Why

    While tracing, a Proxy stands in for every input and parameter, and for all that is computed from them,
    shapes included. A Proxy is neither true nor false, so `if`, `while`, `and`, `or`, `not`, `bool`, `max`,
    `min` and `in` raise a `TraceError`.

    Tests of configuration, of `is None` and of a buffer are fine.

    ## Before

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            if x.shape[-1] % 2:
                x = nn.functional.pad(x, (0, 1))
            return x
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def _pad_x_by_shape(x: torch.Tensor) -> torch.Tensor:
        if x.shape[-1] % 2:
            x = nn.functional.pad(x, (0, 1))
        return x


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            x = _pad_x_by_shape(x)
            return x
    ```

    ## Fix safety

    `max` and `min` are wrapped by name, which changes nothing outside tracing. In other cases the fix moves the
    smallest piece that cannot be traced into a wrapped helper, which runs as one opaque node of the graph. A helper
    is unsafe if the project may script it and the type of a parameter is not proven, if it takes layers, changes an
    input or reads `self.training`, and if it is a whole existing function. Every fix for a stop is unsafe inside a
    `try`, which the graph does not keep. Where the project quantizes, no helper takes a layer or returns what
    calibration cannot observe.

    Arithmetic often does without the branch: the example can pad by `x.shape[-1] % 2`.
    """

    code = "FX201"
    name = "traced-branch"
    obstacle = Obstacle.BRANCH
    advice = "Compute the result without a branch, or move the branch into a function marked `@torch.fx.wrap`."

    def message(self, stop: Stop) -> str:
        if function := function_called(stop):
            return f"Tracing stops: {function} needs the real value of {traced(stop)}, which is traced"
        return f"Tracing stops: control flow depends on {traced(stop)}, which is traced"
