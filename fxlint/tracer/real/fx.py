"""`torch.fx.symbolic_trace`."""

from fxlint.trace.values import Module
from fxlint.tracer.machine import Machine
from fxlint.tracer.real.behaviour import KINDS, Habit, Tracer


class SymbolicTrace(Tracer):
    name = "fx"
    precision = KINDS
    habits = frozenset(
        {Habit.PACKS_ROOT_ARGUMENTS, Habit.KEEPS_DECLARED_LEAVES, Habit.SETS_TORCHREC_FLAG, Habit.RUNS_ITS_GRAPH}
    )

    def is_leaf(self, m: Machine, module: Module) -> bool:
        return m.symbols.is_declared_leaf(module.cls) if module.cls else m.symbols.is_named_leaf(module.library or "")


FX = SymbolicTrace()
