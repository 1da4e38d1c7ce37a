from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge.operations import Kind
from fxlint.queries import fidelity
from fxlint.queries.export.strictness import runs_python
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Op,
    Traced,
)

from .export_rule import ExportRule, is_uncaptured

_SIZES = ("shape", "ndim", "size")


class NumpyOnData(ExportRule):
    """A tensor is handed to NumPy, so torch.export cannot capture the model.

    ## Why

    The tensors that torch.export runs on have no memory to share. NumPy on sizes and settings is fine. Before torch
    2.10 nothing is reported, since its capture translates NumPy.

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
            x = torch.from_numpy(x.numpy().clip(-1, 1))
            return self.head(self.body(x))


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
            x = x.clamp(-1, 1)
            return self.head(self.body(x))


    model, example = Net(), (torch.randn(4, 8),)
    program = torch.export.export(model, example)
    ```

    ## Fix safety

    There is no fix. NumPy's functions and torch's differ in their types and their edge cases.
    """

    code = "FX503"
    name = "numpy-on-data"

    def defects(self, trace: Trace) -> Iterator[Finding]:
        sites = [node.site for node in trace.all(Traced) if _needs_memory(node) and runs_python(trace, node.site)]
        for first, *rest in fidelity.by_function(sites):
            yield self.finding(
                first,
                f"{syntax.quoted(first.node)} hands a tensor to NumPy, {is_uncaptured(trace)}",
                "Use torch's own functions, or do this before the batch reaches the model.",
                [(site, "so does this") for site in rest],
            )


def _needs_memory(node: Traced) -> bool:
    if node.op is Op.METHOD:
        return node.name == "numpy" and node.certain
    is_numpy = (
        node.op is Op.OPAQUE and node.name.startswith(("numpy.", "scipy.")) and flow.operation(node) not in _SIZES
    )
    return is_numpy and any(each.certain and each.kind is Kind.TENSOR for each in flow.traced_in(node.inputs))
