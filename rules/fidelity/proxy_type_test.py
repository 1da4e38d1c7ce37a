import ast
from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import last_name
from fxlint.program.definitions import Library, Value
from fxlint.queries import fidelity
from fxlint.rule import Rule
from fxlint.trace.record import LibraryCall, Raised, Site, Trace, TypeTest
from fxlint.trace.types import is_met_by_a_proxy
from fxlint.trace.values import Op, Traced, text_of

_CLASSES_OF_KIND = {
    Kind.TENSOR: {"Tensor"},
    Kind.TENSORS: {"tuple", "Sequence"},
    Kind.SHAPE: {"tuple", "Size", "Sequence"},
}
_WRAP_ADVICE = "Move the test into a function marked `torch.fx.wrap`."


class ProxyTypeTest(Rule):
    """A branch asks for the type of a traced value, and the trace takes the other way than the model does.

    ## Why

    While tracing, a tensor is a `Proxy`. It is not an instance of `torch.Tensor`, it has every attribute that
    `hasattr` asks for, and its `dtype` is another Proxy, so `x.dtype is torch.float32` is false. None of these
    raises. The graph just holds the wrong branch. A Proxy is also `Iterable`, so a helper that takes a number or a pair
    takes a traced size for a pair.

    A test that also allows for `torch.fx.Proxy` is not reported, nor one that a tensor and a Proxy answer alike,
    such as `isinstance(x, list)`. Nor is a module without layers or parameters that does not trace anyway.

    ## Before

    ```python
    import torch
    from torch import nn


    class Scale(nn.Module):
        def forward(self, x):
            if isinstance(x, torch.Tensor):
                x = x * 2
            return x
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Scale(nn.Module):
        def forward(self, x):
            if isinstance(x, (torch.Tensor, torch.fx.Proxy)):
                x = x * 2
            return x
    ```

    ## Fix safety

    There is no fix. A Proxy may also stand for a list or a number, so which branch the trace should take is for
    the author to say.
    """

    code = "FX306"
    name = "proxy-type-test"
    tracers = ("fx",)

    def applies_to(self, model: Trace) -> bool:
        return not fidelity.is_untraceable_transform(model)

    def check(self, trace: Trace) -> Iterator[Finding]:
        found = {
            site.node: (site, answer, advice) for site, answer, advice in _tests(trace) if not fidelity.is_check(site)
        }
        for first, *rest in fidelity.by_function(site for site, _, _ in found.values()):
            _, answer, advice = found[first.node]
            message = f"this is always {answer} while tracing, so the graph may hold the wrong branch"
            yield self.finding(first, message, advice, [(site, "this test is affected too") for site in rest])


def _tests(trace: Trace) -> Iterator[tuple[Site, str, str]]:
    tests = [test for test in trace.all(TypeTest) if isinstance(test.value, Traced) and test.site.in_graph]
    raising = {raised.cause.site.node for raised in trace.all(Raised)}
    aware = {(test.site.frame, test.value) for test in tests if "Proxy" in _names(test.classes)}
    for test in tests:
        if test.site.node in raising or (test.site.frame, test.value) in aware:
            continue
        if is_met_by_a_proxy(test.classes):
            if test.matches is False:
                yield test.site, "true", "Test for the concrete types, such as `(tuple, list)`."
        elif _holds_when_running(test):
            yield test.site, "false", "Allow for `torch.fx.Proxy` too, or test for the other type, such as `list`."
    for call in trace.all(LibraryCall):
        if call.site.in_graph and _asks_for_missing_attribute(call):
            yield call.site, "true" if call.name.endswith("hasattr") else "a Proxy", _WRAP_ADVICE
    for node, site in fidelity.expressions(trace, ast.Compare, lambda n: isinstance(n.left, (ast.Attribute, ast.Call))):
        if len(node.ops) == 1 and _compares_identity_of_type(node, site):
            yield site, "false" if isinstance(node.ops[0], (ast.Is, ast.Eq)) else "true", _WRAP_ADVICE


def _names(classes: list[Value]) -> set[str]:
    return {cls.name.rpartition(".")[2] for cls in classes if isinstance(cls, Library)}


def _is_tensor(value: Value) -> bool:
    if not isinstance(value, Traced):
        return False
    return value.kind is Kind.TENSOR or (value.op is Op.INPUT and value.hint is None and value.kind is Kind.UNKNOWN)


def _holds_when_running(test: TypeTest) -> bool:
    value, names = test.value, _names(test.classes)
    assert isinstance(value, Traced)
    allowed = value.hint.args if value.hint and value.hint.name == "union" else ()
    if _is_tensor(value) or any(member.kind is Kind.TENSOR for member in allowed):
        return "Tensor" in names
    return value.certain and not names.isdisjoint(_CLASSES_OF_KIND.get(value.kind, ()))


def _asks_for_missing_attribute(call: LibraryCall) -> bool:
    given = call.arguments.positional
    if (call.name, len(given)) not in (("builtins.hasattr", 2), ("builtins.getattr", 3)) or not _is_tensor(given[0]):
        return False
    name = text_of(given[1])
    return name is not None and name not in operations.TENSOR_HAS and not name.endswith("_")


def _compares_identity_of_type(node: ast.Compare, site: Site) -> bool:
    """`x.dtype is torch.float32`, or `type(x) == torch.Tensor`."""
    left, others = node.left, site.frame.values(node.comparators[0])
    if not others or not all(isinstance(other, Library) for other in others):
        return False
    if isinstance(left, ast.Call) and last_name(left) == "type" and isinstance(left.func, ast.Name) and left.args:
        is_equality = isinstance(node.ops[0], (ast.Is, ast.IsNot, ast.Eq, ast.NotEq))
        return is_equality and "Tensor" in _names(others) and any(map(_is_tensor, site.frame.values(left.args[0])))
    subjects = site.frame.values(left)
    is_type = any(isinstance(s, Traced) and s.op is Op.ATTRIBUTE and s.name in ("dtype", "layout") for s in subjects)
    return is_type and isinstance(node.ops[0], (ast.Is, ast.IsNot))
