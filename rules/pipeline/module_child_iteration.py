from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from fxlint.findings import Fix
from fxlint.queries.child_loops import own_child_loops
from fxlint.queries.pipeline.causes import Cause, Flaw
from fxlint.source.syntax import quoted
from fxlint.trace.record import ChildLoop, Site, Trace, TypeTest
from fxlint.visiting import CSTRule

from . import wording

if TYPE_CHECKING:
    import libcst as cst


class ModuleChildIteration(CSTRule):
    """Traced code loops over its own children, or calls postprocs by looping over a container.

    ## Why

    A loop over `self`, `children()`, `modules()` or `_modules` visits whatever a tool attaches later, such as a
    quantization observer. Sharding and pipelining also swap children for objects of other classes, so `isinstance`
    on a child changes its answer and the model silently computes something else.

    The members of a container are not direct children. The pipeline traces through them instead of replaying them
    as postprocs, and the lookup behind them is not pipelined.

    Loops in `__init__`, and loops over a container of dense layers or of lookups, are fine.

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
            self.steps = nn.ModuleList([Swap(), Swap()])

        def forward(self, batch):
            kjt = batch.sparse
            for step in self.steps:
                kjt = step(kjt)
            return self.ebc(kjt)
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
            self.steps = nn.Sequential(Swap(), Swap())

        def forward(self, batch):
            kjt = batch.sparse
            kjt = self.steps(kjt)
            return self.ebc(kjt)
    ```

    ## Fix safety

    A loop over the module's own children is pinned by name: to a list of attributes where the children are the same
    for all arguments, and else to the names that they have at the end of `__init__`. That is declined where the
    project adds a child later. It is unsafe where the project may replace one, in a subclass of a container, for
    `modules()`, and where the project may script the loop. An iterator that is kept in a variable or handed to a
    function stays an iterator. A container of postprocs is called whole, as an `nn.Sequential` where the loop only
    chains its members. That is unsafe where other code replaces the container or depends on its type. Where the
    loop also does other work, the members become direct children, which is unsafe.
    """

    code = "FX103"
    name = "module-child-iteration"
    tracers = ("torchrec", "fx")
    fixable = "sometimes"

    def suspects(self, trace: Trace) -> list[Site]:
        return [*(loop.site for loop in own_child_loops(trace)), *(cause.site for cause in _looped_postprocs(trace))]

    def visit_BaseExpression(self, node: cst.BaseExpression) -> None:
        facts = self.facts(node)
        for loop in facts.among(own_child_loops):
            self._report_own_children(loop)
        for cause in facts.among(_looped_postprocs):
            container = wording.name(cause.module, cause.site)
            message = f"{wording.not_pipelined(cause)}, because the members of {container} are traced through"
            advice = "Call the container whole as an `nn.Sequential`, or make each postproc a direct child."
            self.report(cause.site, message, advice, **wording.details(self, self.trace, cause))

    def _report_own_children(self, loop: ChildLoop) -> None:
        swapped = wording.causes(self.trace, Flaw.TYPE_TEST_IN_CHILD_LOOP)
        causes = [cause for cause in swapped if cause.site.frame.function is loop.site.frame.function]
        places = {cause.site.node for cause in causes}
        tests = [test for test in self.trace.all(TypeTest) if test.site.node in places]
        children = quoted(loop.site.node)
        if causes:
            child = wording.name(causes[0].module, loop.site)
            message = f"results will change: {child} changes class, so the loop over {children} misjudges it"
        else:
            message = f"the loop over {children} will also visit any child that a tool attaches later"
        notes = [(cause.site, "this test changes its answer") for cause in causes]
        advice = "Name the children that the loop is meant for."
        self.report(loop.site, message, advice, notes=notes, fix=partial(_pin, self.trace, loop, tests))


def _pin(trace: Trace, loop: ChildLoop, tests: list[TypeTest]) -> Fix:
    from fxlint.rewrite.child_loops import pin

    return pin(trace, loop, tests)


def _looped_postprocs(trace: Trace) -> list[Cause]:
    return wording.causes(trace, Flaw.LOOPED_POSTPROCS)
