from collections.abc import Iterator

from fxlint.findings import Finding, Verdict
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.source.syntax import quoted
from fxlint.trace.record import Trace

from . import wording


class SwappedModuleInspected(Rule):
    """Traced code reads an attribute of a postproc or lookup, or tests its type.

    ## Why

    The pipeline replaces each postproc with a wrapper that has none of its attributes, so reading one crashes.
    Sharding replaces each lookup too, with a module that lacks members such as `device` and `embedding_bag_configs`.
    A test of the type of either changes its answer, and the model silently takes the other branch.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Swap(nn.Module):
        scale = 2

        def forward(self, kjt):
            return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.swap = Swap()

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse)).values() * self.swap.scale
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Swap(nn.Module):
        scale = 2

        def forward(self, kjt):
            return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.swap = Swap()
            self.swap_scale = self.swap.scale

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse)).values() * self.swap_scale
    ```

    ## Fix safety

    Unsafe: a setting is read once, in `__init__`, so later changes to it are not seen. Type tests have no fix.
    """

    code = "FX113"
    name = "swapped-module-inspected"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.SWAPPED_MODULE_INSPECTED):
            module, use = wording.name(cause.module, cause.site), quoted(cause.site.node)
            outcome = "fail" if cause.effect is Verdict.CRASH else "change its answer"
            message = f"{use} will {outcome}{wording.when(cause)}, because {module} is swapped for another class"
            yield wording.report(self, trace, cause, message, "Work this out in `__init__`, and keep it on the parent.")
