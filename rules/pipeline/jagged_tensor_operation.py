from collections.abc import Iterator

from fxlint.findings import Finding, Verdict
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class JaggedTensorOperation(Rule):
    '''A KeyedJaggedTensor is built, or one of its methods is called, on the way to a lookup.

    ## Why

    The pipeline replays no method but `.get`, so `permute`, `to` and the like keep the lookup from being pipelined.
    A KeyedJaggedTensor that is built straight from batch fields is worse: the pipeline replays only its `values`,
    hands that tensor to the lookup, and crashes.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            return self.ebc(batch.sparse.permute([1, 0]))
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class _PermuteSparse(nn.Module):
        """Part of `Model.forward` as a module, so that the train pipeline can run it early."""

        def forward(self, sparse):
            return sparse.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.permute_sparse = _PermuteSparse()

        def forward(self, batch):
            return self.ebc(self.permute_sparse(batch.sparse))
    ```

    ## Fix safety

    Safe, on the conditions of FX101, whose fix it shares.
    '''

    code = "FX105"
    name = "jagged-tensor-operation"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.JAGGED_OPERATION):
            operation = wording.callee(cause.site)
            if cause.effect is Verdict.CRASH:
                message = f"the pipeline will crash{wording.when(cause)}: it replays {operation} as its `values` alone"
            else:
                message = f"{wording.not_pipelined(cause)}, because the pipeline cannot replay {operation}"
            yield wording.report(self, trace, cause, message, wording.MOVE_INTO_A_POSTPROC)
