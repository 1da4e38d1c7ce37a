"""The tracer with which TorchRec's train pipeline plans its lookups."""

from fxlint.trace import tree
from fxlint.trace.values import Module
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Machine
from fxlint.tracer.real.behaviour import ROUTES, Habit, Tracer
from fxlint.tracers import Traits


class TrainPipeline(Tracer):
    traits = Traits("torchrec", "TorchRec", plans_lookups=True, graph_rules="fx")
    precision = ROUTES

    def is_leaf_by_nature(self, m: Machine, module: Module) -> bool:
        """The leaves are the modules without a lookup whose parent has one below it."""
        if module.holder is None or hierarchy.holds_lookup(m, module):
            return False
        return hierarchy.holds_lookup(m, module.holder[0]) and not tree.is_marked_traceable(m.ready(module))


TRACER = TORCHREC = TrainPipeline(frozenset({Habit.BATCH_IS_ONE_PROXY}))
