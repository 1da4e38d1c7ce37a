"""What torch.distributed.pipelining offers, and what torch.export makes of operations on its fake tensors."""

from fxlint.knowledge import operations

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

ASKING_ABOUT_DATA = frozenset({"is_nonzero"})
"""Every other name that starts with `is_` asks about the type or the layout."""

BACKWARD_HOOKS = frozenset({"register_full_backward_hook", "register_full_backward_pre_hook", "register_backward_hook"})
HIGHER_ORDER = frozenset({"torch.cond"})
CLOCKS = frozenset(f"time.{name}" for name in ("time", "time_ns", "monotonic", "perf_counter"))


def is_concrete(name: str) -> bool:
    """Whether a fake tensor has a real answer for an attribute or method."""
    is_question = name.startswith("is_") and name not in ASKING_ABOUT_DATA
    return is_question or name in operations.CONCRETE


def canonical(package: str, last: str) -> str | None:
    is_own = f"{package}.".startswith(f"{PACKAGE}.") and "SplitPoint" not in package
    return f"{PACKAGE}.{last}" if is_own else None
