from collections.abc import Iterator

from fxlint.findings import Finding, Verdict
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class ComputedLookupInput(Rule):
    '''A lookup's input is computed inline or by a plain function.

    ## Why

    Tracing goes through a plain function and leaves its tensor operations in the graph. The pipeline cannot replay
    those from the batch, so the lookup is not pipelined. A wrapped function that is imported by name arrives
    unwrapped, and counts as a plain one.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    def swap(kjt):
        return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            return self.ebc(swap(batch.sparse))
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    def swap(kjt):
        return kjt.permute([1, 0])


    class _Swap(nn.Module):
        """`swap` as a module, so that the train pipeline can run it early."""

        def forward(self, kjt):
            return swap(kjt)


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.swap = _Swap()

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse))
    ```

    ## Fix safety

    Safe, on the conditions of FX101, whose fix it shares.
    '''

    code = "FX104"
    name = "computed-lookup-input"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.COMPUTED):
            message = f"{wording.not_pipelined(cause)}, because its input is computed by {wording.callee(cause.site)}"
            if cause.effect is Verdict.CRASH:
                message = (
                    f"the pipeline will fail to rebuild the input of {wording.lookups(cause)}{wording.when(cause)}"
                )
            yield wording.report(self, trace, cause, message, wording.MOVE_INTO_A_POSTPROC)
