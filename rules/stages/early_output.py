from collections.abc import Iterator
from functools import partial
from itertools import islice

from fxlint.findings import Finding
from fxlint.program.definitions import Value
from fxlint.queries.stages.partition import Partition
from fxlint.queries.stages.reads import returned
from fxlint.rewrite.stages.copies import copy_output
from fxlint.trace import flow
from fxlint.trace.record import Trace
from fxlint.trace.values import Collection, Op, Traced, options

from .stage_rule import CutRule, is_whole


class EarlyOutput(CutRule):
    """An output is made before the last stage, so the schedule drops it or crashes.

    ## Why

    The schedule returns what the last stage returns. An auxiliary head or a hidden state of an earlier stage is missing
    from the result without an error, or crashes the backward pass.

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
            self.side = nn.Linear(8, 2)

        def forward(self, x):
            x = self.body(x)
            side = self.side(x)
            logits = self.head(x)
            return logits, side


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
            self.side = nn.Linear(8, 2)

        def forward(self, x):
            x = self.body(x)
            side = self.side(x)
            logits = self.head(x)
            return logits, side.clone()


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix copies the output in the last stage. It is unsafe, since the copy costs memory.
    """

    code = "FX527"
    name = "early-output"
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return is_whole(model)

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterator[Finding]:
        for site, result in returned(trace):
            ends = (each for each in reversed(partition.operations) if trace.can_happen(each.site.when, site.when))
            last = max(map(partition.stage_of, islice(ends, 1)), default=0)
            for value in (each for each in flow.traced_in([result]) if each.op not in (Op.CHOICE, Op.PARAMETER)):
                if (stage := partition.stage_of(value)) < last and not _is_replaced(result, value):
                    yield self.finding(
                        site,
                        f"an output is made in stage {stage}, and the schedule returns only what stage {last} makes",
                        "Copy it after the last cut.",
                        [(value.site, "it is made here")],
                        partial(copy_output, trace, site, value),
                    )


def _is_replaced(result: Value, value: Traced) -> bool:
    """Whether a value is only returned where the later stages are skipped."""
    parts = [entry.value for entry in result.entries] if isinstance(result, Collection) else []
    return any(value in options(each) and len(flow.traced_in([each])) > 1 for each in parts)
