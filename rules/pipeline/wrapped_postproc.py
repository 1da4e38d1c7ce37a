from __future__ import annotations

from typing import TYPE_CHECKING

from fxlint.findings import Verdict
from fxlint.queries.pipeline.causes import Cause, Flaw
from fxlint.trace.record import Site, Trace
from fxlint.visiting import CSTRule

from . import wording

if TYPE_CHECKING:
    import libcst as cst


class WrappedPostproc(CSTRule):
    '''The result of a `torch.fx.wrap` function reaches a lookup.

    ## Why

    The pipeline starts a lookup's all-to-all a step early, so it must get the lookup's input from the batch alone.
    It replays attributes, subscripts and parameter-free child modules (postprocs), but not functions. The lookup
    then runs unpipelined, and only a log line says so.

    ## Before

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    @torch.fx.wrap
    def swap(kjt):
        return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)

        def forward(self, batch):
            return self.ebc(swap(batch.sparse))
    ```

    ## After

    ```python
    import torch
    from torch import nn
    from torchrec import EmbeddingBagCollection


    @torch.fx.wrap
    def swap(kjt):
        return kjt.permute([1, 0])


    class _Swap(nn.Module):
        """`swap` as a module, so that the train pipeline can run it early."""

        def forward(self, kjt):
            return swap(kjt)


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.swap = _Swap()

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse))
    ```

    ## Fix safety

    The fix adds a module that calls the function, with one instance for each call site. A postproc runs a step
    early, on the route that was traced. So the fix is unsafe if the function draws random numbers, uses state that
    changes, may raise or could not be read, and if the route depends on `self.training` or on a test such as
    `batch.weights is None`. It is safe only if the model can be followed through the whole project, and nothing there
    would notice a new child or a pipelined lookup. In a loop it makes one instance for each pass, which is unsafe. A
    helper method that runs more than once takes the module as a new parameter, which is unsafe unless the method is
    private. The fix is declined where an argument is a buffer, a parameter or a setting that changes, and while
    another defect on the way to the same lookup has no fix.
    '''

    code = "FX101"
    name = "wrapped-postproc"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def suspects(self, trace: Trace) -> list[Site]:
        return [cause.site for cause in _wrapped_calls(trace)]

    def visit_BaseExpression(self, node: cst.BaseExpression) -> None:
        for cause in self.facts(node).among(_wrapped_calls):
            function, blocker = wording.callee(cause.site), cause.blockers[0]
            if cause.effect is Verdict.NOT_PIPELINED:
                message = (
                    f"{wording.not_pipelined(cause)}, because its input comes from the wrapped function {function}"
                )
            else:
                receiver = wording.name(blocker.consumer.module, cause.site)
                stand_in = "None" if cause.effect is Verdict.WRONG_RESULT else "something else"
                message = (
                    f"{receiver} will receive {stand_in} in place of the result of the wrapped function {function}"
                )
            advice = f"Call {function} from a parameter-free module that is a direct child, one for each call site."
            self.report(cause.site, message, advice, **wording.details(self, self.trace, cause))


def _wrapped_calls(trace: Trace) -> list[Cause]:
    return wording.causes(trace, Flaw.WRAPPED)
