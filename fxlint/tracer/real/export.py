"""`torch.export.export`, and the calls that are built on it."""

from fxlint.tracer.export_tracer import EXPORT_HABITS, ExportTracer
from fxlint.tracers import Traits


class Export(ExportTracer):
    traits = Traits("export", "torch.export", exports=True)


TRACER = EXPORT = Export(EXPORT_HABITS)
