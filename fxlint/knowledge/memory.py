"""Which operations share memory with their input, and which make or overwrite it."""

VIEWS = frozenset({"view", "narrow", "select", "transpose", "permute", "squeeze", "unsqueeze", "detach"})
MAY_SHARE = VIEWS | {"reshape", "flatten", "t", "to", "type_as", "contiguous"}
SHARING_WITH_FEATURES = MAY_SHARE - {"permute"} | {
    "values",
    "lengths",
    "offsets",
    "weights",
    "get",
    "float",
    "long",
    "int",
}
"""For a value that may be a jagged tensor, whose `permute` copies. A cast may have nothing to do."""
OVERWRITING = frozenset({"copy_", "fill_", "zero_", "clamp_", "clamp_min_", "clamp_max_", "fill_diagonal_"})
DENSE_LAYERS = frozenset({"Linear", "Embedding", "EmbeddingBag"})
COPYING = DENSE_LAYERS | {
    *("Conv1d", "Conv2d", "Conv3d", "LayerNorm", "BatchNorm1d", "BatchNorm2d", "linear", "matmul", "bmm", "cat"),
    *("MatMult", "Add", "Sub", "Mult", "Div", "clone", "sum", "mean", "softmax", "sigmoid", "tanh", "stack"),
    *("square", "pow", "Pow"),
}
KEEPING_NO_INPUT = frozenset({"Add", "Sub", "sum", "mean", "cat", "stack", "clone"})
