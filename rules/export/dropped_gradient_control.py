import ast
from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.queries.modes import contexts
from fxlint.queries.stages.tensors import with_gradient
from fxlint.rewrite.export.capture import detach_results
from fxlint.source import syntax
from fxlint.trace import flow, tree
from fxlint.trace.capture import Mark, Treatment
from fxlint.trace.record import LibraryCall, Trace
from fxlint.trace.values import Op, Traced

from .export_rule import ExportRule, result_of


class DroppedGradientControl(ExportRule):
    """`inference_mode`, a custom `backward` or a backward hook is dropped, so the program gets other gradients.

    ## Why

    torch.export keeps only the forward operations, and autograd differentiates those. Nothing raises. A custom function
    is reported if its `forward` changes nothing or has no gradient, or if its `backward` only hands the gradient on or
    takes a computed factor for a constant. Any other may compute the true derivative, which `fxlint verify` checks.

    Nothing is reported for a capture under `no_grad`, for ONNX, or for stages in eval mode.

    ## Before

    ```python
    import torch
    from torch import nn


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
    program = torch.export.export(model, example)
    ```

    ## After

    ```python
    import torch
    from torch import nn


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
    program = torch.export.export(model, example)
    ```

    ## Fix safety

    The fix for `inference_mode` detaches the block's results. It is unsafe, since that costs memory. A custom function
    and a hook have no fix.
    """

    code = "FX506"
    name = "dropped-gradient-control"
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        """A model is often exported in eval mode, and trained afterwards."""
        is_for_inference = model.staging and model.is_for_inference
        return bool(model.capture and model.capture.has_gradients) and not is_for_inference

    def defects(self, trace: Trace) -> Iterator[Finding]:
        trained = trace.derived(fidelity.trained_by_output) & trace.derived(with_gradient)
        for context in (each for each in contexts(trace) if each.name == "inference_mode" and each.is_on):
            if any(
                node.op is not Op.PARAMETER and fidelity.inside(node.site, context.site.frame, context.body)
                for node in trained
            ):
                yield self.finding(
                    context.site,
                    f"`inference_mode` is dropped, so {result_of(trace)} will send gradients through this code",
                    "Call `.detach()` on the results instead.",
                    fix=partial(detach_results, trace, context),
                )
        for call in (each for each in trace.all(LibraryCall) if each.name == "torch.autograd.Function.apply"):
            function = call.arguments.positional[0]
            if isinstance(function, Class) and _differs_from_autograd(trace, function, call):
                yield self.finding(
                    call.site,
                    f"{result_of(trace)} will not run the `backward` of `{function.name}`, so the gradients differ",
                    "Get the same gradient with `.detach()`, as in `x + (x.round() - x).detach()`.",
                )
        held = set(tree.descendants(trace.root))
        hooks = [
            each.site for each in trace.all(Mark) if each.treatment is Treatment.BACKWARD_HOOK and each.subject in held
        ]
        hooks += [node.site for node in trace.all(Traced) if node.op is Op.METHOD and node.name == "register_hook"]
        for site in hooks:
            yield self.finding(
                site,
                f"{result_of(trace)} will never call this hook",
                "Register it on the modules that run, after the capture.",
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
    is_scaled = _only_scales(function, backward.node) and all(_has_two_paths(each, given) for each in results)
    return only_hands_on or is_scaled or not any(_passes_gradient(each, given) for each in results)


def _only_hands_on(backward: ast.FunctionDef) -> bool:
    *others, last = fidelity.without_docstring(backward.body) or backward.body
    result = last.value if isinstance(last, ast.Return) else None
    first = result.elts[0] if isinstance(result, ast.Tuple) and result.elts else result
    if isinstance(first, ast.Call) and isinstance(first.func, ast.Attribute) and first.func.attr == "clone":
        first = first.func.value
    return not others and isinstance(first, ast.Name)


def _only_scales(function: Class, backward: ast.FunctionDef) -> bool:
    """Whether both passes end by multiplying with, or dividing by, the same value."""
    forward = function.method("forward")
    ends = [*syntax.returned_in(backward), *(syntax.returned_in(forward.node) if forward else ())]
    firsts = (each.elts[0] if isinstance(each, ast.Tuple) and each.elts else each for each in ends)
    scalings = [each for each in firsts if isinstance(each, ast.BinOp) and isinstance(each.left, ast.Name)]
    return len(scalings) == len(ends) == 2 and len({(type(each.op), ast.dump(each.right)) for each in scalings}) == 1


def _has_two_paths(result: Traced, given: list[Traced]) -> bool:
    operands = (flow.traced_in([each]) for each in result.args)
    return result.name in ("Mult", "Div") and all(any(_passes_gradient(n, given) for n in each) for each in operands)


def _source_of_copy(node: Traced) -> Value:
    return node.args[0] if flow.operation(node) in ("view_as", "clone") and node.args else node


def _passes_gradient(result: Traced, given: list[Traced]) -> bool:
    found = [result]
    for each in found:
        found += [] if each in given else [source for source in flow.gradient_sources(each) if source not in found]
    return any(each in given for each in found)
