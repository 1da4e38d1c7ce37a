"""What torch's operations return and do, as sets of names that are read from `operations.txt`.

An operation is a function, a method or attribute of a tensor, an operator (named as in `ast`) or a layer. It has one
row there, with a word for each thing that is known of it. A word that is missing means unknown, and not false:

    permute    view reorders method member takes-shape plain-from-1

Each set below holds the operations that have a word. They go by the last part of their name, so that `torch.add(x, y)`
and `x.add(y)` are one, unless the set says that it holds full names.
"""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any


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


def _names_by_word() -> dict[str, list[str]]:
    names = defaultdict(list)
    _, *rows = Path(__file__).with_suffix(".txt").read_text(encoding="ascii").splitlines()
    for name, *words in map(str.split, rows):
        for word in words:
            names[word].append(f"torch.{name}")
    return dict(names)


_FULL_NAMES = _names_by_word()


def _with(word: str) -> frozenset[str]:
    return frozenset(name.rpartition(".")[2] for name in _FULL_NAMES[word])


# The result

SPLITTING = _with("gives-tensors")
COUNTING = _with("gives-number")
AMBIGUOUS_RESULT = _with("result-varies")
"""Whether it is one tensor depends on the arguments."""
SECOND_RESULT_IS_INDICES = _with("gives-indices-too")
INTEGER_QUERIES = _with("counts")
"""Where the result is a number, TorchScript takes it for an `int`."""
GIVING_FLOATS = _with("gives-floats")
GIVING_INTEGERS = _with("gives-integers")
GIVING_A_MASK = _with("gives-mask")
KEEPING_A_MASK = _with("keeps-mask")
CONVERSIONS = _with("converts")
"""They change the type, the device or the layout, and no value."""
METADATA = _with("metadata")
"""They read no element."""
CONCRETE = _with("concrete")
"""A fake tensor has a real answer for them."""
DRAWING_METHODS = _with("draws")
"""They draw random numbers."""

COMPARISONS = frozenset({"Eq", "NotEq", "Lt", "LtE", "Gt", "GtE"})
FOLDS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
"""What the operators do to numbers."""

# Memory

VIEWS = _with("view")
MAY_SHARE = VIEWS | _with("may-share")
SHARING_WITH_FEATURES = MAY_SHARE - {"permute"} | _with("gives-part") | _with("casts")
"""For a value that may be a jagged tensor, whose `permute` copies. A cast may have nothing to do."""
OVERWRITING = _with("overwrites")
"""They work in place, and doing so twice is like doing so once."""
DENSE_LAYERS = _with("dense")
COPYING = DENSE_LAYERS | _with("copies")
"""The result has memory of its own."""

# Rows, and the other dimensions

ELEMENTWISE = _with("elementwise")
"""The result has the size of the operands, and the order in memory of the first."""
ON_LAST_DIMENSIONS = _with("on-last-dims")
"""They leave the first dimension as it is, and their result is contiguous."""
KEEPING_ROWS = _with("keeps-rows")
REDUCING = _with("reduces")
RUNNING_ALONG = _with("runs-along")
"""Like those that reduce, they take the dimension after the tensor."""
REORDERING = _with("reorders")
RESHAPING = _with("reshapes")
JOINING = frozenset(_FULL_NAMES["joins"])
"""Full names."""
FILLING_FACTORIES = _with("fills")
"""Their positional arguments are the sizes of the result."""
FUNCTIONS_TAKING_SIZES = frozenset(_FULL_NAMES["fills"])
"""The same, by their full names."""
FACTORIES = FILLING_FACTORIES | _with("factory")
GIVING_CONTIGUOUS = ON_LAST_DIMENSIONS | FACTORIES | _with("contiguous")
WITH_BATCH_FIRST = _with("batch-first")
"""With `batch_first`, their output is a transposed view."""

# Gradients

WITHOUT_GRADIENT = METADATA | _with("no-gradient")
ONLY_FIRST_HAS_GRADIENT = _with("gradient-to-first")
KEEPING_NO_INPUT = _with("saves-no-input")
"""Their backward pass needs no input, so one may be changed afterwards."""
RUN_IN_LOW_PRECISION = _with("autocast")

# Arguments

TENSOR_METHODS = _with("method")
"""The common ones, which are enough to recognize a tensor by its use."""
TENSOR_HAS = METADATA | _with("member")
"""What code may ask `hasattr` for, and every tensor has."""
TAKING_NONE = _with("takes-none")
TAKING_SEQUENCES = _with("takes-sequence")
"""Their first argument need not be a tensor."""
TAKING_SIZES = _with("takes-shape")
METHODS_TAKING_SIZES = _with("star-sizes")
"""They take sizes one by one, or as one sequence."""
METHODS_REFUSING_SIZES = _with("refuses-sizes")
"""On a real tensor, they refuse a Proxy as the first of several sizes."""
TENSOR_METHODS_IN_PYTHON = _with("in-python")
"""Only these take a Proxy for `self` when they are called through the class."""

# Versions

MARKS_SIDE_EFFECTS_SINCE = (2, 1)
PARSES_PROXIES_SINCE = (2, 9)
"""An older torch finds a Proxy only in the place of a tensor. The next two say where it raises."""
FIRST_PLAIN_ARGUMENT = {name: position for position in range(4) for name in _FULL_NAMES[f"plain-from-{position}"]}
"""By full name. From this position on, a function takes sizes and options, and no tensor."""
METHODS_TAKING_NO_TENSOR = _with("takes-no-tensor")

# Families that go by the start of their names

NOT_TENSORS = (
    *("is_", "get_", "set_", "has_", "finfo", "iinfo", "device", "dtype", "Size", "Generator", "numel"),
    *("_single", "_pair", "_triple", "_quadruple", "_ntuple"),
)
ON_EACH_ROW = ("Conv", "MaxPool", "AvgPool", "AdaptiveAvgPool", "AdaptiveMaxPool", "GroupNorm", "BatchNorm", "Flatten")
"""The layers whose result has a row for each row that they get."""

# Attributes of tensors, and methods of other things

TENSOR_ATTRIBUTES = {
    "shape": Kind.SHAPE,
    "ndim": Kind.NUMBER,
    **dict.fromkeys(("T", "mT", "data", "real", "imag", "grad"), Kind.TENSOR),
    **dict.fromkeys(("dtype", "device", "is_cuda", "is_sparse", "is_nested", "requires_grad"), Kind.OTHER),
}
JAGGED_RESULTS = {
    **dict.fromkeys(("to", "permute", "sync", "unsync", "pin_memory"), Kind.JAGGED),
    **dict.fromkeys(("values", "lengths", "offsets", "weights"), Kind.TENSOR),
}
"""What the methods of TorchRec's jagged tensors return."""
SHARED_WITH_JAGGED = frozenset({"to", "split", "permute"})
"""A call of one of these does not tell a tensor from a jagged one."""
SHARED_WITH_CONTAINERS = frozenset(
    {"items", "keys", "values", "get", "pop", "append", "extend", "insert", "copy", "update", "index", "count"}
    | {"remove", "reverse", "setdefault", "clear", "lower", "upper", "startswith", "endswith", "format"}
)
CHANGING_METHODS = frozenset({"append", "extend", "insert", "update", "pop", "clear", "setdefault", "remove"})
"""Of Python's containers."""
ALL_CHANGING_METHODS = CHANGING_METHODS | {"add", "discard", "popitem", "sort", "reverse", "appendleft", "move_to_end"}
"""A tensor has some of these too, and they leave it as it is."""
