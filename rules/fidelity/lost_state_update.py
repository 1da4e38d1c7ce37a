from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.program.definitions import Value
from fxlint.queries.state_updates import ends_first_call, is_lost, subject_of
from fxlint.queries.tensor_changes import frozen_reads, tensor_changes
from fxlint.rule import Rule
from fxlint.trace.record import Mutation, Site, Trace

_ADVICE = (
    "Keep the state in a module that the tracer treats as a leaf, or in a buffer that is only changed in place, "
    "by operations that have a traced argument."
)


class LostStateUpdate(Rule):
    """`forward` updates the module's state in a way that the graph does not record.

    ## Why

    Assigning an attribute, appending to a list and changing a buffer by concrete values all happen once, while
    tracing. In the traced model a step counter stands still and a running average is never updated. A buffer
    that is changed by a traced value is updated, but whatever is computed from that buffer alone is frozen.

    Only state that `forward` reads back is reported. An attribute that is just stored for inspection is not,
    nor is a cache that is filled behind a test of itself, unless the data of a batch goes into it.

    ## Before

    ```python
    import torch
    from torch import nn


    class Centre(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(8))

        def forward(self, x):
            self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
            return x - self.mean
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Centre(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(8))

        def forward(self, x):
            self.mean.lerp_(x.detach().mean(0), 0.1)
            return x - self.mean
    ```

    ## Fix safety

    There is no fix. Moving state into another module would rename its keys in the `state_dict`.
    """

    code = "FX303"
    name = "lost-state-update"
    tracers = ("fx",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        reported: set[tuple[Value, str | None]] = set()
        for event in trace.all(Mutation):
            if event.site.in_graph and (event.target, event.part) not in reported and is_lost(trace, event):
                reported.add((event.target, event.part))
                yield self._lost(event.site, subject_of(event.site))
        for change in trace.derived(tensor_changes):
            site, holder = change.event.site, change.tensor.holder
            if holder is None or holder in reported or (change.tensor.site and change.tensor.site.in_graph):
                continue
            if not change.traced_operands and (change.accumulates or ends_first_call(trace, site, *holder)):
                reported.add(holder)
                yield self._lost(site, holder[1])
            elif change.traced_operands and (reads := frozen_reads(trace, change.tensor)):
                reported.add(holder)
                message = f"`{holder[1]}` changes here, but what is computed from it alone is frozen while tracing"
                yield self.finding(site, message, _ADVICE, [(read, "this is computed once") for read in reads])

    def _lost(self, site: Site, subject: str) -> Finding:
        return self.finding(site, f"`{subject}` is updated once while tracing, and never by the traced model", _ADVICE)
