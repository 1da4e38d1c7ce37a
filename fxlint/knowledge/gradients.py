"""Which contexts change how code runs."""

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
