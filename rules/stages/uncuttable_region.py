from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.knowledge import gradients
from fxlint.queries.defaults import is_switched_off
from fxlint.queries.export.strictness import runs_python
from fxlint.queries.modes import contexts
from fxlint.rewrite.export.capture import detach_results, stop_reentering
from fxlint.trace.record import LibraryCall, Trace
from fxlint.trace.values import (
    Const,
)

from .stage_rule import StageRule


class UncuttableRegion(StageRule):
    """`no_grad`, `autocast` or a reentrant checkpoint leaves a subgraph that `pipeline` cannot cut.

    ## Why

    torch.export moves such a region into a subgraph, and the splitter loses it. The error names `submod_1`, or is a
    bare `StopIteration` at the first step. An `autocast` that is disabled counts too. `no_grad` does not count if
    `pipeline` is itself called without gradients.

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
            x = self.body(x)
            with torch.no_grad():
                peak = x.abs().amax(1, keepdim=True)
            return self.head(x / peak)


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
            x = self.body(x)
            peak = x.abs().amax(1, keepdim=True).detach()
            return self.head(x / peak)


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fixes are unsafe. A block that only computes values has its results detached, which costs memory. A checkpoint
    gets `use_reentrant=False`, which the stages then drop. `autocast` has no fix.
    """

    code = "FX505"
    name = "uncuttable-region"
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        has_gradients = bool(trace.staging and trace.staging.has_gradients)
        for context in contexts(trace):
            is_autocast = context.name == "autocast"
            if is_autocast or (has_gradients and context.is_on and context.name != "inference_mode"):
                yield self.finding(
                    context.site,
                    f"`{context.name}` becomes a subgraph, which `pipeline` cannot cut",
                    "Cast the operands, or enter it around the schedule's step."
                    if is_autocast
                    else "Call `.detach()` on the results instead.",
                    fix=partial(detach_results, trace, context),
                )
        if has_gradients:
            for call in trace.all(LibraryCall):
                if (
                    call.name in gradients.CHECKPOINTS
                    and runs_python(trace, call.site)
                    and _is_reentrant(call)
                    and not is_switched_off(trace, call.site)
                ):
                    yield self.finding(
                        call.site,
                        "a reentrant checkpoint becomes a subgraph, which `pipeline` cannot cut",
                        "Apply checkpointing to the stage's modules after the cut.",
                        fix=partial(stop_reentering, trace, call.site),
                    )


def _is_reentrant(call: LibraryCall) -> bool:
    flag = call.arguments.keywords.get("use_reentrant")
    return not call.arguments.open if flag is None else isinstance(flag, Const) and flag.value is not False
