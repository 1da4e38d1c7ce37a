"""What torch's operations return and do."""

from enum import Enum


class Kind(Enum):
    """What a traced value would be when the model runs."""

    __hash__ = object.__hash__  # Enum's own is written in Python

    UNKNOWN = "unknown"
    TENSOR = "tensor"
    TENSORS = "tensors"
    SHAPE = "shape"
    NUMBER = "number"
    JAGGED = "jagged"
    OTHER = "other"


TENSOR_ATTRIBUTES = {
    "shape": Kind.SHAPE,
    "ndim": Kind.NUMBER,
    **dict.fromkeys(("T", "mT", "data", "real", "imag", "grad"), Kind.TENSOR),
    **dict.fromkeys(("dtype", "device", "is_cuda", "is_sparse", "is_nested", "requires_grad"), Kind.OTHER),
}
METADATA = frozenset(
    {"shape", "size", "dim", "ndim", "numel", "dtype", "device", "is_cuda", "is_floating_point", "requires_grad"}
)
SECOND_RESULT_IS_INDICES = frozenset({"max", "min", "topk", "sort", "kthvalue", "median"})
NOT_TENSORS = (
    *("is_", "get_", "set_", "has_", "finfo", "iinfo", "device", "dtype", "Size", "Generator", "numel"),
    *("_single", "_pair", "_triple", "_quadruple", "_ntuple"),
)
FUNCTIONS_TAKING_SIZES = frozenset(f"torch.{name}" for name in ("zeros", "ones", "empty", "rand", "randn"))
SPLITTING = frozenset(
    {"chunk", "split", "unbind", "tensor_split", "split_with_sizes", "hsplit", "vsplit", "meshgrid", "topk", "sort"}
    | {"broadcast_tensors", "var_mean", "std_mean", "svd", "qr", "eigh", "aminmax", "cummax", "kthvalue"}
)
COUNTING = frozenset({"dim", "ndimension", "numel", "nelement", "item", "element_size", "stride", "is_floating_point"})
SHARED_WITH_CONTAINERS = frozenset(
    {"items", "keys", "values", "get", "pop", "append", "extend", "insert", "copy", "update", "index", "count"}
    | {"remove", "reverse", "setdefault", "clear", "lower", "upper", "startswith", "endswith", "format"}
)
AMBIGUOUS_RESULT = frozenset({"max", "min", "median", "mode", "unique", "nonzero", "where", "tolist", "numpy"})
TAKING_NONE = ("scaled_dot_product_attention", "multi_head_attention_forward")
CONVERSIONS = frozenset({"to", "type_as", "type", "cuda", "cpu", "float", "half", "contiguous"})
JOINING = frozenset(
    f"torch.{name}" for name in ("cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack", "column_stack")
)
TAKING_SIZES = frozenset({"view", "reshape", "expand", "repeat", "permute", "interpolate", "pad", "zeros", "ones"})
INTEGER_QUERIES = frozenset({"size", "dim", "ndim", "ndimension", "numel", "nelement", "getitem"})
METHODS_TAKING_SIZES = frozenset({"view", "reshape", "expand", "repeat", "tile", "new_zeros", "new_ones", "new_empty"})
DRAWING_METHODS = frozenset(
    {"bernoulli", "bernoulli_", "multinomial", "uniform_", "normal_", "log_normal_", "random_", "exponential_"}
    | {"geometric_", "cauchy_", "sample", "rsample"}
)
TENSOR_HAS = METADATA | {
    *("data", "grad", "grad_fn", "names", "layout", "T", "is_sparse", "is_nested", "is_quantized", "values"),
    *("indices", "to", "cpu", "cuda", "float", "half", "long", "detach", "clone", "contiguous", "numpy", "item"),
    *("tolist", "view", "reshape", "flatten", "permute", "transpose", "squeeze", "unsqueeze", "sum", "mean"),
    *("to_dense", "dequantize", "backward", "pin_memory", "record_stream", "type", "split", "chunk"),
}
RUN_IN_LOW_PRECISION = frozenset({"MatMult", "matmul", "bmm", "mm", "linear", "einsum", "conv1d", "conv2d", "conv3d"})
CHANGING_METHODS = frozenset({"append", "extend", "insert", "update", "pop", "clear", "setdefault", "remove"})
"""Of Python's containers."""
ALL_CHANGING_METHODS = CHANGING_METHODS | {"add", "discard", "popitem", "sort", "reverse", "appendleft", "move_to_end"}
"""A tensor has some of these too, and they leave it as it is."""
