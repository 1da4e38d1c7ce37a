from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class PostprocWithoutArguments(Rule):
    """A module that takes no arguments supplies a lookup's input.

    ## Why

    The pipeline cannot tell what a module without arguments depends on. It refuses to run it early, and the lookup
    is not pipelined.

    ## Before

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Pick(nn.Module):
        def forward(self, kjt, extras):
            return kjt.permute([1, 0]) if extras[0].sum() > 0 else kjt


    class Limits(nn.Module):
        def forward(self):
            return torch.ones(2)


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.pick = Pick()
            self.limits = Limits()

        def forward(self, batch):
            return self.ebc(self.pick(batch.sparse, self.limits()))
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Pick(nn.Module):
        def forward(self, kjt, extras):
            return kjt.permute([1, 0]) if extras[0].sum() > 0 else kjt


    class Limits(nn.Module):
        def forward(self, dense):
            return dense.new_ones(2)


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.pick = Pick()
            self.limits = Limits()

        def forward(self, batch):
            return self.ebc(self.pick(batch.sparse, self.limits(batch.dense)))
    ```

    ## Fix safety

    There is no fix: what the module returns may depend on when it runs.
    """

    code = "FX118"
    name = "postproc-without-arguments"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.NO_ARGUMENTS):
            message = (
                f"{wording.not_pipelined(cause)}, because {wording.name(cause.module, cause.site)} is given no argument"
            )
            yield wording.report(
                self, trace, cause, message, "Pass it the batch, or the part of the batch that it is for."
            )
