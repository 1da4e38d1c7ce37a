from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class LookupCalledTwice(Rule):
    """One lookup is called twice in a step.

    ## Why

    A pipelined lookup has one all-to-all for each batch. The first call uses it up, and the second crashes. Calling
    it once in each arm of a branch is fine.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            return self.ebc(batch.clicks), self.ebc(batch.views)
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection, KeyedJaggedTensor


    class Join(nn.Module):
        def forward(self, clicks, views):
            return KeyedJaggedTensor.concat([clicks, views])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.join = Join()

        def forward(self, batch):
            return self.ebc(self.join(batch.clicks, batch.views))
    ```

    ## Fix safety

    There is no fix: a second lookup would not share the tables, and joining the inputs needs distinct feature
    names.
    """

    code = "FX114"
    name = "lookup-called-twice"
    tracers = ("torchrec",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.LOOKUP_CALLED_TWICE):
            lookup = wording.name(cause.module, cause.site)
            when = "" if cause.active else ", once it can be pipelined"
            message = f"the second call of {lookup} in a step will crash{when}"
            advice = "Look up all the features in one call; a table can serve several feature names."
            yield wording.report(self, trace, cause, message, advice)
