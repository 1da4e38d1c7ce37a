from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.options import DynamicAxis
from fxlint.queries.export.dimensions import Dimensions
from fxlint.rewrite.export.capture import keep_size_symbolic
from fxlint.source import syntax
from fxlint.trace.record import Need, Trace

from .export_rule import ExportRule

_ADVICE = {
    Need.TRUTH: "Compute the result without a branch, or give the `Dim` a range in which the answer is the same.",
    Need.LENGTH: "Use `.size(0)`, which stays symbolic.",
    Need.NUMBER: "Keep to arithmetic on the size, or use `torch.sym_int` and `torch.sym_float`.",
}


class FixedDimension(ExportRule):
    """A branch, a loop or a conversion fixes a dimension that `dynamic_shapes` leaves open.

    ## Why

    A dynamic size is a symbol, with the example's size behind it. Where Python asks for the number, as `len`, `int`,
    `range` and a loop over rows do, the program holds for that size only. A branch cuts the range in two. For a named
    `Dim`, torch.export then raises. `Dim.DYNAMIC` raises only if a single size is left, and `Dim.AUTO` never does.

    A dimension is followed through the operations that plainly keep it. Elsewhere the target's verdict is unknown.

    ## Before

    ```python
    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            return self.head(x).sum(0) / len(x)


    batch = torch.export.Dim("batch")
    program = torch.export.export(Net(), (torch.randn(4, 8),), dynamic_shapes={"x": {0: batch}})
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            return self.head(x).sum(0) / x.shape[0]


    batch = torch.export.Dim("batch")
    program = torch.export.export(Net(), (torch.randn(4, 8),), dynamic_shapes={"x": {0: batch}})
    ```

    ## Fix safety

    `len(x)` becomes `x.size(0)` or `x.shape[0]`, and an `int` around a size is dropped. That is as safe as for
    FX205 and FX206. A branch and a loop have no fix.
    """

    code = "FX601"
    name = "fixed-dimension"
    tracers = ("export",)
    fixable = "sometimes"

    def defects(self, trace: Trace) -> Iterator[Finding]:
        for site, need, axis in trace.derived(Dimensions).fixed:
            effect = "splits the range of" if need is Need.TRUTH and axis.name else "fixes"
            yield self.finding(
                site,
                f"{syntax.quoted(site.node)} {effect} {_spelled(axis)}, which is declared dynamic",
                _ADVICE.get(need, "Compute on the whole tensor at once, or leave this dimension static."),
                [(trace.capture.site, "it is declared here")] if trace.capture and trace.capture.site else [],
                partial(keep_size_symbolic, trace, site, need),
            )


def _spelled(axis: DynamicAxis) -> str:
    first = axis.address[0]
    owner = f"`{first}`" if isinstance(first, str) else f"input {first + 1}"
    return f"the dimension `{axis.name}`" if axis.name else f"dimension {axis.axis} of {owner}"
