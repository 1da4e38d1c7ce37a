from collections.abc import Iterator
from functools import partial

from fxlint.findings import Finding
from fxlint.knowledge import arrays
from fxlint.rewrite.tracing import repair
from fxlint.rule import Rule
from fxlint.trace.arguments import numpy_kind
from fxlint.trace.record import Obstacle, Rejection, Trace
from fxlint.trace.values import Op, Traced, leaves

_RECORDED = (Op.OPERATOR, Op.METHOD, Op.FUNCTION, Op.WRAPPED)


class NumpyFloat(Rule):
    """A NumPy float is an argument of a traced operation, and the traced model cannot run.

    ## Why

    `np.sqrt(64)` is a `float`, so the graph holds it. NumPy 2 then prints it as `np.float64(8.0)` in the generated
    code, where `np` is not defined. Tracing succeeds, and the first call raises a `NameError`.

    ## Before

    ```python
    import numpy as np
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return x / np.sqrt(64)
    ```

    ## After

    ```python
    import numpy as np
    import torch
    from torch import nn


    class Model(nn.Module):
        def forward(self, x: torch.Tensor):
            return x / float(np.sqrt(64))
    ```

    ## Fix safety

    `float(...)` gives the same number. The fix is unsafe where NumPy may have been given a list, and so have made
    an array, and where the attribute may be assigned something else later.
    """

    code = "FX311"
    name = "numpy-float"
    tracers = ("fx",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        refused = {each.site.node for each in trace.all(Rejection)}
        for node in trace.all(Traced):
            if node.op in _RECORDED and _takes_a_numpy_float(node) and node.site.node not in refused:
                yield self.finding(
                    node.site,
                    "a NumPy float goes into the graph, and the traced model will raise a NameError",
                    "Use `float(...)`, or the functions of `math`.",
                    fix=partial(repair, trace, node.site, Obstacle.ARGUMENT),
                )


def _takes_a_numpy_float(node: Traced) -> bool:
    kinds = (numpy_kind(leaf) for value in node.inputs if type(value) is not Traced for leaf in leaves(value))
    return any(kind in arrays.FLOATS for kind in kinds) and node.site.in_graph and node.name != "forward"
