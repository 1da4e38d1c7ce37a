from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class TraceablePostproc(Rule):
    """A postproc is marked `_is_pytorch_fx_traceable`.

    ## Why

    The flag tells the pipeline's tracer to enter a module. Its operations then stand in the graph, where the
    pipeline cannot replay them, and the lookup is not pipelined.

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
            self.swap._is_pytorch_fx_traceable = True

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse))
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
            self.swap._is_pytorch_fx_traceable = False

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse))
    ```

    ## Fix safety

    Unsafe: the fix turns the flag off, and other tools may rely on it.
    """

    code = "FX112"
    name = "traceable-postproc"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.MARKED_TRACEABLE):
            postproc = wording.name(cause.module, cause.site)
            message = f"{wording.not_pipelined(cause)}, because {postproc} is marked `_is_pytorch_fx_traceable`"
            yield wording.report(self, trace, cause, message, "Remove the flag from the postproc.")
