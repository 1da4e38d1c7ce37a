from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class PostprocWithParameters(Rule):
    """A module with parameters prepares a lookup's input.

    ## Why

    A postproc runs a step early, before the optimizer has updated anything. The pipeline therefore refuses a module
    that has any parameter, even a frozen one, and the lookup is not pipelined.

    ## Before

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Gate(nn.Module):
        def __init__(self):
            super().__init__()
            self.limit = nn.Parameter(torch.ones(()))

        def forward(self, kjt):
            return kjt.permute([1, 0]) if self.limit > 0 else kjt


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.gate = Gate()

        def forward(self, batch):
            return self.ebc(self.gate(batch.sparse))
    ```

    ## After

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Gate(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("limit", torch.ones(()))

        def forward(self, kjt):
            return kjt.permute([1, 0]) if self.limit > 0 else kjt


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.gate = Gate()

        def forward(self, batch):
            return self.ebc(self.gate(batch.sparse))
    ```

    ## Fix safety

    There is no fix: only you know whether the parameter is meant to be trained.
    """

    code = "FX107"
    name = "postproc-with-parameters"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.TRAINABLE_POSTPROC):
            message = f"{wording.not_pipelined(cause)}, because {wording.name(cause.module, cause.site)} has parameters"
            advice = (
                "Make values that are not trained buffers. Learned feature weights belong in a "
                "`FeatureProcessedEmbeddingBagCollection`."
            )
            yield wording.report(self, trace, cause, message, advice)
