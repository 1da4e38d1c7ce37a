from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.stages import weights
from fxlint.queries.stages.partition import Partition
from fxlint.trace.capture import Mark, Treatment
from fxlint.trace.record import Trace
from fxlint.trace.values import (
    Traced,
)

from .stage_rule import CutRule, is_trained


class WeightInTwoStages(CutRule):
    """Two stages use one trained weight, so each gets a copy and the copies drift apart.

    ## Why

    Nothing adds up the gradients of the copies. A tied embedding and output layer come untied at the first optimizer
    step, without an error. A frozen weight is fine.

    ## Before

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 8)
            self.head.weight = self.body.weight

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
            self.head = nn.Linear(8, 8)

        def forward(self, x):
            return self.head(self.body(x))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    There is no fix. Untying changes the model, and adding up the gradients is a job for the training loop.
    """

    code = "FX523"
    name = "weight-in-two-stages"

    def applies_to(self, model: Trace) -> bool:
        return is_trained(model)

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterator[Finding]:
        frozen, reported = weights.treated(trace, Treatment.FROZEN), set[Traced]()
        ties = {each.subject: each.site for each in trace.all(Mark) if each.treatment is Treatment.TIED}
        for weight, uses in trace.derived(weights.uses_of_weights).items():
            (first, early), (second, late) = [*uses.items(), *uses.items()][:2]
            if (
                first == second
                or weight in frozen
                or late in reported
                or not trace.can_happen(early.site.when, late.site.when)
            ):
                continue
            reported.add(late)
            yield self.finding(
                ties.get(weight, late.site),
                f"stages {first} and {second} both use `{weights.name_of(weight)}`, and will each train a copy",
                "Add up the copies' gradients before each optimizer step, or keep both uses in one stage.",
                [(early.site, f"stage {first} uses it here"), (late.site, f"stage {second} uses it here")],
            )
