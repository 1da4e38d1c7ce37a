from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class PostprocMethodCall(Rule):
    """A postproc is used through `.forward()` or another method.

    ## Why

    Only a call of the module itself becomes a node that the pipeline can replay. A method is traced through like a
    plain function, and the lookup is not pipelined. Calling `.forward()` on the lookup itself stops the trace.

    ## Before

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
            return self.ebc(self.swap.forward(batch.sparse))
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

    Unsafe: calling a module also runs its hooks. A method other than `forward` has no fix.
    """

    code = "FX110"
    name = "postproc-method-call"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.METHOD_CALL):
            message = f"{wording.not_pipelined(cause)}, because {wording.callee(cause.site)} is traced through"
            if not cause.routes:
                message = (
                    f"tracing will stop inside {wording.callee(cause.site)}, which is no leaf when called directly"
                )
            advice = f"Call {wording.name(cause.module, cause.site)} itself, and let its `forward` do the work."
            yield wording.report(self, trace, cause, message, advice)
