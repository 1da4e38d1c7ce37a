import ast
from collections.abc import Iterator
from typing import cast

from fxlint.findings import Finding
from fxlint.program.definitions import Value
from fxlint.queries.stages.reads import feeding_the_output, reads, root_frame
from fxlint.trace.capture import given_for
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Frame, Site, Trace
from fxlint.trace.values import Const, Op, Traced, Unknown

from .stage_rule import StageRule, is_whole


class UnusableInput(StageRule):
    """An input is unused, is no tensor, or holds several, so the first stage crashes.

    ## Why

    The schedule passes each argument as one tensor, and the first stage takes only the tensors whose elements it reads.
    An argument that is left at its default is fine.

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

        def forward(self, x, ids):
            return self.head(self.body(x))


    model, example = Net(), (torch.randn(4, 8), torch.arange(4))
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

        def forward(self, x):
            return self.head(self.body(x))


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    There is no fix, since the callers have to change too.
    """

    code = "FX511"
    name = "unusable-input"

    def applies_to(self, model: Trace) -> bool:
        return is_whole(model)

    def check(self, trace: Trace) -> Iterator[Finding]:
        frame = root_frame(trace)
        if not (frame and frame.function and trace.staging):
            return
        signature = frame.function.node.args
        for parameter in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)[1:]:
            given = given_for(trace.staging.example, signature, parameter.arg)
            if fault := _fault(trace, parameter.arg, given):
                site = Site(cast(ast.expr, parameter), frame, ALWAYS, (), True)
                yield self.finding(site, f"`{parameter.arg}` {fault[0]}, so the first stage will crash", fault[1])


def _fault(trace: Trace, name: str, given: Value | None) -> tuple[str, str] | None:
    if isinstance(given, Const):
        return f"is given `{given.value!r}` and no tensor", "Leave it at a default, or keep it in an attribute."
    nodes = [node for node in trace.all(Traced) if node.op is Op.INPUT and node.name == name]
    users = [read.reader for node in nodes for read in trace.derived(reads).get(node, ())]
    keys = {getattr(each.args[1], "value", each) for each in users if each.op is Op.ITEM}
    if len(nodes) > 1 or (nodes and nodes[0].hint and nodes[0].hint.is_container and len(keys) > 1):
        return "holds several tensors", "Make each tensor a parameter of its own."
    is_passed = given is not None or (trace.target is not None and not _has_default(trace, name))
    is_returned = any(node in trace.derived(feeding_the_output) for node in nodes)
    if nodes and is_passed and not (users or is_returned or _may_be_read_unseen(trace)):
        return "has no element that is read", "Leave it out of the example and of the step."
    return None


def _has_default(trace: Trace, name: str) -> bool:
    frame = root_frame(trace)
    assert frame and frame.function
    signature = frame.function.node.args
    return any(each.arg == name for each in (*signature.args[::-1][: len(signature.defaults)], *signature.kwonlyargs))


def _may_be_read_unseen(trace: Trace) -> bool:
    """Arguments that are unpacked from something unknown lose their nodes."""
    return any(isinstance(value, Unknown) for frame in trace.all(Frame) for value in frame.locals.values())
