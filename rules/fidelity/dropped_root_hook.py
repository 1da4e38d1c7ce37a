import ast
from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.index.uses import last_part, uses_of
from fxlint.program.classes import last_name, self_name
from fxlint.program.definitions import Function
from fxlint.program.roles import is_part
from fxlint.rule import Rule
from fxlint.source import syntax
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Frame, Site, Trace

_HOOKS = ("register_forward_hook", "register_forward_pre_hook")
_HOOKING = ("torch.nn.utils.spectral_norm", "torch.nn.utils.weight_norm")
_CALLS = frozenset(map(last_part, (*_HOOKS, *_HOOKING)))


class DroppedRootHook(Rule):
    """A whole model puts a hook on itself, and the graph leaves the hook out.

    ## Why

    fx traces the root's `forward`, and not its `__call__`, so the root's hooks neither run nor are copied. The
    hooks of children are kept. `nn.utils.spectral_norm` and `weight_norm` work by such a hook, so on the root they
    stop updating the weight.

    A hook that only looks, and returns nothing, is not reported. Nor is a class that another module of the project
    uses.

    ## Before

    ```python
    import torch
    from torch import nn


    def squash(module, args, output):
        return output.tanh()


    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_forward_hook(squash)

        def forward(self, x: torch.Tensor):
            return x * 2
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return (x * 2).tanh()
    ```

    ## Fix safety

    There is no fix, since other hooks may depend on running before or after this one.
    """

    code = "FX312"
    name = "dropped-root-hook"
    tracers = ("fx",)

    def check(self, trace: Trace) -> Iterator[Finding]:
        sites = list(_hooks(trace)) if trace.is_model and trace.root.cls else []
        if sites and trace.root.cls and (trace.target or not is_part(trace.symbols, trace.root.cls)):
            for site in sites:
                message = f"the graph of `{trace.name}` will leave out the hook that this puts on it"
                yield self.finding(
                    site, message, "Call the hook from `forward`, or trace a module that holds this one."
                )


def _hooks(trace: Trace) -> Iterator[Site]:
    assert trace.root.cls
    for cls in trace.root.cls.mro:
        initializer = cls.own_method("__init__")
        if initializer is None or cls.scope.installed:
            continue
        if _CALLS.isdisjoint(map(last_part, uses_of(initializer.node).calls)):
            continue
        for call in (node for node in syntax.walk(initializer.node) if isinstance(node, ast.Call) and node.args):
            is_hook = last_name(call) in _HOOKS and _changes_something(trace, initializer, call.args[0])
            is_hooking = trace.symbols.library_name(call.func, cls.scope) in _HOOKING
            hooked = getattr(call.func, "value", None) if is_hook else call.args[0] if is_hooking else None
            if isinstance(hooked, ast.Name) and hooked.id == self_name(initializer.node):
                yield Site(call, Frame(cls.scope, initializer), ALWAYS, (), True)


def _changes_something(trace: Trace, initializer: Function, hook: ast.expr) -> bool:
    """Whether a hook returns something, which then replaces the input or the output."""
    if isinstance(hook, ast.Lambda):
        return last_name(hook.body) not in ("append", "print", "setattr")
    cls = trace.root.cls
    found = trace.symbols.resolve(hook, initializer.scope) or (cls and cls.method(last_name(hook)))
    nodes = syntax.walk(found.node) if isinstance(found, Function) else ()
    results = (each.value for each in nodes if isinstance(each, ast.Return))
    return any(result and getattr(result, "value", True) is not None for result in results)
