from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class PostprocFromContainer(Rule):
    """A postproc is taken out of a container, or out of another child.

    ## Why

    The pipeline's tracer leaves alone only the direct children of a module that holds a lookup. Anything deeper is
    traced through, and the lookup behind it is not pipelined.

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
            self.steps = nn.ModuleDict({"swap": Swap()})

        def forward(self, batch):
            return self.ebc(self.steps["swap"](batch.sparse))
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
            self.steps = nn.ModuleDict({"swap": Swap()})
            self.steps_swap = self.steps.pop("swap")

        def forward(self, batch):
            return self.ebc(self.steps_swap(batch.sparse))
    ```

    ## Fix safety

    Unsafe: a stateless member of an `nn.ModuleDict` becomes a direct child, and other code may look for it in the
    old place. Members with buffers, and members of lists, have no fix.
    """

    code = "FX111"
    name = "postproc-from-container"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.FROM_CONTAINER):
            message = f"{wording.not_pipelined(cause)}, because {wording.callee(cause.site)} is not a direct child"
            yield wording.report(
                self, trace, cause, message, "Register the postproc directly on the module that calls it."
            )
