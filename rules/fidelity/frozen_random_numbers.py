import ast
from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge import operations
from fxlint.knowledge.libraries import PYTHON_DRAWS, TORCH_DRAWS
from fxlint.program.classes import last_name
from fxlint.queries import fidelity
from fxlint.rule import Rule
from fxlint.trace.record import LibraryCall, Site, Trace
from fxlint.trace.values import Const, Tensor, options

_TORCH_ADVICE = (
    "Give the draw a traced argument, as in `torch.randn_like(x)` or `device=x.device`, or move it into a "
    "function marked `torch.fx.wrap` that is passed a traced value."
)
_PYTHON_ADVICE = "Move the draw, and what it decides, into a function marked `torch.fx.wrap` or into a leaf module."


class FrozenRandomNumbers(Rule):
    """Random numbers are drawn once while tracing, and the traced model uses them on every call.

    ## Why

    The tracer records a call only if one of its arguments is traced. `torch.randn(4)`, `random.random()` and
    `torch.empty(4).normal_()` have none, so they run at once, and the result is kept as a constant. A branch
    on such a number is settled for good.

    A module without layers or parameters that does not trace anyway, such as an image augmentation, is not
    reported.

    ## Before

    ```python
    import torch
    from torch import nn


    class NoisyGate(nn.Module):
        def forward(self, scores):
            return (scores + torch.randn(4)).softmax(-1)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class NoisyGate(nn.Module):
        def forward(self, scores):
            return (scores + torch.randn(4, device=scores.device)).softmax(-1)
    ```

    ## Fix safety

    There is no fix. Tying the draw to a traced tensor moves it to that tensor's device, and so to another
    random number stream.
    """

    code = "FX302"
    name = "frozen-random-numbers"
    tracers = ("fx",)

    def applies_to(self, model: Trace) -> bool:
        return not fidelity.is_untraceable_transform(model)

    def check(self, trace: Trace) -> Iterator[Finding]:
        calls = [c for c in trace.all(LibraryCall) if TORCH_DRAWS.fullmatch(c.name) or PYTHON_DRAWS.fullmatch(c.name)]
        draws = [call.site for call in calls if call.site.in_graph and _is_frozen(trace, call)]
        for node, site in fidelity.expressions(
            trace, ast.Call, lambda node: last_name(node) in operations.DRAWING_METHODS
        ):
            if isinstance(node.func, ast.Attribute) and _draws_by_method(trace, site, node.func):
                draws.append(site)
        by_python = {call.site.node for call in calls if not call.name.startswith("torch.")}
        for first, *rest in fidelity.by_function(draws):
            assert isinstance(first.node, ast.Call)
            yield self.finding(
                first,
                f"`{last_name(first.node)}` draws once while tracing, and the traced model will reuse the result",
                _PYTHON_ADVICE if first.node in by_python else _TORCH_ADVICE,
                [(site, "so does this") for site in rest],
            )
        for site in fidelity.lost_seeds(trace):
            message = "this seeds the generator once while tracing, so the traced model will draw other numbers"
            yield self.finding(site, message, "Move the seeding and the draw into a function marked `torch.fx.wrap`.")


def _is_frozen(trace: Trace, call: LibraryCall) -> bool:
    if call.arguments.open or fidelity.may_be_traced(trace, call.arguments.all, call):
        return False
    if "dropout" in call.name:
        switches = (call.arguments.get(1, "p"), call.arguments.get(2, "training"))
        if any(isinstance(switch, Const) and not switch.value for switch in switches):
            return False
    # Python's own functions do not look for proxies, and `random.choice([x, y])` picks one for good.
    return not call.name.startswith("torch.") or all(isinstance(result, Tensor) for result in options(call.result))


def _draws_by_method(trace: Trace, site: Site, method: ast.Attribute) -> bool:
    """To the tracer, a distribution with concrete arguments is a tensor like any other."""
    receivers, results = site.frame.values(method.value), site.frame.values(site.node)
    if not receivers or not all(isinstance(value, Tensor) for value in (*receivers, *results)):
        return False
    sources = [call for call in trace.all(LibraryCall) if call.result in receivers]
    return not any(call.arguments.open or fidelity.may_be_traced(trace, call.arguments.all, call) for call in sources)
