from collections.abc import Iterator
from functools import partial

from fxlint.errors import suggestion
from fxlint.findings import Finding
from fxlint.queries.stages.partition import Partition, is_certainly_missing
from fxlint.rewrite.stages.points import cut_at_a_member
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Frame, Site, Trace
from fxlint.trace.staging import Placed
from fxlint.trace.values import (
    Traced,
)

from .stage_rule import StageRule


class IneffectiveSplitPoint(StageRule):
    """A split point names no module, never fires or fires twice, or the model has none.

    ## Why

    A split point fires when its module is called. On a `ModuleList`, on a `Sequential` that is looped over, and on a
    layer whose weight alone is used, it never does. `pipeline` then makes fewer stages than there are ranks, and says
    nothing.

    ## Before

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(4))

        def forward(self, x):
            x = self.body(x)
            for layer in self.layers:
                x = layer(x).tanh()
            return x


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"layers": SplitPoint.BEGINNING})
    ```

    ## After

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(4))

        def forward(self, x):
            x = self.body(x)
            for layer in self.layers:
                x = layer(x).tanh()
            return x


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"layers.0": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix moves a split point from a container to its first or last member. It is unsafe, since it changes the number
    of stages.
    """

    code = "FX520"
    name = "ineffective-split-point"
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        partition, staging = trace.derived(Partition), trace.staging
        if trace.output:
            for placed in trace.all(Placed):
                name, firings = placed.point.name, [ways[0] for ways in partition.cuts if ways[0].point == placed.point]
                site = placed.point.site or _definition(trace)
                if placed.module is None and is_certainly_missing(placed):
                    hint = suggestion(placed.missing, [own for own, _ in tree.children(placed.parent)])
                    owner = f"`{placed.parent.path}`" if placed.parent is not trace.root else "the model"
                    yield self.finding(
                        site,
                        f"{owner} has no module `{placed.missing}`, so `pipeline` will raise",
                        hint.strip() or "Name it as `named_modules` does.",
                    )
                elif placed.module and not firings and not partition.may_run_unseen(placed.module):
                    yield self.finding(
                        site,
                        f"`{name}` is never called, so the model will not be cut there",
                        "Name a module that `forward` calls.",
                        fix=partial(cut_at_a_member, trace, placed),
                    )
                elif len(firings) > 1:
                    yield self.finding(
                        site,
                        f"`{name}` is called {len(firings)} times, and the model will be cut at each",
                        "Name a module that runs once, or call `pipe_split()` in `forward`.",
                        [(each.site, "it is called here") for each in firings[:2]],
                    )
        if staging and staging.site and not (staging.points or partition.cuts or partition.unread):
            yield self.finding(
                staging.site, "the model has no split point, so it will be one stage", "Pass a `split_spec`."
            )


def _definition(trace: Trace) -> Site:
    """For a split point that the configuration declares."""
    cls = trace.root.cls
    return Site(cls.node, Frame(cls.scope), ALWAYS, (), True) if cls else trace.root.site or trace.all(Traced)[0].site
