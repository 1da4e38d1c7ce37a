from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.hidden_changes import hidden_changes
from fxlint.rule import Rule
from fxlint.source.syntax import quoted
from fxlint.trace.record import Trace


class ChangeInsideLeaf(Rule):
    """A wrapped function or a leaf changes a dict or list of its caller, which the trace never sees.

    ## Why

    The tracer does not run a leaf. It copies the collection into the graph, and goes on with the unchanged one. The
    traced model then lacks what was added, or tracing raises where the caller reads a key that only the leaf sets.
    Under the train pipeline only the second can happen.

    ## Before

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def add_mean(scores, x):
        scores["mean"] = x.mean()


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            scores = {}
            add_mean(scores, x)
            return scores
    ```

    ## After

    ```python
    import torch
    from torch import nn


    @torch.fx.wrap
    def with_mean(scores, x):
        return {**scores, "mean": x.mean()}


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return with_mean({}, x)
    ```

    ## Fix safety

    There is no fix, since other callers may rely on the change.
    """

    code = "FX314"
    name = "change-inside-leaf"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for change in hidden_changes(trace):
            if change.raises or trace.runs_graph:
                outcome = "tracing stops where it is read" if change.raises else "the traced model goes on without that"
                yield self.finding(
                    change.argument,
                    f"{quoted(change.argument.node)} is changed where the trace cannot see it, so {outcome}",
                    "Return the changed collection, and use the result.",
                    [(change.reader, "it is read here")],
                )
