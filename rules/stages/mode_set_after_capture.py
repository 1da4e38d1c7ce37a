import ast
from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries import fidelity
from fxlint.queries.defaults import depends_on_mode
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import (
    Op,
    Traced,
)

from .stage_rule import StageRule


class ModeSetAfterCapture(StageRule):
    """`eval()` or `train()` comes after `pipeline`, so it has no effect on the stages.

    ## Why

    The mode of every dropout and batch norm is a constant of the captured graph. A model that is served after
    `pipe.eval()` still drops activations.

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
            self.drop = nn.Dropout()

        def forward(self, x):
            return self.head(self.drop(self.body(x)))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    pipe.eval()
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
            self.drop = nn.Dropout()

        def forward(self, x):
            return self.head(self.drop(self.body(x)))


    model, example = Net(), (torch.randn(4, 8),)
    model.eval()
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    There is no fix. A model that is both trained and evaluated needs a capture for each mode.
    """

    code = "FX508"
    name = "mode-set-after-capture"

    def check(self, trace: Trace) -> Iterator[Finding]:
        changes = [
            site
            for site, training in (trace.staging.later_modes if trace.staging else ())
            if training == trace.is_for_inference
        ]
        dependent = next(_depending_on_the_mode(trace), None) if changes else None
        if dependent is None:
            return
        for site in changes:
            yield self.finding(
                site,
                f"the stages will stay in the {'eval' if trace.is_for_inference else 'training'} mode of their capture",
                "Set the mode before calling `pipeline`.",
                [(dependent, "this depends on the mode")],
            )


def _depending_on_the_mode(trace: Trace) -> Iterator[Site]:
    yield from (site for _, site in fidelity.naming(trace, ast.Attribute, "training"))
    for node in trace.all(Traced):
        if node.op is Op.MODULE and depends_on_mode(trace, node.module):
            yield node.module.site or node.site
