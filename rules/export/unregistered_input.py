from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.export.pytrees import unregistered
from fxlint.rule import Rule
from fxlint.trace.record import Trace


class UnregisteredInput(Rule):
    """The example holds an object that torch.export cannot take apart.

    ## Why

    The inputs of a program are tensors and constants, in tuples, lists, dicts and named tuples. Any other class has
    to be registered first, a dataclass too. Nothing is reported if the project may register it.

    ## Before

    ```python
    from dataclasses import dataclass

    import torch
    from torch import nn


    @dataclass
    class Batch:
        dense: torch.Tensor


    class Net(nn.Module):
        def forward(self, batch: Batch):
            return batch.dense.relu()


    program = torch.export.export(Net(), (Batch(torch.randn(4, 8)),))
    ```

    ## After

    ```python
    from dataclasses import dataclass

    import torch
    from torch import nn


    @dataclass
    class Batch:
        dense: torch.Tensor


    class Net(nn.Module):
        def forward(self, batch: Batch):
            return batch.dense.relu()


    torch.export.register_dataclass(Batch)
    program = torch.export.export(Net(), (Batch(torch.randn(4, 8)),))
    ```

    ## Fix safety

    There is no fix. A registration changes what every user of pytrees does with the class, and a second one raises.
    """

    code = "FX602"
    name = "unregistered-input"
    tracers = ("export",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for value in trace.capture.example.all if trace.capture else ():
            for site, name in unregistered(trace, value):
                yield self.finding(
                    site,
                    f"an instance of `{name}` is among the inputs, so torch.export cannot capture the model",
                    "Pass tensors, tuples or dicts, or register the class, as `torch.export.register_dataclass` does.",
                )
