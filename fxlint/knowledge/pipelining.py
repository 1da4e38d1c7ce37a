"""What torch.distributed.pipelining offers."""

PACKAGE = "torch.distributed.pipelining"
PIPELINE, PIPE_SPLIT, ANNOTATE = (f"{PACKAGE}.{name}" for name in ("pipeline", "pipe_split", "annotate_split_points"))
PIPE = f"{PACKAGE}.Pipe"
GIVING_A_STAGE = frozenset({"get_stage_module", "build_stage"})
TAKING_A_STAGE = frozenset(f"{PACKAGE}.{name}" for name in ("build_stage", "PipelineStage"))

RUNS_PYTHON_SINCE = (2, 10)
"""Before, `pipeline` captured with TorchDynamo, which rewrites assertions, conversions and NumPy."""

TIES, TYING_SWITCH = "_tied_weights_keys", "tie_word_embeddings"
"""A model in the style of transformers lists its ties by name, and makes them if its config says so."""


HIGHER_ORDER = frozenset({"torch.cond"})


def canonical(package: str, last: str) -> str | None:
    is_own = f"{package}.".startswith(f"{PACKAGE}.") and "SplitPoint" not in package
    return f"{PACKAGE}.{last}" if is_own else None
