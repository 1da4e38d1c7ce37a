from collections.abc import Iterator

from fxlint.findings import Finding, Verdict
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.source.syntax import quoted
from fxlint.trace.record import Trace

from . import wording


class PostprocTensorArgument(Rule):
    """A postproc in front of a lookup is given a buffer, a parameter or another tensor of the model's.

    ## Why

    The pipeline replays only what comes from the batch, and Python constants. A tensor of the model's own is
    neither, so the lookup is not pipelined. Inside a list or dict, the postproc receives None in its place.

    ## Before

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Pick(nn.Module):
        def forward(self, kjt, extras):
            return kjt.permute([1, 0]) if extras[0].sum() > 0 else kjt


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.register_buffer("limit", torch.ones(1))
            self.pick = Pick()

        def forward(self, batch):
            return self.ebc(self.pick(batch.sparse, self.limit))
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

    There is no fix: moving a buffer into the postproc renames its `state_dict` key.
    """

    code = "FX108"
    name = "postproc-tensor-argument"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.TENSOR_ARGUMENT):
            postproc, tensor = wording.name(cause.module, cause.site), quoted(cause.site.node)
            if cause.effect is Verdict.NOT_PIPELINED:
                message = (
                    f"{wording.not_pipelined(cause)}, because {postproc} is given {tensor}, which is not from the batch"
                )
            else:
                message = f"{postproc} will receive None here, in place of {tensor}{wording.when(cause)}"
            yield wording.report(self, trace, cause, message, "Let the postproc own the tensor, as a buffer.")
