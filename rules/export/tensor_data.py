from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.knowledge.operations import Kind
from fxlint.queries.stages.reads import reads
from fxlint.rewrite.export.capture import detach_for_data
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Op,
    Traced,
)

from .export_rule import ExportRule, is_uncaptured


class TensorData(ExportRule):
    """`.data` is read, so torch.export cannot capture the model.

    ## Why

    torch.export does not record `.data`. It finds a tensor that came from nowhere, and raises.

    ## Before

    ```python
    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            scale = self.body.weight.data.abs().mean()
            return self.head(self.body(x) / scale)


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

        def forward(self, x):
            scale = self.body.weight.detach().abs().mean()
            return self.head(self.body(x) / scale)


    model, example = Net(), (torch.randn(4, 8),)
    program = torch.export.export(model, example)
    ```

    ## Fix safety

    The fix is unsafe. Autograd raises if a tensor that it has saved is changed through `.detach()`, and stays silent if
    it is changed through `.data`.
    """

    code = "FX504"
    name = "tensor-data"
    fixable = "sometimes"

    def defects(self, trace: Trace) -> Iterator[Finding]:
        for node in trace.all(Traced):
            whole = node.args[0] if node.op is Op.ATTRIBUTE and node.name == "data" else None
            if isinstance(whole, Traced) and whole.kind is Kind.TENSOR and _is_read(trace, node):
                yield self.finding(
                    node.site,
                    f"{syntax.quoted(node.site.node)} is not recorded, {is_uncaptured(trace)}",
                    "Use `.detach()`.",
                    fix=partial(detach_for_data, trace, node.site),
                )


def _is_read(trace: Trace, data: Traced) -> bool:
    """`x.data.new(4)` only takes its type."""
    readers = (each.reader for each in trace.derived(reads).get(data, ()))
    is_returned = trace.output is not None and data in flow.traced_in([trace.output])
    return is_returned or any(map(flow.reads_data, readers))
