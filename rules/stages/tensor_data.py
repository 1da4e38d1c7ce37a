from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.knowledge.operations import Kind
from fxlint.queries.stages.reads import reads
from fxlint.rewrite.stages.capture import detach_for_data
from fxlint.source import syntax
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Op,
    Traced,
)

from .stage_rule import StageRule


class TensorData(StageRule):
    """`.data` is read, so `pipeline` cannot capture the model.

    ## Why

    torch.export does not record `.data`. It finds a tensor that came from nowhere, and raises.

    ## Before

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            scale = self.body.weight.data.abs().mean()
            return self.head(self.body(x) / scale)


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## After

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            scale = self.body.weight.detach().abs().mean()
            return self.head(self.body(x) / scale)


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix is unsafe. Autograd raises if a tensor that it has saved is changed through `.detach()`, and stays silent if
    it is changed through `.data`.
    """

    code = "FX504"
    name = "tensor-data"
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for node in trace.all(Traced):
            whole = node.args[0] if node.op is Op.ATTRIBUTE and node.name == "data" else None
            if isinstance(whole, Traced) and whole.kind is Kind.TENSOR and node in trace.derived(reads):
                yield self.finding(
                    node.site,
                    f"{syntax.quoted(node.site.node)} is not recorded, so `pipeline` cannot capture the model",
                    "Use `.detach()`.",
                    fix=partial(detach_for_data, trace, node.site),
                )
