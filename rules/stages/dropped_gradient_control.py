import ast
from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.queries.modes import contexts
from fxlint.queries.stages.tensors import with_gradient
from fxlint.rewrite.stages.capture import detach_results
from fxlint.trace import flow, tree
from fxlint.trace.record import LibraryCall, Trace
from fxlint.trace.staging import Mark, Treatment
from fxlint.trace.values import Op, Traced

from .stage_rule import StageRule, is_trained


class DroppedGradientControl(StageRule):
    """`inference_mode`, a custom `backward` or a backward hook is dropped, so the stages get other gradients.

    ## Why

    torch.export keeps only the forward operations, and autograd differentiates those. Nothing raises. A custom function
    is reported if its `forward` changes nothing or has no gradient, or if its `backward` only hands the gradient on.
    Any other is taken to compute the true derivative, which `fxlint verify` checks.

    ## Before

    ```python
    import torch
    from torch import nn
    from torch.distributed.pipelining import SplitPoint, pipeline


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Linear(8, 8)
            self.head = nn.Linear(8, 2)
            self.teacher = nn.Linear(8, 2)

        def forward(self, x):
            with torch.inference_mode():
                target = self.teacher(x)
            return self.head(self.body(x)) - target


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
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
            self.head = nn.Linear(8, 2)
            self.teacher = nn.Linear(8, 2)

        def forward(self, x):
            target = self.teacher(x).detach()
            return self.head(self.body(x)) - target


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    The fix for `inference_mode` detaches the block's results. It is unsafe, since that costs memory. A custom function
    and a hook have no fix.
    """

    code = "FX506"
    name = "dropped-gradient-control"
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return is_trained(model)

    def check(self, trace: Trace) -> Iterator[Finding]:
        trained = trace.derived(fidelity.trained_by_output) & trace.derived(with_gradient)
        for context in (each for each in contexts(trace) if each.name == "inference_mode" and each.is_on):
            if any(
                node.op is not Op.PARAMETER and fidelity.inside(node.site, context.site.frame, context.body)
                for node in trained
            ):
                yield self.finding(
                    context.site,
                    "`inference_mode` is dropped, so the stages will send gradients through this code",
                    "Call `.detach()` on the results instead.",
                    fix=partial(detach_results, trace, context),
                )
        for call in (each for each in trace.all(LibraryCall) if each.name == "torch.autograd.Function.apply"):
            function = call.arguments.positional[0]
            if isinstance(function, Class) and _differs_from_autograd(trace, function, call):
                yield self.finding(
                    call.site,
                    f"the stages will not run the `backward` of `{function.name}`, so their gradients differ",
                    "Get the same gradient with `.detach()`, as in `x + (x.round() - x).detach()`.",
                )
        held = set(tree.descendants(trace.root))
        hooks = [
            each.site for each in trace.all(Mark) if each.treatment is Treatment.BACKWARD_HOOK and each.subject in held
        ]
        hooks += [node.site for node in trace.all(Traced) if node.op is Op.METHOD and node.name == "register_hook"]
        for site in hooks:
            yield self.finding(
                site, "the stages will never call this hook", "Register it on the stage's modules after the cut."
            )


def _differs_from_autograd(trace: Trace, function: Class, call: LibraryCall) -> bool:
    backward, given = function.method("backward"), flow.traced_in(call.arguments.all)
    if not (backward and isinstance(backward.node, ast.FunctionDef)) or trace.derived(with_gradient).isdisjoint(given):
        return False
    results = flow.traced_in([call.result])
    if not results or any(each.op is Op.OPAQUE for each in results):
        return False
    only_hands_on = _only_hands_on(backward.node)
    if all(_source_of_copy(each) in given for each in results):
        return not only_hands_on
    return only_hands_on or not any(_passes_gradient(each, given) for each in results)


def _only_hands_on(backward: ast.FunctionDef) -> bool:
    *others, last = fidelity.without_docstring(backward.body) or backward.body
    result = last.value if isinstance(last, ast.Return) else None
    first = result.elts[0] if isinstance(result, ast.Tuple) and result.elts else result
    if isinstance(first, ast.Call) and isinstance(first.func, ast.Attribute) and first.func.attr == "clone":
        first = first.func.value
    return not others and isinstance(first, ast.Name)


def _source_of_copy(node: Traced) -> Value:
    return node.args[0] if flow.operation(node) in ("view_as", "clone") and node.args else node


def _passes_gradient(result: Traced, given: list[Traced]) -> bool:
    found = [result]
    for each in found:
        found += [] if each in given else [source for source in flow.gradient_sources(each) if source not in found]
    return any(each in given for each in found)
