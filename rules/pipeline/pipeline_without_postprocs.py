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
    and the other fixes gain nothing. TorchRec 1.0 calls the flag `pipeline_preproc`. The rule also reports beside a
    defect whose fix needs the flag. A model that comes by name is taken to go to the pipelines whose models are not
    known, and is reported if they all leave the flag off.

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

    Safe on the conditions of FX101, which every postproc has to meet, and if the trainer uses no postproc that the
    pipeline would swap. It is unsafe where the class comes from a variable that may hold another.

    It is declined where the flag is set to False, where the class does not take it in the project's version
    of TorchRec, and while another defect of the same lookups has no fix. Where the pipeline may get any model, all are
    checked, and in a large project the fix is unsafe instead.
    """

    code = "FX116"
    name = "pipeline-without-postprocs"
    tracers = ("torchrec",)
    fixable = "sometimes"

    def check(self, trace: Trace) -> Iterator[Finding]:
        for cause in wording.causes(trace, Flaw.POSTPROCS_OFF):
            pipeline = trace.derived(Pipeline)
            built, switch = pipeline.switched_off[cause.site.node], f"`{pipeline.switch}=True`"
            subject = f"{wording.lookups(cause)} of `{trace.name}`"
            is_waiting = not any(route.pipelined for route in cause.routes)
            outcome = "will not be pipelined" + (", even once its own defect is fixed," if is_waiting else "")
            if built.switch or not built.pipeline:
                message, advice = f"{subject} {outcome} without {switch}", f"Pass {switch} to the pipeline."
            else:
                message = f"{subject} {outcome} because {built.obstacle}"
                advice = f"Use a pipeline that takes {switch}, or compute the input before it enters the batch."
            yield wording.report(self, trace, cause, message, advice)
