from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge import pipelining
from fxlint.knowledge.libraries import PYTHON_DRAWS
from fxlint.queries import state_updates
from fxlint.queries.defaults import is_switched_off
from fxlint.trace.record import LibraryCall, Mutation, Trace
from fxlint.trace.values import (
    Collection,
    Config,
    Module,
    Traced,
    leaves,
)

from .stage_rule import StageRule


class FrozenPythonValue(StageRule):
    """A random number, the time or a counter is read once, and the stages use that value at every step.

    ## Why

    Only operations on tensors are captured. `random`, `numpy.random`, `time` and the model's plain attributes run once,
    in `pipeline`. torch's own random functions and buffers that are changed in place work.

    ## Before

    ```python
    import random

    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            return self.head(self.body(x) * random.random())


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
            return self.head(self.body(x) * torch.rand(()))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    There is no fix. torch draws from another stream, and a buffer changes the `state_dict`.
    """

    code = "FX507"
    name = "frozen-python-value"

    def check(self, trace: Trace) -> Iterator[Finding]:
        given = (leaf for node in trace.all(Traced) for value in node.inputs for leaf in leaves(value))
        clocks = {each.volatile for each in given if isinstance(each, Config)} & pipelining.CLOCKS
        for call in trace.all(LibraryCall):
            if (PYTHON_DRAWS.fullmatch(call.name) or call.name in clocks) and not is_switched_off(trace, call.site):
                yield self.finding(
                    call.site,
                    f"`{call.name}` runs once, and the stages will use its result at every step",
                    "Pass the time as a tensor."
                    if call.name in clocks
                    else "Draw with torch, and choose with `torch.where`.",
                )
        for write in trace.all(Mutation):
            if isinstance(write.target, (Module, Collection)) and state_updates.is_lost(trace, write):
                yield self.finding(
                    write.site,
                    f"`{state_updates.subject_of(write.site)}` is updated once, and the stages will keep that value",
                    "Keep it in a buffer, and change that in place.",
                )
