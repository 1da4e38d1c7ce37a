from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class PostprocCalledTwice(Rule):
    """One postproc instance is called twice in a step.

    ## Why

    The pipeline keeps a postproc's output under the module's name. Every later call in the step returns that first
    output, whatever its arguments, and the model silently computes something else. Calling it once in each arm of a
    branch is fine, and so is sharing one call's output.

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
            self.other_ebc = EmbeddingBagCollection(tables)
            self.swap = Swap()

        def forward(self, batch):
            clicks = self.ebc(self.swap(batch.clicks))
            return clicks, self.other_ebc(self.swap(batch.views))
    ```

    ## After

    ```python
    import copy
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Swap(nn.Module):
        def forward(self, kjt):
            return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.other_ebc = EmbeddingBagCollection(tables)
            self.swap = Swap()
            self.swap_views = copy.deepcopy(self.swap)

        def forward(self, batch):
            clicks = self.ebc(self.swap(batch.clicks))
            return clicks, self.other_ebc(self.swap_views(batch.views))
    ```

    ## Fix safety

    Unsafe: the second call gets a copy, which later changes to the original do not reach. It is declined if the
    module has buffers, whose copies would add `state_dict` keys.
    """

    code = "FX109"
    name = "postproc-called-twice"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.POSTPROC_CALLED_TWICE):
            postproc = wording.name(cause.module, cause.site)
            message = f"every call of {postproc} in a step will return the same output{wording.when(cause)}"
            yield wording.report(
                self, trace, cause, message, "Give each call, and each pass of a loop, its own instance."
            )
