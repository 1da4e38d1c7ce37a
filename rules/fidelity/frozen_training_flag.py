import ast
from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.knowledge.torch_layers import OF_DROPOUT_FUNCTION, READING_THE_MODE
from fxlint.queries import fidelity
from fxlint.queries.defaults import is_off
from fxlint.rewrite import dropout
from fxlint.rule import Rule
from fxlint.trace import flow
from fxlint.trace.record import Frame, LibraryCall, Mutation, Site, Trace
from fxlint.trace.values import Config, Const, Module, Op, Traced

_DIAGNOSTICS = ("_assert", "_check")


class FrozenTrainingFlag(Rule):
    """`self.training` is read while tracing, so the traced model stays in the mode it was traced in.

    ## Why

    The flag is a plain `bool`. The graph keeps the branch that was taken, or the value that was passed, and
    `train()` and `eval()` no longer change it. A model traced in training mode goes on dropping units when it
    serves. Layers such as `nn.Dropout` are leaves, and read their own flag at every call. Your subclasses of
    them are not.

    A read that only guards an assertion, an error or a message is not reported. Nor are `rate if self.training
    else 0` and `self.training and switch`, where the setting is off by default and the file never turns it on.

    ## Before

    ```python
    import torch.nn.functional as F
    from torch import nn


    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.out = nn.Linear(8, 2)

        def forward(self, hidden):
            return self.out(F.dropout(hidden, 0.4, self.training))
    ```

    ## After

    ```python
    import torch.nn.functional as F
    from torch import nn


    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.out = nn.Linear(8, 2)
            self.hidden_dropout = nn.Dropout(0.4)

        def forward(self, hidden):
            return self.out(self.hidden_dropout(hidden))
    ```

    ## Fix safety

    A functional dropout becomes a layer. It draws the same random numbers and adds nothing to the `state_dict`.
    The fix is unsafe because the model gains a child: code that looks for dropout layers finds one more, and
    setting `training` on the parent alone, without `train()`, does not reach it. It is declined where the rate
    can change after construction, and where the class goes through its children.
    """

    code = "FX301"
    name = "frozen-training-flag"
    tracers = ("fx",)
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return not (model.target and model.target.traces_each_mode)

    def check(self, trace: Trace) -> Iterator[Finding]:
        reads = [
            (node, site)
            for node, site in fidelity.naming(trace, ast.Attribute, "training")
            if any(isinstance(v, Config) and v.volatile == "training" for v in site.frame.values(node))
        ]
        calls = {(c.site.frame, c.site.node): c for c in trace.all(LibraryCall) if c.name in OF_DROPOUT_FUNCTION}
        others: list[Site] = []
        for node, site in reads:
            call = calls.get((site.frame, _passed_to(site)))
            if call is None:
                if _decides_something(trace, site):
                    others.append(site)
            elif not _is_zero(call.arguments.get(1, "p")):
                yield self.finding(
                    call.site,
                    f"`{site.code}` is frozen while tracing, so `train()` and `eval()` will not switch this dropout",
                    f"Use an `nn.{OF_DROPOUT_FUNCTION[call.name]}` layer, which reads its own flag at every call.",
                    fix=partial(dropout.dropout_layer, trace, call, node),
                )
        for layer in (each for each in trace.all(Traced) if each.op is Op.FUNCTION and each.name == "forward"):
            bases = layer.module.lineage if isinstance(layer.target, Module) else ()
            is_norm = any("BatchNorm" in base for base in bases) and _has_its_own_rank_check(layer)
            reads_mode = is_norm or any(base.startswith("torch.") and base.endswith(READING_THE_MODE) for base in bases)
            if reads_mode and layer.site.in_graph:
                yield self.finding(
                    _base_of(layer),
                    f"`{layer.module.type_name}` is traced through, unlike torch's own layers, so its mode is frozen",
                    "Hold torch's layer as a child, or have the tracer keep this class as a leaf.",
                )
        for first, *rest in fidelity.by_function(others):
            yield self.finding(
                first,
                f"`{first.code}` is frozen while tracing, so the traced model will ignore `train()` and `eval()` here",
                "Move what depends on the mode into a module that the tracer keeps as a leaf, or trace once per mode.",
                [(site, "it is also read here") for site in rest],
            )


def _has_its_own_rank_check(layer: Traced) -> bool:
    """torch's stops the trace."""
    return bool(layer.module.cls and layer.module.cls.method("_check_input_dim"))


def _base_of(layer: Traced) -> Site:
    """The call of `super().forward`, or else the place where the class names its base."""
    cls = layer.module.cls
    if cls is None or cls.method("forward") or cls.scope.installed:
        return layer.site
    return layer.site._replace(node=cls.node.bases[0], frame=Frame(cls.scope, caller=layer.site))


def _passed_to(site: Site) -> ast.expr | ast.stmt:
    return next(a for a in fidelity.ancestors(site) if isinstance(a, (ast.Call, ast.stmt)))


def _is_zero(value: object) -> bool:
    return isinstance(value, Const) and not value.value


def _decides_something(trace: Trace, site: Site) -> bool:
    statement, around = fidelity.statement_of(site), fidelity.ancestors(site)[0]
    if isinstance(around, ast.IfExp) and any(map(_is_zero, site.frame.values(around.orelse))):
        rates = site.frame.values(around.body)
        return not (rates and all(is_off(trace, rate) for rate in rates))
    if isinstance(around, ast.BoolOp) and isinstance(around.op, ast.And):
        switches = (site.frame.values(each) for each in around.values if isinstance(each, ast.Attribute))
        if any(values and all(is_off(trace, value) for value in values) for values in switches):
            return False
    return _has_effect(trace, site.frame, statement)


def _has_effect(trace: Trace, frame: Frame, statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return any(_has_effect(trace, frame, each) for each in (*statement.body, *statement.orelse))
    if isinstance(statement, ast.Expr):
        nodes = [node for node in trace.all(Traced) if fidelity.inside(node.site, frame, [statement])]
        names = [flow.operation(node) for node in nodes if flow.reads_data(node)]
        is_update = any(fidelity.inside(change.site, frame, [statement]) for change in trace.all(Mutation))
        return is_update or (bool(names) and names[-1] not in _DIAGNOSTICS)
    return not isinstance(statement, (ast.Raise, ast.Assert, ast.Pass))
