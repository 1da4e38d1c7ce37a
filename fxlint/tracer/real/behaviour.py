"""All in which one real tracer differs from another: its leaves, its root's inputs, and what it refuses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from fxlint.trace.record import Need, Obstacle
from fxlint.trace.values import Module

if TYPE_CHECKING:
    from fxlint.tracer.machine import Machine


class Habit(Enum):
    BATCH_IS_ONE_PROXY = auto()
    """The root's argument is a Proxy whatever its class. Without this, only a tensor is sure to become one."""
    PACKS_ROOT_ARGUMENTS = auto()
    """The root's `*args` and `**kwargs` are one Proxy each."""
    KEEPS_DECLARED_LEAVES = auto()
    """It leaves alone the functions that the project declares to be leaves."""
    SETS_TORCHREC_FLAG = auto()
    """TorchRec's own `is_fx_tracing()` is true under it."""
    RUNS_ITS_GRAPH = auto()
    """The graph replaces the model, so what custom autograd functions do inside matters."""


class Precision(NamedTuple):
    """How much the static tracer keeps apart. Less is cheaper, and changes which questions can be answered."""

    follows_routes: bool
    """Whether it matters which node a value is, and not only what kind."""
    weight: int
    """What one construct may add to the weight of a condition, before that is blurred."""


KINDS = Precision(follows_routes=False, weight=16)
ROUTES = Precision(follows_routes=True, weight=48)


class Tracer(ABC):
    name: str
    """As in `Rule.tracers`."""
    precision: Precision
    habits: frozenset[Habit]
    refusals: frozenset[Need | Obstacle] = frozenset({*Need, *Obstacle})

    @abstractmethod
    def is_leaf(self, m: Machine, module: Module) -> bool:
        """Whether a call of a module that has source to trace becomes one node."""
