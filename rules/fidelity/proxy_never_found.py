import ast
from collections.abc import Iterator
from itertools import pairwise

from fxlint.findings import Finding
from fxlint.knowledge import operations
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.queries.contexts import feeding_lookups
from fxlint.rule import Rule
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Collection, Config, Op, Traced

_MISSING = {Op.ITEM: {"KeyError", "IndexError", "LookupError"}, Op.ATTRIBUTE: {"AttributeError"}}


class ProxyNeverFound(Rule):
    """The code allows for a missing key, and with a Proxy the answer is always the same.

    ## Why

    A Proxy is never among the keys of a dict or set, so `table.get(x.size(1))` gives the default and `x.dim() in
    {2, 3}` is false. And a Proxy has every key and attribute, so the handler of `try: batch["weight"]` never runs,
    and the graph demands what the model treats as optional. None of this raises while tracing.

    Under the train pipeline, only a read that leads to a lookup is reported. Nor is a `try` that is all that an `if`
    on a setting guards, since that setting says when the graph needs the key.

    ## Before

    ```python
    import torch
    from torch import nn


    SCALES = {8: 0.5}


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return x * SCALES.get(x.size(1), 1.0)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    SCALES = {8: 0.5}


    @torch.fx.wrap
    def scaled(x):
        return x * SCALES.get(x.size(1), 1.0)


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return scaled(x)
    ```

    ## Fix safety

    There is no fix. What follows such a test usually needs its answer as a Python value.
    """

    code = "FX313"
    name = "proxy-never-found"

    def check(self, trace: Trace) -> Iterator[Finding]:
        advice = "Move this, with the code that depends on it, into a function marked `torch.fx.wrap`."
        if trace.runs_graph:
            for site in _searches(trace):
                yield self.finding(site, "a traced value is never found among these keys while tracing", advice)
        for node in trace.all(Traced):
            if (
                node.op in _MISSING
                and (trace.runs_graph or node in trace.derived(feeding_lookups))
                and (error := _expected(node))
            ):
                yield self.finding(
                    node.site, f"this never raises {error} while tracing, so the handler is lost", advice
                )


def _searches(trace: Trace) -> Iterator[Site]:
    for call, site in fidelity.expressions(trace, ast.Call, lambda each: last_name(each) == "get" and each.args):
        if isinstance(call.func, ast.Attribute) and _misses(site, call.args[0], call.func.value):
            yield site
    for test, site in fidelity.expressions(trace, ast.Compare, lambda each: type(each.ops[0]) in (ast.In, ast.NotIn)):
        if _misses(site, test.left, test.comparators[0]) and not fidelity.is_check(site):
            yield site


def _misses(site: Site, key: ast.expr, table: ast.expr) -> bool:
    keys = [each for each in site.frame.values(key) if isinstance(each, Traced) and each.certain]
    return bool(keys) and any(map(_has_plain_keys, site.frame.values(table)))


def _has_plain_keys(table: Value) -> bool:
    if isinstance(table, Collection) and table.type in ("dict", "set") and table.entries:
        return not any(isinstance(entry.key or entry.value, Traced) for entry in table.entries)
    return isinstance(table, Config) and table.hint is not None and table.hint.name in ("dict", "set")


def _expected(read: Traced) -> str | None:
    """The error that a handler around a read of a Proxy expects, and goes on after."""
    site, base = read.site, read.args[0] if read.args else None
    if not (isinstance(base, Traced) and base.certain and site.in_graph and site.frame.function):
        return None
    if not _has_handlers(site.frame.function.node):
        return None
    around = (site.node, *fidelity.ancestors(site))
    for inner, block in pairwise(around):
        if isinstance(block, ast.Try) and _is_all_that_a_setting_guards(site, block):
            return None
        if isinstance(block, ast.Try) and inner in block.body:
            for handler in block.handlers:
                caught = {last_name(each) for each in getattr(handler.type, "elts", [handler.type]) if each}
                if (errors := caught & _MISSING[read.op]) and not isinstance(handler.body[-1], ast.Raise):
                    return None if read.name in operations.TENSOR_HAS else min(errors)
    return None


def _is_all_that_a_setting_guards(site: Site, block: ast.Try) -> bool:
    guard = syntax.parent(site.frame.scope.file, block)
    if not (isinstance(guard, ast.If) and guard.body == [block]):
        return False
    return not any(flow.traced_in(site.frame.values(each)) for each in syntax.walk(guard.test))


@syntax.remembered
def _has_handlers(function: ast.AST) -> bool:
    return any(type(node) is ast.ExceptHandler for node in syntax.walk(function))
