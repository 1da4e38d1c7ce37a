from collections.abc import Iterator

from fxlint.findings import Finding, Verdict
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class RouteDiffersWhileTracing(Rule):
    """The running model feeds a lookup something that the trace does not see.

    ## Why

    The pipeline replays the route that it traced. Behind `if not is_fx_tracing()`, or a type test that a Proxy
    fails, the running model takes another route, and the lookup silently keeps the traced one. A lookup that the
    trace never reaches is not pipelined.

    The same goes for a route that is chosen by `self.training`, if one pipeline serves both modes. And a part of the
    batch that is tested for None never is while tracing, so the pipeline hands it to the lookup when it is.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection
    from torch.fx._symbolic_trace import is_fx_tracing


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            kjt = batch.sparse
            if not is_fx_tracing():
                kjt = kjt.permute([1, 0])
            return self.ebc(kjt)
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Swap(nn.Module):
        def forward(self, kjt):
            return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.swap = Swap()

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse))
    ```

    ## Fix safety

    There is no fix: the guard may be there for another tracer.
    """

    code = "FX117"
    name = "route-differs-while-tracing"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.TRACING_ONLY_PATH):
            if cause.effect is Verdict.NOT_PIPELINED:
                message = f"{wording.not_pipelined(cause)}, because the trace never reaches this call"
            else:
                message = f"{wording.lookups(cause)} will ignore this{wording.when(cause)}: the trace does not see it"
            yield wording.report(
                self, trace, cause, message, "Move the guarded code into a postproc, which needs no guard."
            )
        for cause in wording.causes(trace, Flaw.FROZEN_DECISION):
            outcome = "be given None" if cause.effect is Verdict.CRASH else "keep the input of one mode in the other"
            message = f"the pipeline decides this once, so {wording.lookups(cause)} will {outcome}{wording.when(cause)}"
            yield wording.report(self, trace, cause, message, "Make the choice inside a postproc.")
