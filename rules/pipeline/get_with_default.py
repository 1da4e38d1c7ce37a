from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.rule import Rule
from fxlint.trace.flow import has_default
from fxlint.trace.record import Trace
from fxlint.trace.values import Traced

from . import wording


class GetWithDefault(Rule):
    '''A lookup's input is read by a `.get` that no subscript can stand for.

    ## Why

    The pipeline replays `.get(key, default)` as `[key]`. The default is lost, and a batch without the key crashes
    it. A batch whose class has a `get` method and no `__getitem__` crashes it at once.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            return self.ebc(batch.groups.get("carts", batch.sparse))
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class _SelectGroups(nn.Module):
        """Part of `Model.forward` as a module, so that the train pipeline can run it early."""

        def forward(self, groups, sparse):
            return groups.get("carts", sparse)


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.select_groups = _SelectGroups()

        def forward(self, batch):
            return self.ebc(self.select_groups(batch.groups, batch.sparse))
    ```

    ## Fix safety

    Safe, on the conditions of FX101, whose fix it shares.
    '''

    code = "FX106"
    name = "get-with-default"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.GET_WITH_DEFAULT):
            message = (
                f"the pipeline will drop this default for {wording.lookups(cause)}, and crash if the key is missing"
            )
            if not any(isinstance(each.value, Traced) and has_default(each.value) for each in cause.blockers):
                message = f"the pipeline will replay this as a subscript for {wording.lookups(cause)}, and crash"
            advice = "Use a subscript if the key is always there, or else call `.get` inside a postproc."
            yield wording.report(self, trace, cause, message, advice)
