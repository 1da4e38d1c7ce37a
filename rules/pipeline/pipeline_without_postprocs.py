from collections.abc import Iterator

from fxlint.findings import Finding
from fxlint.queries.pipeline.causes import Flaw
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.rule import Rule
from fxlint.trace.record import Trace

from . import wording


class PipelineWithoutPostprocs(Rule):
    """A pipeline is built without `pipeline_postproc=True` for a model that has postprocs.

    ## Why

    Most pipelines replay postprocs only when asked to. Without the flag, no lookup behind a postproc is pipelined,
    and the other fixes gain nothing. TorchRec 1.0 calls the flag `pipeline_preproc`. The rule reports where it can
    follow the model from its construction to the pipeline's.

    ## Before

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection
    from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist


    class Swap(nn.Module):
        def forward(self, kjt):
            return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.swap = Swap()

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse))


    def pipeline(tables, optimizer, device):
        model = DistributedModelParallel(Model(tables))
        return TrainPipelineSparseDist(model, optimizer, device)
    ```

    ## After

    ```python
    from torch import nn
    from torchrec import EmbeddingBagCollection
    from torchrec.distributed import DistributedModelParallel, TrainPipelineSparseDist


    class Swap(nn.Module):
        def forward(self, kjt):
            return kjt.permute([1, 0])


    class Model(nn.Module):
        def __init__(self, tables):
            super().__init__()
            self.ebc = EmbeddingBagCollection(tables)
            self.swap = Swap()

        def forward(self, batch):
            return self.ebc(self.swap(batch.sparse))


    def pipeline(tables, optimizer, device):
        model = DistributedModelParallel(Model(tables))
        return TrainPipelineSparseDist(model, optimizer, device, pipeline_postproc=True)
    ```

    ## Fix safety

    Safe, unless a postproc draws random numbers or keeps state. It is declined where the flag is set to False, and
    while another defect of the same lookups has no fix.
    """

    code = "FX116"
    name = "pipeline-without-postprocs"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.POSTPROCS_OFF):
            switch = f"`{trace.derived(Pipeline).switch}=True`"
            message = f"{wording.lookups(cause)} of `{trace.name}` will not be pipelined without {switch}"
            yield wording.report(self, trace, cause, message, f"Pass {switch} to the pipeline.")
