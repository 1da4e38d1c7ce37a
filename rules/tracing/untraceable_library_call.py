from fxlint.knowledge import operations
from fxlint.queries.stops import Stop
from fxlint.trace.record import Obstacle

from .stop_rule import StopRule, traced


class UntraceableLibraryCall(StopRule):
    """A traced value is passed to a library that needs a real one.

    ## Why

    einops and its layers, NumPy, SciPy, `torch.distributions` and a few functions of torch such as
    `torch.Size` and `torch.autocast` inspect their arguments, and raise on a Proxy.

    Before torch 2.9, many more do. They include factories such as `torch.arange` and `torch.zeros` with a traced size,
    `dtype` or `device`, and `torch.cat` of a traced sequence such as `x.chunk(2)`.

    `torch.fx.wrap("name")` keeps a call out of the trace. It holds for calls by that bare name in that
    file: `einops.rearrange(...)` is not covered. An einops layer is reported where it is built.

    Under torch.export a wrap does nothing, and only the calls that need data or memory stop. They include a
    distribution that checks its arguments, a packed sequence, `torch.equal`, `one_hot` without `num_classes`, a
    transformer that is given a mask without `is_causal`, and a module's `to` or `deepcopy` inside `forward`.

    ## Before

    ```python
    import torch
    from einops import rearrange
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return rearrange(x, "b h w -> b (h w)")
    ```

    ## After

    ```python
    import torch
    from einops import rearrange
    from torch import nn

    torch.fx.wrap("rearrange")


    class Model(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return rearrange(x, "b h w -> b (h w)")
    ```

    ## Fix safety

    Wrapping an imported name changes nothing outside tracing. An einops layer is replaced by a subclass that
    traces, which is unsafe because TorchScript cannot compile it. Otherwise the fix is a wrapped helper, as for
    FX201. Under torch.export, a distribution gets `validate_args=False`, which is unsafe since it drops the check.
    """

    code = "FX208"
    name = "untraceable-library-call"
    tracers = ("torchrec", "fx", "export", "stages")
    export_advice = "Use operations that need no data, or pass `validate_args=False`, `num_classes` or `is_causal`."
    obstacle = Obstacle.LIBRARY_CALL
    advice = "Call it through a name that `torch.fx.wrap` covers in this file, or use tensor methods."
    related = "the layer is called here"

    def message(self, stop: Stop) -> str:
        if stop.related:
            return f"Tracing stops: the layer `{stop.subject}` is traced through, and needs a real tensor"
        if stop.subject in operations.FIRST_PLAIN_ARGUMENT:
            return f"Tracing stops: before torch 2.9, `{stop.subject}` cannot take the traced {traced(stop)}"
        return f"Tracing stops: `{stop.subject}` needs real values, and {traced(stop)} is traced"
