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
