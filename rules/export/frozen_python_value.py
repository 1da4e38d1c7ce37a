from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge import exporting
from fxlint.knowledge.libraries import PYTHON_DRAWS
from fxlint.queries import fidelity, state_updates
from fxlint.queries.defaults import is_switched_off
from fxlint.queries.export.strictness import runs_python
from fxlint.queries.stages.weights import treated
from fxlint.trace.capture import Mark, Treatment
from fxlint.trace.record import LibraryCall, Mutation, Trace
from fxlint.trace.values import (
    Collection,
    Config,
    Module,
    Tensor,
    Traced,
    leaves,
)

from .export_rule import ExportRule, result_of


class FrozenPythonValue(ExportRule):
    """A random number, the time or a counter is read once, and the program uses that value at every step.

    ## Why

    Only operations on tensors are captured. `random`, `numpy.random`, `time` and the model's plain attributes run once,
    during the capture. So does an assignment to a parameter, and a change to a tensor that is no buffer. torch's own
    random functions work, unless `forward` seeds them, and so do buffers. A buffer that is None has no place in the
    program, so torch 2.13 copies what `forward` assigns to it into another tensor, such as an input.

    ## Before

    ```python
    import random

    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)

        def forward(self, x):
            return self.head(self.body(x) * random.random())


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
            return self.head(self.body(x) * torch.rand(()))


    model, example = Net(), (torch.randn(4, 8),)
    program = torch.export.export(model, example)
    ```

    ## Fix safety

    There is no fix. torch draws from another stream, and a buffer changes the `state_dict`.
    """

    code = "FX507"
    name = "frozen-python-value"

    def defects(self, trace: Trace) -> Iterator[Finding]:
        given = (leaf for node in trace.all(Traced) for value in node.inputs for leaf in leaves(value))
        clocks = {each.volatile for each in given if isinstance(each, Config)} & exporting.CLOCKS
        seeds = [call.site for call in trace.all(LibraryCall) if call.name == "torch.manual_seed"]
        for site in (*seeds, *fidelity.lost_seeds(trace)):
            message = f"seeding is not recorded, so {result_of(trace)} will draw other numbers"
            yield self.finding(site, message, "Seed the generator before the call.")
        for call in trace.all(LibraryCall):
            if (PYTHON_DRAWS.fullmatch(call.name) or call.name in clocks) and not is_switched_off(trace, call.site):
                yield self.finding(
                    call.site,
                    f"`{call.name}` runs once, and {result_of(trace)} will use its result at every step",
                    "Pass the time as a tensor."
                    if call.name in clocks
                    else "Draw with torch, and choose with `torch.where`.",
                )
        for mark in (each for each in trace.all(Mark) if each.treatment is Treatment.REPLACED):
            yield self.finding(
                mark.site,
                f"`{mark.site.code}` is replaced once, and {result_of(trace)} will keep the old parameter",
                "Keep the result in a local variable, and call the layer's function with it.",
            )
        for mark in (each for each in trace.all(Mark) if each.treatment is Treatment.FILLED):
            if runs_python(trace, mark.site) and mark.subject not in treated(trace, Treatment.RUN):
                yield self.finding(
                    mark.site,
                    f"this buffer is still None, and {result_of(trace)} will have no place for it",
                    "Run the model once before it is captured, or give the buffer its tensor in `__init__`.",
                )
        for write in trace.all(Mutation):
            is_plain = isinstance(write.target, Tensor) and write.target.holder and not write.target.is_buffer
            is_lost = isinstance(write.target, (Module, Collection)) and state_updates.is_lost(trace, write)
            if (is_plain or is_lost) and not state_updates.is_only_counted(trace, write):
                yield self.finding(
                    write.site,
                    f"`{state_updates.subject_of(write.site)}` is updated once, and never by {result_of(trace)}",
                    "Keep it in a buffer, and change that in place.",
                )
