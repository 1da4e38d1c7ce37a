"""Which operations pass a gradient on, and which contexts change how code runs."""

from fxlint.knowledge import operations

WITHOUT_GRADIENT = operations.METADATA | {
    *("detach", "data", "item", "tolist", "numpy", "long", "int", "bool", "argmax", "argmin", "argsort", "nonzero"),
    *("Eq", "NotEq", "Lt", "LtE", "Gt", "GtE", "eq", "ne", "lt", "le", "gt", "ge", "any", "all", "isnan", "isinf"),
    *("one_hot", "multinomial", "bernoulli", "bincount", "bucketize", "searchsorted", "sign", "round", "floor", "ceil"),
    *("isfinite", "indices", "Invert", "BitAnd", "BitOr"),
}
ONLY_FIRST_HAS_GRADIENT = frozenset(
    {"getitem", "gather", "index_select", "masked_fill", "to", "type_as", "view_as", "expand_as", "reshape_as"}
)
CHECKPOINTS = ("torch.utils.checkpoint.checkpoint", "torch.utils.checkpoint.checkpoint_sequential")
SWITCHING_OFF = ("no_grad", "inference_mode")


CONTEXTS = (*SWITCHING_OFF, "enable_grad", "autocast", "record_function")
HARMLESS_CONTEXTS = frozenset({*SWITCHING_OFF, "record_function", "nullcontext"})
_MODES = frozenset({*SWITCHING_OFF, "set_grad_enabled", *(name.rpartition(".")[2] for name in CHECKPOINTS)})


def changes_mode(name: str) -> bool:
    """Whether a function or decorator changes how the code that it surrounds or is given runs."""
    return name.rpartition(".")[2] in _MODES


PASSING_ERRORS_ON = frozenset({*CONTEXTS, *_MODES, "nullcontext", "sdpa_kernel", "sdp_kernel", "device", "stream"})
"""The contexts that are known not to swallow an exception, as `suppress` does."""
