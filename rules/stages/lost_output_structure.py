from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.program.definitions import Value
from fxlint.queries.stages.reads import returned
from fxlint.queries.stages.tensors import is_scalar
from fxlint.trace.record import Trace
from fxlint.trace.values import Collection, Instance, Traced, is_none, leaves, options

from .stage_rule import StageRule, is_whole


class LostOutputStructure(StageRule):
    """The output is not a tensor with rows or a flat tuple of them, so the schedule flattens it or crashes.

    ## Why

    The last stage gives a flat tuple. A dict, a nested or named tuple and a registered dataclass lose their structure
    without an error, and the loss function gets the tuple. Any other class stops the capture. `None` and a tensor
    without dimensions crash when the micro-batches are joined, unless the schedule has `return_outputs=False`.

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

        def forward(self, x):
            y = self.head(self.body(x))
            return {"logits": y, "scores": y.sigmoid()}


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

        def forward(self, x):
            y = self.head(self.body(x))
            return y, y.sigmoid()


    model, example = Net(), (torch.randn(4, 8),)
    pipe = pipeline(model, example, split_spec={"head": SplitPoint.BEGINNING})
    ```

    ## Fix safety

    There is no fix, since the callers have to change too.
    """

    code = "FX512"
    name = "lost-output-structure"

    def applies_to(self, model: Trace) -> bool:
        return is_whole(model)

    def check(self, trace: Trace) -> Iterator[Finding]:
        is_joined = bool(trace.staging and trace.staging.returns_outputs)
        for site, result in returned(trace):
            if kind := _structure(result):
                message = f"the stages will not return {kind}, but a flat tuple of tensors at best"
                yield self.finding(site, message, "Return a tensor, or a flat tuple of tensors.")
            elif is_joined and (kind := next(filter(None, map(_unjoinable, leaves(result))), None)):
                message = f"the schedule will crash when it joins {kind} from each micro-batch"
                yield self.finding(
                    site, message, "Return only tensors with a row for each sample, and reduce in `loss_fn`."
                )


def _structure(result: Value) -> str | None:
    if isinstance(result, Instance):
        return f"the `{result.type_name}`"
    if isinstance(result, Collection) and result.type == "dict":
        return "a dict"
    parts = (each for entry in getattr(result, "entries", ()) for each in options(entry.value))
    return "a nested collection" if any(isinstance(each, (Collection, Instance)) for each in parts) else None


def _unjoinable(result: Value) -> str | None:
    is_flat = isinstance(result, Traced) and is_scalar(result)
    return "`None`" if is_none(result) else "a tensor without dimensions" if is_flat else None
