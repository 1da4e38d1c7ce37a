"""What torch.distributed.pipelining offers, and what torch.export makes of operations on its fake tensors."""

PACKAGE = "torch.distributed.pipelining"
PIPELINE, PIPE_SPLIT, ANNOTATE = (f"{PACKAGE}.{name}" for name in ("pipeline", "pipe_split", "annotate_split_points"))
PIPE = f"{PACKAGE}.Pipe"
GIVING_A_STAGE = frozenset({"get_stage_module", "build_stage"})
TAKING_A_STAGE = frozenset(f"{PACKAGE}.{name}" for name in ("build_stage", "PipelineStage"))

TRUE_WHILE_EXPORTING = frozenset({"is_exporting", "is_compiling", "is_fx_tracing"})
HAS_IS_EXPORTING_SINCE = (2, 7)
RUNS_PYTHON_SINCE = (2, 10)
"""Before, `pipeline` captured with TorchDynamo, which rewrites assertions, conversions and NumPy."""

TIES, TYING_SWITCH = "_tied_weights_keys", "tie_word_embeddings"
"""A model in the style of transformers lists its ties by name, and makes them if its config says so."""

CONCRETE_ATTRIBUTES = frozenset({"shape", "ndim", "dtype", "device", "layout", "requires_grad", "itemsize"})
CONCRETE_METHODS = frozenset({"size", "dim", "ndimension", "numel", "nelement", "stride", "element_size", "get_device"})
ASKING_ABOUT_DATA = frozenset({"is_nonzero"})
"""Every other name that starts with `is_` asks about the type or the layout."""

FLOAT_FACTORIES = frozenset({"rand", "randn", "linspace", "eye"})
INTEGER_FACTORIES = frozenset({"randint", "randperm"})
FILLING_FACTORIES = frozenset({"zeros", "ones", "empty", "rand", "randn"})
FACTORIES = FLOAT_FACTORIES | INTEGER_FACTORIES | FILLING_FACTORIES | {"full", "arange"}

GIVING_A_MASK = frozenset(
    {"Eq", "NotEq", "Lt", "LtE", "Gt", "GtE", "eq", "ne", "lt", "le", "gt", "ge", "bool", "any", "all"}
    | {"isnan", "isinf", "isfinite", "isin", "logical_and", "logical_or", "logical_not"}
)
KEEPING_A_MASK = frozenset({"Invert", "BitAnd", "BitOr", "view", "reshape", "flatten", "squeeze", "unsqueeze", "clone"})
GIVING_INTEGERS = frozenset({"long", "int", "argmax", "argmin", "argsort", "nonzero", "count_nonzero", "bucketize"})
SELECTING = frozenset({"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount"})
"""The size of the result depends on the data."""

_FLOAT_FUNCTIONS = frozenset(
    {"tanh", "sigmoid", "exp", "log", "log1p", "sqrt", "rsqrt", "sin", "cos", "gelu", "silu", "elu", "softplus", "Div"}
    | {"float", "half", "bfloat16", "double", "leaky_relu", "dropout"}
)
GIVING_FLOATS = _FLOAT_FUNCTIONS | {"softmax", "log_softmax", "mean", "linear", "layer_norm", "normalize", "embedding"}
_ACTIVATIONS = {"ReLU", "ReLU6", "LeakyReLU", "GELU", "SiLU", "ELU", "Tanh", "Sigmoid", "Mish", "Hardswish", "Dropout"}
ELEMENTWISE = frozenset(
    {"Add", "Sub", "Mult", "Pow", "USub", "add", "sub", "mul", "div", "pow", "neg", "abs", "square", "relu", "clamp"}
    | {"clone", "detach", "to", "type_as", "long"}
    | _FLOAT_FUNCTIONS
    | _ACTIVATIONS
)
"""The result has the size of the operands, and the order in memory of the first."""
ON_LAST_DIMENSIONS = frozenset({"Linear", "Embedding", "LayerNorm", "RMSNorm", "linear", "layer_norm", "embedding"})
"""Layers that leave the first dimension as it is, and whose result is contiguous."""
ON_EACH_ROW = ("Conv", "MaxPool", "AvgPool", "AdaptiveAvgPool", "AdaptiveMaxPool", "GroupNorm", "BatchNorm", "Flatten")
"""The starts of the names of the layers whose result has a row for each row that they get."""
KEEPING_ROWS = frozenset({"normalize", "contiguous"})

REDUCING = frozenset({"sum", "mean", "prod", "std", "var", "amax", "amin", "max", "min", "median", "logsumexp"})
RUNNING_ALONG = frozenset({"softmax", "log_softmax", "cumsum", "cumprod", "sort", "argsort", "flip"})
"""Like those that reduce, they take the dimension after the tensor."""
REORDERING = frozenset({"transpose", "swapaxes", "permute", "movedim", "t", "T", "mT"})
RESHAPING = frozenset({"view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "view_as"})
GIVING_CONTIGUOUS = ON_LAST_DIMENSIONS | FACTORIES | {"contiguous", "MatMult", "matmul", "bmm", "softmax", "Conv1d"}
WITH_BATCH_FIRST = frozenset({"LSTM", "GRU", "RNN", "MultiheadAttention"})
"""With `batch_first`, their output is a transposed view."""

BACKWARD_HOOKS = frozenset({"register_full_backward_hook", "register_full_backward_pre_hook", "register_backward_hook"})
HIGHER_ORDER = frozenset({"torch.cond"})
CLOCKS = frozenset(f"time.{name}" for name in ("time", "time_ns", "monotonic", "perf_counter"))


def is_concrete(name: str) -> bool:
    """Whether a fake tensor has a real answer for an attribute or method."""
    is_question = name.startswith("is_") and name not in ASKING_ABOUT_DATA
    return is_question or name in CONCRETE_ATTRIBUTES or name in CONCRETE_METHODS


def canonical(package: str, last: str) -> str | None:
    is_own = f"{package}.".startswith(f"{PACKAGE}.") and "SplitPoint" not in package
    return f"{PACKAGE}.{last}" if is_own else None
