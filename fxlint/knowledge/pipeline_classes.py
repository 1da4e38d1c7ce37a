"""The constructors of the TorchRec pipelines that trace their model. Positions count from 0, without `self`."""

from typing import NamedTuple

Version = tuple[int, int]
_NEVER = (999, 0)


class Signature(NamedTuple):
    apply_jit: int
    switch: int
    """The position of `pipeline_postproc`."""
    custom_forward: int | None
    on_since: Version = _NEVER
    """The first version in which the switch is on by default."""
    switch_since: Version = (1, 0)

    def switch_name(self, version: Version) -> str | None:
        if version < self.switch_since:
            return None
        return "pipeline_postproc" if version >= (1, 1) else "pipeline_preproc"


_SPARSE_DIST = Signature(4, 6, 7)
_FUSED = Signature(4, 5, 6, on_since=(1, 1))
SIGNATURES = {
    f"torchrec.{name}": signature
    for name, signature in {
        "EvalPipelineCPUSparse": Signature(4, 5, None),
        "EvalPipelineFusedSparseDist": _FUSED,
        "EvalPipelineSparseDist": Signature(3, 4, None, switch_since=(1, 7)),
        "PrefetchTrainPipelineSparseDist": _FUSED,
        "SparseDataDistUtil": Signature(2, 4, None, switch_since=(1, 3)),
        "TrainEvalHybridPipelineBase": _SPARSE_DIST,
        "TrainPipelineFusedSparseDist": _FUSED,
        "TrainPipelinePEC": Signature(4, 0, 5, switch_since=_NEVER),
        "TrainPipelinePrefetchEMS": Signature(5, 7, 8),
        "TrainPipelineSemiSync": Signature(4, 7, 8, on_since=(1, 1)),
        "TrainPipelineSparseDist": _SPARSE_DIST,
        "TrainPipelineSparseDistBwdOpt": Signature(6, 8, 9),
        "TrainPipelineSparseDistCompAutograd": _SPARSE_DIST,
        "TrainPipelineSparseDistEmbStash": Signature(5, 7, 8),
        "TrainPipelineSparseDistLite": Signature(3, 5, 6),
        "TrainPipelineSparseDistOptStash": Signature(6, 8, 9),
        "TrainPipelineSparseDistT": _SPARSE_DIST,
    }.items()
}
