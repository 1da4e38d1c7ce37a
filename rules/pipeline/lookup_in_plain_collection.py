from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.source.syntax import quoted
from fxlint.trace.record import Trace

from . import wording


class LookupInPlainCollection(Rule):
    """A lookup is called through a plain list or dict that the constructor filled.

    ## Why

    Sharding replaces a module's registered children. A plain list or dict keeps the old, unsharded lookup, which is
    then no part of the model, and the pipeline's trace stops at its call.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.lookups = [self.ebc]

        def forward(self, batch):
            return [lookup(batch.sparse) for lookup in self.lookups]
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            return [lookup(batch.sparse) for lookup in (self.ebc,)]
    ```

    ## Fix safety

    There is no fix: registering the collection would add `state_dict` keys.
    """

    code = "FX119"
    name = "lookup-in-plain-collection"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.STALE_LOOKUP):
            message = f"tracing will stop: {quoted(cause.site.node)} keeps the unsharded {wording.lookups(cause)}"
            advice = "Name the lookups in `forward`, or keep them only in an `nn.ModuleList` or `nn.ModuleDict`."
            yield wording.report(self, trace, cause, message, advice)
