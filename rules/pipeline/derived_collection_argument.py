from __future__ import annotations

from typing import TYPE_CHECKING

from fxlint.findings import Verdict
from fxlint.queries.pipeline.causes import Cause, Flaw
from fxlint.queries.pipeline.routes import Position
from fxlint.source.syntax import quoted
from fxlint.trace.record import Site, Trace
from fxlint.visiting import CSTRule

from . import wording

if TYPE_CHECKING:
    import libcst as cst


class DerivedCollectionArgument(CSTRule):
    '''A postproc in front of a lookup gets an argument that the pipeline cannot rebuild.

    ## Why

    A postproc's arguments are replayed from the batch. A derived tensor cannot be: passed bare, it keeps the lookup
    from being pipelined, and inside a list or dict the postproc silently receives None in its place. A tuple or a
    nested collection is taken for a constant, so the postproc receives `fx.Node` objects. Before TorchRec 1.2 that
    goes for flat lists and dicts too.

    Constants are fine, and so are batch fields and postproc outputs in a flat list or dict.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Pick(nn.Module):
        def forward(self, kjt, extras):
            return kjt.permute([1, 0]) if extras[0].sum() > 0 else kjt


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.pick = Pick()

        def forward(self, batch):
            return self.ebc(self.pick(batch.sparse, [batch.dense + 1]))
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection


    class Pick(nn.Module):
        def forward(self, kjt, extras):
            return kjt.permute([1, 0]) if extras[0].sum() > 0 else kjt


    class _PreparePickInput(nn.Module):
        """Part of `Model.forward` as a module, so that the train pipeline can run it early."""

        def forward(self, dense):
            return dense + 1


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.pick = Pick()
            self.prepare_pick_input = _PreparePickInput()

        def forward(self, batch):
            return self.ebc(self.pick(batch.sparse, [self.prepare_pick_input(batch.dense)]))
    ```

    ## Fix safety

    The fix moves the derivation, or the building of the collection, into a postproc. Safe, on the conditions of
    FX101, whose fix it shares.
    '''

    code = "FX102"
    name = "derived-collection-argument"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def suspects(self, trace: Trace) -> list[Site]:
        return [cause.site for cause in _derived_arguments(trace)]

    def visit_BaseExpression(self, node: cst.BaseExpression) -> None:
        for cause in self.facts(node).among(_derived_arguments):
            postproc, position = wording.name(cause.module, cause.site), cause.blockers[0].position
            argument = quoted(cause.site.node)
            if position is Position.FROZEN:
                message = f"{postproc} will receive `fx.Node` objects in {argument}{wording.when(cause)}"
            elif position is Position.IN_COLLECTION:
                message = f"{postproc} will receive None here, in place of {argument}{wording.when(cause)}"
            elif cause.effect is Verdict.WRONG_RESULT:
                message = (
                    f"the output of {postproc} will be replaced by None, because it is given the derived {argument}"
                )
            else:
                message = f"{wording.not_pipelined(cause)}, because {postproc} is given the derived value {argument}"
            advice = "Derive it in a postproc. Only batch fields and postproc outputs may go in a flat list or dict."
            self.report(cause.site, message, advice, **wording.details(self, self.trace, cause))


def _derived_arguments(trace: Trace) -> list[Cause]:
    return wording.causes(trace, Flaw.DERIVED_ARGUMENT)
