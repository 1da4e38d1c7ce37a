from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class BatchChangedInPlace(Rule):
    """The batch is changed in place before a lookup reads it.

    ## Why

    A pipelined lookup reads its input a step before `forward` runs. A change that `forward` makes in place comes
    too late, and the lookup silently uses the old ids. Rebinding a field of the batch itself to a postproc's output
    is fine, as long as that field is what is passed on.

    ## Before

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    @torch.fx.wrap
    def use_clicks(batch):
        batch.sparse = batch.clicks


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            use_clicks(batch)
            return self.ebc(batch.sparse)
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            return self.ebc(batch.clicks)
    ```

    ## Fix safety

    There is no fix: other code may depend on seeing the change.
    """

    code = "FX115"
    name = "batch-changed-in-place"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.CHANGED_IN_PLACE):
            message = f"{wording.lookups(cause)} will not see this change{wording.when(cause)}: it reads a step early"
            advice = "Return the new value from a postproc, and pass that on to the lookup."
            yield wording.report(self, trace, cause, message, advice)
