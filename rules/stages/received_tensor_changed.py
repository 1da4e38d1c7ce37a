import ast
from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.knowledge import operations
from fxlint.queries.stages import tensors
from fxlint.queries.stages.partition import Partition
from fxlint.rewrite.stages.writes import out_of_place
from fxlint.trace import flow
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import (
    Const,
    Op,
    Traced,
)

from .stage_rule import CutRule, is_trained


class ReceivedTensorChanged(CutRule):
    """A stage changes a tensor in place that it was sent, so training crashes.

    ## Why

    What a stage receives is a leaf that requires a gradient, and autograd refuses to change one. The usual cause is a
    cut just before `ReLU(inplace=True)`.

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
            self.act = nn.ReLU(inplace=True)

        def forward(self, x):
            return self.head(self.act(self.body(x)))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"body": SplitPoint.END})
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
            self.act = nn.ReLU(inplace=False)

        def forward(self, x):
            return self.head(self.act(self.body(x)))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"body": SplitPoint.END})
    ```

    ## Fix safety

    The fix makes a new tensor. It is unsafe, since that costs memory. It is declined if other code reads the changed
    tensor.
    """

    code = "FX526"
    name = "received-tensor-changed"
    fixable = "sometimes"

    def applies_to(self, model: Trace) -> bool:
        return is_trained(model)

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterator[Finding]:
        for write in partition.operations:
            site, target, stage = _asked_at(write), tensors.first_operand(write), partition.stage_of(write)
            while site and target and partition.stage_of(target) == stage and _is_view(target):
                target = tensors.first_operand(target)
            is_received = target and target.op not in (Op.INPUT, Op.PARAMETER) and partition.stage_of(target) < stage
            if site and is_received and target in trace.derived(tensors.floats):
                yield self.finding(
                    site,
                    f"a tensor that has crossed {partition.name_of(stage - 1)} is changed, so training will crash",
                    "Make a new tensor, or move the cut.",
                    fix=partial(out_of_place, trace, site, write),
                )


def _asked_at(node: Traced) -> Site | None:
    """Where the code asks for a node to work in place."""
    settings = node.module.arguments if node.op is Op.MODULE else None
    flags = [*settings.positional[-1:], settings.keywords.get("inplace")] if settings else [node.kwargs.get("inplace")]
    if any(isinstance(each, Const) and each.value is True for each in flags):
        return node.site if not settings else node.module.site if node.name in operations.ELEMENTWISE else None
    name = flow.operation(node)
    is_method = node.op in (Op.METHOD, Op.FUNCTION) and (
        name == "setitem" or (name.endswith("_") and name != "requires_grad_")
    )
    return node.site if is_method or (node.op is Op.OPERATOR and isinstance(node.site.node, ast.AugAssign)) else None


def _is_view(node: Traced) -> bool:
    is_slice = node.op is Op.ITEM and not flow.traced_in(node.args[1:])
    return is_slice or flow.operation(node) in operations.VIEWS - {"detach"}
