import ast
from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.queries.stops import stops_of
from fxlint.rewrite.export.capture import decide_in_the_graph
from fxlint.source import syntax
from fxlint.trace.record import Obstacle, Trace

from .export_rule import ExportRule, is_uncaptured


class BranchOnData(ExportRule):
    """Python decides something from the data in a tensor, so torch.export cannot capture the model.

    ## Why

    torch.export runs the model on tensors that have sizes and no data. A test of a size is fine. A test of an element,
    or of the number of rows that a mask selects, raises. `torch.fx.wrap`, `torch.compiler.disable` and a test for a
    Proxy do not help. `torch.compiler.is_exporting()` does, and a bare `assert` on `.item()` is kept as a check.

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
            x = self.body(x)
            if x.isnan().any():
                raise ValueError("diverged")
            return self.head(x)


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
            x = self.body(x)
            torch._check((~x.isnan().any()).item(), lambda: "diverged")
            return self.head(x)


    model, example = Net(), (torch.randn(4, 8),)
    program = torch.export.export(model, example)
    ```

    ## Fix safety

    Every fix is unsafe. A check becomes `torch._check`, which raises a `RuntimeError`. Where fx traces the model too it
    becomes `torch._assert_async`, and under stages it is skipped while exporting. A choice between two tensors of one
    shape becomes `torch.where`, which computes both. Any other choice becomes `torch.cond`, if export is the model's
    only tracer. A branch that does more has no fix.
    """

    code = "FX501"
    name = "branch-on-data"
    fixable = "sometimes"

    def defects(self, trace: Trace) -> Iterator[Finding]:
        for stop in trace.derived(stops_of):
            subject = syntax.quoted(stop.site.node)
            if stop.obstacle in (Obstacle.BRANCH, Obstacle.ASSERT) or isinstance(stop.parent, ast.Compare):
                yield self.finding(
                    stop.site,
                    f"{subject} depends on data, {is_uncaptured(trace)}",
                    "Choose with `torch.where`, check with `torch._check`, or skip this while exporting.",
                    fix=partial(decide_in_the_graph, trace, stop.site),
                )
            elif stop.obstacle in (Obstacle.LENGTH, Obstacle.ITERATION, Obstacle.UNPACKING):
                selection = stop.value and stop.value.selection
                yield self.finding(
                    stop.site,
                    f"{subject} needs a number of rows that depends on data, {is_uncaptured(trace)}",
                    "Keep all the rows, and multiply by the mask.",
                    [(selection.site, "the rows are selected here")] if selection else [],
                )
