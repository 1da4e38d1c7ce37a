from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule


class WrapLostOnImport(StopRule):
    """A wrapped function is called by a name that the wrap does not cover.

    ## Why

    `torch.fx.wrap` replaces one global of the file that calls it, for the time of the trace. `from helpers
    import pad_to_even` copies the original function, and so does an alias such as the one below. The copy
    is traced through, and stops the trace where the wrap was meant to protect it.

    Wrap the name again in the file that imports it, or call `helpers.pad_to_even`.

    ## Before

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def pad_to_even(x: torch.Tensor) -> torch.Tensor:
        return nn.functional.pad(x, (0, 1)) if x.shape[-1] % 2 else x


    pad = pad_to_even


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return pad(x)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def pad_to_even(x: torch.Tensor) -> torch.Tensor:
        return nn.functional.pad(x, (0, 1)) if x.shape[-1] % 2 else x


    pad = pad_to_even


    @torch.fx.wrap
    def _pad_of_x(x: torch.Tensor) -> torch.Tensor:
        return pad(x)


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return _pad_of_x(x)
    ```

    ## Fix safety

    Wrapping the imported name again changes nothing outside tracing. A call through an alias moves into a
    wrapped helper.
    """

    code = "FX217"
    name = "wrap-lost-on-import"
    obstacle = Obstacle.WRAP_LOST
    advice = "Pass the name to `torch.fx.wrap` in this file too."

    def message(self, stop: Stop) -> str:
        return f"Tracing stops inside `{stop.subject}`: its `torch.fx.wrap` does not cover this call"
