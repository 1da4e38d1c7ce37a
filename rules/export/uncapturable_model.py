from collections.abc import Container, Iterator

from fxlint.findings import Finding
from fxlint.knowledge import pipelining
from fxlint.queries.stages.weights import treated
from fxlint.trace.capture import Mark, Treatment
from fxlint.trace.record import Frame, LibraryCall, Trace
from fxlint.trace.staging import Staging
from fxlint.trace.values import (
    Traced,
)

from .export_rule import ExportRule, is_uncaptured


class UncapturableModel(ExportRule):
    """The model has a part that cannot be captured or cut, or has been cut before.

    ## Why

    A lazy layer has no weights until it has run, which stops any export. So does a child from `torch.jit.script`. The
    rest holds for stages alone. `torch.cond` and `spectral_norm` leave subgraphs that the splitter loses. `pipeline`
    also leaves its split points on the model, so a second call cuts there again, or recurses without end.

    ## Before

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.LazyLinear(2)

        def forward(self, x):
            return self.head(self.body(x))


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
            return self.head(self.body(x))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    There is no fix.
    """

    code = "FX509"
    name = "uncapturable-model"

    def defects(self, trace: Trace) -> Iterator[Finding]:
        called = {node.target for node in trace.all(Traced)} | {frame.owner for frame in trace.all(Frame)}
        lazy = {mark.subject for mark in trace.all(Mark) if mark.treatment is Treatment.LAZY}
        has_run = treated(trace, Treatment.RUN)
        for layer in (each for each in trace.modules if each in called and each not in has_run):
            is_lazy = layer in lazy or (layer.cls is None and layer.type_name.startswith("Lazy"))
            if is_lazy and layer.site and trace.is_specific:
                message = f"`{layer.type_name}` has no weights yet, {is_uncaptured(trace)}"
                yield self.finding(layer.site, message, "Run the model once before it is captured.")
        for mark in trace.all(Mark):
            if mark.treatment is Treatment.SCRIPTED and mark.subject in called:
                message = f"this child is scripted, {is_uncaptured(trace)}"
                yield self.finding(mark.site, message, "Capture the model with its plain child.")
        if trace.staging:
            yield from self._uncuttable(trace, trace.staging, called)

    def _uncuttable(self, trace: Trace, staging: Staging, called: Container[object]) -> Iterator[Finding]:
        for call in (each for each in trace.all(LibraryCall) if each.name in pipelining.HIGHER_ORDER):
            message = f"`{call.name}` becomes a subgraph, which `pipeline` cannot cut"
            yield self.finding(call.site, message, "Compute both sides, and choose with `torch.where`.")
        if not trace.is_for_inference:
            for mark in trace.all(Mark):
                if mark.treatment is Treatment.SPECTRAL_NORM and mark.subject in called:
                    message = "`spectral_norm` becomes a subgraph, which `pipeline` cannot cut"
                    yield self.finding(mark.site, message, "Normalise the weight after each optimizer step instead.")
        if staging.site and staging.earlier:
            message = "this model still has the split points of an earlier `pipeline`"
            yield self.finding(staging.site, message, "Cut a fresh copy.", [(staging.earlier, "it was cut here")])
