"""All in which one real tracer differs from another: its leaves, its root's inputs, and what it refuses."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from fxlint.program.symbols import fits
from fxlint.trace.record import Need, Obstacle
from fxlint.trace.values import Module
from fxlint.tracers import Traits

if TYPE_CHECKING:
    from fxlint.tracer.machine import Machine


class Habit(Enum):
    BATCH_IS_ONE_PROXY = auto()
    """The root's argument is a Proxy whatever its class. Without this, only a tensor is sure to become one."""
    TRACES_EVERY_CLASS = auto()
    """Each class is a root of its own, for want of a target that says which are."""
    NAMES_FUNCTIONS = auto()
    """Some of its `leaf_names` are meant for functions."""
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


@dataclass(frozen=True)
class Tracer(ABC):
    """A real tracer with the settings of one target. Equal ones share their summaries."""

    traits: ClassVar[Traits]
    precision: ClassVar[Precision]
    refusals: ClassVar[frozenset[Need | Obstacle]] = frozenset({*Need, *Obstacle})

    habits: frozenset[Habit]
    training: bool | None = None
    """None stands for either mode."""
    postprocs: bool | None = None
    """`pipeline_postproc`, where a target declares it."""
    environment: tuple[tuple[str, str], ...] = ()
    leaf_names: tuple[str, ...] = ()
    """Glob patterns for functions, and for module classes with their subclasses."""
    leaves: frozenset[Module] = frozenset()

    @property
    def name(self) -> str:
        return self.traits.name

    def is_leaf(self, m: Machine, module: Module) -> bool:
        """Whether a call of a module that has source to trace becomes one node."""
        bases = module.cls.mro if module.cls and self.leaf_names else ()
        names = (*(f"{base.scope.name}.{base.name}" for base in bases), *module.lineage)
        return module in self.leaves or any(map(self.names_leaf, names)) or self.is_leaf_by_nature(m, module)

    def names_leaf(self, dotted: str) -> bool:
        return fits(dotted, self.leaf_names)

    def mode(self) -> bool | None:
        return self.training

    def variable(self, name: str) -> str | None:
        return dict(self.environment).get(name)

    @abstractmethod
    def is_leaf_by_nature(self, m: Machine, module: Module) -> bool: ...
