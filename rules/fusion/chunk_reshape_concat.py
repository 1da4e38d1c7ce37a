from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.rewrite.fusion.plans import fusions
from fxlint.rewrite.fusion.rewriting import fuse
from fxlint.rule import Rule
from fxlint.trace.record import Trace


class ChunkReshapeConcat(Rule):
    """A tensor is cut into pieces that are each reshaped and then joined again.

    ## Why

    Every piece costs an operation in the forward pass and another in the backward pass, and the join copies
    all the data, where a view of the whole tensor often gives the same result. A loop over the pieces also
    stops the tracer.

    The rule follows `chunk` and `split`, through comprehensions, `map`, loops that append and unpacked names,
    to `cat` and `stack`. Each piece may go through `unsqueeze`, `[:, None]`, `reshape`, `view` or `flatten`.

    ## Before

    ```python
    import torch
    from torch import nn


    class Fields(nn.Module):
        def __init__(self):
            super().__init__()
            self.project = nn.Linear(8, 24)

        def forward(self, x):
            fields = self.project(x).chunk(4, dim=-1)
            return torch.cat([field.unsqueeze(-2) for field in fields], dim=-2)
    ```

    ## After

    ```python
    import torch
    from torch import nn


    class Fields(nn.Module):
        def __init__(self):
            super().__init__()
            self.project = nn.Linear(8, 24)

        def forward(self, x):
            return self.project(x).unflatten(-1, (4, -1))
    ```

    ## Fix safety

    The fix uses only what the code proves:

    - `chunk(4)` can give fewer than four pieces. Unless a layer's width or an unpacking proves the number, the
      fix works out the size of a piece as `chunk` does, or hands the pieces to `torch.stack` without a loop.
    - `cat` copies. The result stays a view only if the source is new and has no other use, or if the result is
      only read and no later change to the source could reach the backward pass. Otherwise it is cloned.
    - Pieces that may differ in size, and that do not keep the order of their elements, get no fix.

    A fix that works out the size of a piece raises if the dimension that is cut is empty. That counts as unsafe
    for dimension 0 and for negative ones other than -1, which may be the batch. A fix is also unsafe if it
    assumes that a `split` size divides the dimension, or if it drops a comment.
    """

    code = "FX401"
    name = "chunk-reshape-concat"
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for fusion in trace.derived(fusions):
            pattern = fusion.pattern
            cost = "the loop will stop tracing, and each piece" if pattern.iterated else "each piece"
            yield self.finding(
                fusion.join,
                f"the pieces of a `{pattern.cut.name}` are reshaped and joined again: {cost} costs its own operations",
                "Reshape the whole tensor at once, with `unflatten`, `movedim` or `reshape`.",
                [(fusion.join.at(pattern.split), "the tensor is cut here")],
                partial(fuse, trace, fusion),
            )
