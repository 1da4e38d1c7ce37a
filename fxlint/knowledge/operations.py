"""What torch's operations return and do."""

from enum import Enum


class Kind(Enum):
    """What a traced value would be when the model runs."""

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
