"""What torch, NumPy and einops do when they are handed a Proxy, or asked whether a trace is running."""

from fxlint.knowledge import libraries, operations

FALSE_WHILE_TRACING = frozenset(
    {"is_scripting", "is_tracing", "is_compiling", "is_dynamo_compiling", "is_in_onnx_export", "is_exporting"}
    | {"_get_tracing_state"}
)
TRUE_WHILE_TRACING = frozenset({"is_fx_tracing", "is_fx_symbolic_tracing"})
TAKING_SEQUENCES = frozenset(
    {"cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack", "column_stack", "meshgrid", "einsum"}
    | {"zeros", "ones", "empty", "full", "rand", "randn", "randint", "arange", "linspace", "eye", "tensor", "as_tensor"}
    | {"Size", "pad_sequence", "_assert", "block_diag", "cartesian_prod", "randperm", "Tensor", "from_numpy"}
)
METHODS_REFUSING_SIZES = frozenset({"expand", "new_zeros", "new_ones", "new_empty", "resize_"})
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
TENSOR_METHODS_IN_PYTHON = frozenset(
    {"backward", "istft", "norm", "register_hook", "resize", "resize_as", "split", "stft", "unflatten", "unique"}
    | {"unique_consecutive", "dim_order", "is_shared", "lu", "share_memory_", "to_sparse_coo"}
)
"""Only these take a Proxy for `self` when they are called through the class."""
NEVER_RECORDED = libraries.DTYPE_INFO | {"torch.tensor", "torch.as_tensor", "torch.from_numpy", "torch.Size"}

PARSES_PROXIES_SINCE = (2, 9)
"""An older torch finds a Proxy only in the place of a tensor. The tables below say where it raises."""
_FACTORIES = """
    arange bartlett_window blackman_window empty empty_strided eye fft.fftfreq fft.rfftfreq full hamming_window
    hann_window ones rand randint randn randperm scalar_tensor tril_indices triu_indices zeros
"""
_OF_ONE_TENSOR = """
    amax amin argmax argmin broadcast_to chunk cumprod cumsum flatten flip full_like mean moveaxis movedim
    permute reshape roll select squeeze sum tile topk transpose tril triu unflatten unsqueeze
    nn.functional.avg_pool1d nn.functional.avg_pool2d nn.functional.avg_pool3d nn.functional.one_hot
    nn.functional.pixel_shuffle nn.functional.pixel_unshuffle
"""
FIRST_PLAIN_ARGUMENT = {
    **{f"torch.{name}": 0 for name in _FACTORIES.split()},
    **{f"torch.{name}": 1 for name in _OF_ONE_TENSOR.split()},
    **dict.fromkeys(operations.JOINING, 1),
    **dict.fromkeys(("torch.linspace", "torch.logspace", "torch.normal"), 2),
    **{f"torch.nn.functional.conv{kind}{rank}d": 3 for kind in ("", "_transpose") for rank in (1, 2, 3)},
}
"""From this position on, a function takes sizes and options, and no tensor."""
TENSOR_KEYWORDS = frozenset({"input", "tensors", "weight", "bias", "out"})
METHODS_TAKING_NO_TENSOR = METHODS_REFUSING_SIZES | {
    *("new_full", "view", "reshape", "repeat", "tile", "unsqueeze", "split", "chunk", "broadcast_to", "roll")
}
