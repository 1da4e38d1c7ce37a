from collections.abc import Iterator
from functools import partial
from itertools import combinations

from fxlint.findings import Finding
from fxlint.queries.stages.inputs import first_uses
from fxlint.queries.stages.reads import root_frame, within
from fxlint.rewrite.stages.copies import prepare_inputs
from fxlint.trace.record import Trace

from .stage_rule import StageRule, is_whole


class InputsOutOfOrder(StageRule):
    """The inputs are first used in another order than the signature's, so the first stage swaps them.

    ## Why

    The first stage takes its arguments in the order in which it first uses them, and the schedule passes them in the
    order of the signature. If they have one shape and type, nothing raises, and `pipe(x, mask)` is still right. Reading
    a size is no use.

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

        def forward(self, x, mask):
            keep = 1 - mask
            return self.head(self.body(x) * keep)


    model, example = Net(), (torch.randn(4, 8), torch.ones(4, 8))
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

        def forward(self, x, mask):
            x = x.view_as(x)
            keep = 1 - mask
            return self.head(self.body(x) * keep)


    model, example = Net(), (torch.randn(4, 8), torch.ones(4, 8))
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix takes a view of the earlier inputs first. It is unsafe, since another caller may pass something that is no
    tensor.
    """

    code = "FX510"
    name = "inputs-out-of-order"
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return is_whole(model)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for (early, user), (late, other) in combinations(first_uses(trace), 2):
            if trace.order(early) > trace.order(late) and trace.can_happen(user.site.when, other.site.when):
                yield self.finding(
                    within(user.site, root_frame(trace)),
                    f"`{early.name}` is used before `{late.name}`, so the first stage will swap them",
                    "Use the inputs in the order of the signature, or reorder the signature.",
                    fix=partial(prepare_inputs, trace),
                )
                return
