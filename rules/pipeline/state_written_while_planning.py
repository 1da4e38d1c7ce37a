from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.planning_state import planning_writes
from fxlint.rule import Rule
from fxlint.trace.record import Trace


class StateWrittenWhilePlanning(Rule):
    """`forward` changes the model's state, and the pipeline's planning trace runs it on the live model.

    ## Why

    To plan, the pipeline traces the model that it will then train. An attribute or buffer that is assigned a traced
    value keeps the Proxy, and later steps compute with that in place of a tensor. A counter is left one step ahead.

    Only state that `forward` reads back is reported. A buffer that is changed in place by a traced value is safe,
    since the trace only records that.

    ## Before

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.register_buffer("rate", torch.zeros(()))

        def forward(self, batch):
            self.rate = 0.9 * self.rate + 0.1 * batch.labels.mean()
            return self.ebc(batch.sparse).values() + self.rate
    ```

    ## After

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.register_buffer("rate", torch.zeros(()))

        def forward(self, batch):
            self.rate.lerp_(batch.labels.mean(), 0.1)
            return self.ebc(batch.sparse).values() + self.rate
    ```

    ## Fix safety

    There is no fix. Skipping the write while tracing may leave later code without the value.
    """

    code = "FX120"
    name = "state-written-while-planning"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        if not trace.traits.plans_lookups:
            return
        for write in trace.derived(planning_writes):
            outcome = "leaves a Proxy in it" if write.keeps_proxy else "leaves it one step ahead"
            yield self.finding(
                write.site,
                f"the pipeline's planning trace writes `{write.name}` of the live model, and {outcome}",
                "Change a buffer in place by a traced value, move the state into a leaf, or guard the write with "
                "torch's `is_fx_tracing()`.",
            )
