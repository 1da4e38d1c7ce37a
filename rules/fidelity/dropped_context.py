import ast
from collections.abc import Iterator, Sequence

from fxlint.findings import Finding
from fxlint.knowledge import operations
from fxlint.queries import fidelity
from fxlint.queries.modes import contexts
from fxlint.rule import Rule
from fxlint.trace import flow
from fxlint.trace.record import Frame, Link, Mutation, Trace
from fxlint.trace.values import Op, Traced

_GRADIENT_ADVICE = "Call `.detach()` on what leaves the block, or move the block into a leaf module."


class DroppedContext(Rule):
    """`no_grad`, `inference_mode` or `autocast` is not recorded, so the traced model runs without it.

    ## Why

    The graph holds the operations inside a `with` block or a decorated function, but not the context. In the
    traced model gradients flow into a teacher or a frozen backbone, a parameter that is changed in place raises,
    and matrix products run in another precision.

    A block is reported only if it matters: if a gradient could flow from the model's output back through it.
    One whose results are detached, or are indices or masks, is not.

    ## Before

    ```python
    import torch
    from torch import nn


    class Distil(nn.Module):
        def __init__(self):
            super().__init__()
            self.teacher = nn.Linear(8, 4)
            self.student = nn.Linear(8, 4)

        def forward(self, x):
            with torch.no_grad():
                target = self.teacher(x)
            return (self.student(x) - target).square().mean()
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Distil(nn.Module):
        def __init__(self):
            super().__init__()
            self.teacher = nn.Linear(8, 4)
            self.student = nn.Linear(8, 4)

        def forward(self, x):
            with torch.no_grad():
                target = self.teacher(x).detach()
            return (self.student(x) - target).square().mean()
    ```

    ## Fix safety

    There is no fix. `detach` restores the gradients, but the traced model would still spend the memory that
    `no_grad` saves, and the finding would be hidden.
    """

    code = "FX307"
    name = "dropped-context"
    tracers = ("fx",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        for site, name, body, _ in (each for each in contexts(trace) if each.is_on):
            made = trace.derived(fidelity.nodes_by_frame).get(site.frame, ())
            nodes = [node for node in made if fidelity.inside(node.site, site.frame, body)]
            if name == "autocast":
                links = [link for link in trace.all(Link) if fidelity.inside(link.site, site.frame, body)]
                nodes += [node for link in links for each in link.callee.linked() for node in each.all(Traced)]
                if any(fidelity.calls_module(n) or flow.operation(n) in operations.RUN_IN_LOW_PRECISION for n in nodes):
                    message = "`autocast` is not recorded, so the traced model will run this in another precision"
                    yield self.finding(site, message, "Enter it around the traced model, or inside a leaf module.")
            elif _changes_a_parameter(trace, site.frame, body):
                message = f"`{name}` is not recorded, so changing a parameter in place will raise in the traced model"
                yield self.finding(site, message, "Change the parameter's `.data`, or use a leaf module.")
            elif trace.is_for_inference:
                continue
            elif any(n.op is not Op.PARAMETER and n in trace.derived(fidelity.trained_by_output) for n in nodes):
                message = f"`{name}` is not recorded, so the traced model will send gradients through this code"
                yield self.finding(site, message, _GRADIENT_ADVICE)


def _changes_a_parameter(trace: Trace, frame: Frame, body: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(change.target, Traced)
        and change.target.op is Op.PARAMETER
        and isinstance(change.site.node, ast.Call)
        and fidelity.inside(change.site, frame, body)
        for change in trace.all(Mutation)
    )
