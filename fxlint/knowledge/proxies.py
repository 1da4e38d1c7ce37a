"""What torch, NumPy and einops do when they are handed a Proxy, or asked whether a trace is running."""

from fxlint.knowledge import libraries

FALSE_WHILE_TRACING = frozenset(
    {"is_scripting", "is_tracing", "is_compiling", "is_dynamo_compiling", "is_in_onnx_export", "is_exporting"}
    | {"_get_tracing_state"}
)
TRUE_WHILE_TRACING = frozenset({"is_fx_tracing", "is_fx_symbolic_tracing"})
COPYING_DATA = frozenset({"torch.tensor", "torch.as_tensor", "torch.asarray"})
LEGACY_CONSTRUCTORS = frozenset(
    {"torch.from_numpy", "torch.autograd.Variable"}
    | {f"torch.{kind}Tensor" for kind in ("", "Float", "Double", "Half", "Long", "Int", "Short", "Byte", "Bool")}
)
CHECKS = frozenset(f"torch._check{kind}" for kind in ("", "_is_size", "_index", "_value", "_type"))
NEEDING_REAL_VALUES = frozenset(
    {"torch.Size", "torch.Generator", "torch.broadcast_shapes", "torch.is_autocast_enabled"}
    | {"torch.nn.utils.rnn.pack_padded_sequence", "random.randint", "random.randrange", "random.sample"}
)
AUTOCAST = frozenset({"torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast"})
EINOPS = frozenset({"rearrange", "repeat", "reduce", "einsum", "pack", "unpack", "parse_shape", "asnumpy"})
NUMPY_CALLING_METHODS = frozenset(
    {"all", "amax", "amin", "any", "argmax", "argmin", "argsort", "around", "clip", "cumprod", "cumsum", "max", "mean"}
    | {"min", "ndim", "nonzero", "prod", "repeat", "reshape", "round", "shape", "size", "squeeze", "std", "sum"}
    | {"swapaxes", "take", "transpose", "var", "isscalar", "moveaxis", "real", "imag"}
)
"""These call the method of the same name on anything that is not an array, and a Proxy records that."""
HIDING_DECORATORS = frozenset({"custom_op", "triton_op", "wrap_torch_function"})
"""These hand a call with a Proxy to the tracer, which never sees the body."""
TRANSFORMS = frozenset(
    {"torch.compile", "torch.jit.script", "torch.jit.trace", "torch.vmap"}
    | {f"torch.func.{name}" for name in ("vmap", "grad", "grad_and_value", "jacrev", "jacfwd", "hessian")}
)
"""What these make of a function refuses a Proxy. Of modules, only a compiled one does."""
NEVER_RECORDED = libraries.DTYPE_INFO | {"torch.tensor", "torch.as_tensor", "torch.from_numpy", "torch.Size"}
TENSOR_KEYWORDS = frozenset({"input", "tensors", "weight", "bias", "out"})
