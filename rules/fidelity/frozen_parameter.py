import ast
from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries import fidelity
from fxlint.rule import Rule
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Trace, UntracedWeight


class FrozenParameter(Rule):
    """A parameter that comes from `parameters()` is computed with, and the graph keeps the result as a constant.

    ## Why

    fx makes a Proxy of a parameter only where it is read as an attribute. Those from `parameters()` and
    `named_parameters()` are real, so an operation on them alone runs once, while tracing. A penalty then never
    changes, and its second backward pass raises. Reading a `dtype` or a `device` is fine, and so is an operation that
    also has a traced operand.

    ## Before

    ```python
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 2, bias=False)

        def forward(self, x):
            penalty = sum(weight.square().sum() for weight in self.parameters())
            return self.layer(x).mean() + penalty
    ```

    ## After

    ```python
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 2, bias=False)

        def forward(self, x):
            penalty = self.layer.weight.square().sum()
            return self.layer(x).mean() + penalty
    ```

    ## Fix safety

    There is no fix. Which parameters there are may depend on settings and on subclasses.
    """

    code = "FX315"
    name = "frozen-parameter"
    tracers = ("fx",)

    def applies_to(self, model: Trace) -> bool:
        return not model.is_for_inference

    def check(self, trace: Trace) -> Iterator[Finding]:
        sites = (each.site for each in trace.all(UntracedWeight) if each.site.in_graph)
        # Where other settings make the same expression traced, nothing says that the concrete case occurs.
        sites = (
            each for each in sites if not (fidelity.is_check(each) or flow.traced_in(each.frame.values(each.node)))
        )
        for first, *rest in fidelity.by_function(sites):
            subject = syntax.quoted(first.node) if isinstance(first.node, ast.expr) else "this"
            yield self.finding(
                first,
                f"{subject} runs once while tracing, so the traced model will not see the parameters change",
                "Read each parameter as an attribute, or compute this outside the traced model.",
                [(site, "so does this") for site in rest],
            )
