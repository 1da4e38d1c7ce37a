"""`torch.fx.symbolic_trace`."""

from fxlint.trace.values import Module
from fxlint.tracer.machine import Habit, Machine
from fxlint.tracer.paths import KINDS
from fxlint.tracer.proxy_tracer import ProxyTracer
from fxlint.tracers import Traits


class SymbolicTrace(ProxyTracer):
    traits = Traits("fx", "torch.fx", runs_graph=True, takes_concrete_args=True)
    precision = KINDS

    def is_leaf_by_nature(self, m: Machine, module: Module) -> bool:
        return m.symbols.is_declared_leaf(module.cls) if module.cls else m.symbols.is_named_leaf(module.library or "")


TORCH_FX = SymbolicTrace(frozenset({Habit.KEEPS_DECLARED_LEAVES, Habit.RUNS_ITS_GRAPH}))
TRACER = TORCHREC_FX = SymbolicTrace(TORCH_FX.habits | {Habit.SETS_TORCHREC_FLAG})
FX = SymbolicTrace(TORCHREC_FX.habits | {Habit.TRACES_EVERY_CLASS})
"""For the classes that are under no target."""
