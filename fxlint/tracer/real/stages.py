"""`torch.distributed.pipelining.pipeline`, which captures a model with torch.export."""

from fxlint.trace.record import Need
from fxlint.trace.values import Module
from fxlint.tracer.machine import Machine
from fxlint.tracer.real.behaviour import ROUTES, Tracer
from fxlint.tracers import Traits


class Stages(Tracer):
    traits = Traits("stages", "torch.distributed.pipelining", exports=True, cuts_stages=True)
    precision = ROUTES
    refusals = frozenset({Need.TRUTH, Need.INDEX, Need.NUMBER, Need.LENGTH, Need.ITERATION, Need.STAR})

    def is_leaf(self, m: Machine, module: Module) -> bool:
        return False

    def is_leaf_by_nature(self, m: Machine, module: Module) -> bool:
        return False


TRACER = STAGES = Stages(frozenset())
