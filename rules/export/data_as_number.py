from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.queries.stops import stops_of
from fxlint.rewrite.export.capture import use_item
from fxlint.source import syntax
from fxlint.trace.record import Obstacle, Trace

from .export_rule import ExportRule, is_uncaptured


class DataAsNumber(ExportRule):
    """Python needs the number in a tensor, so torch.export cannot capture the model.

    ## Why

    `float`, `int`, `range`, an index into a list and a format such as `.3f` all ask for a real number. `.item()` gives
    a symbolic one, which can go into arithmetic with tensors of the same stage.

    ## Before

    ```python
    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)
            self.register_buffer("temperature", torch.tensor(1.5))

        def forward(self, x):
            return self.head(self.body(x)) / float(self.temperature)


    model, example = Net(), (torch.randn(4, 8),)
    program = torch.export.export(model, example)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)
            self.register_buffer("temperature", torch.tensor(1.5))

        def forward(self, x):
            return self.head(self.body(x)) / self.temperature.item()


    model, example = Net(), (torch.randn(4, 8),)
    program = torch.export.export(model, example)
    ```

    ## Fix safety

    The fix is unsafe: `.item()` gives an integer for an integer tensor. It is offered where the number goes straight
    into an operation on a tensor.
    """

    code = "FX502"
    name = "data-as-number"
    fixable = "sometimes"

    def defects(self, trace: Trace) -> Iterator[Finding]:
        for stop in trace.derived(stops_of):
            if stop.obstacle is Obstacle.CONVERSION and stop.value:
                yield self.finding(
                    stop.site,
                    f"{syntax.quoted(stop.site.node)} needs real data, {is_uncaptured(trace)}",
                    "Compute with the tensor itself, or keep the number in a plain attribute.",
                    fix=partial(use_item, trace, stop.site, stop.value),
                )
