"""The state that a machine needs in order to make and use summaries. `interpreter.py` fills in what is abstract."""

from __future__ import annotations

import ast
from abc import abstractmethod
from typing import Any, NamedTuple

from fxlint.program.classes import Class
from fxlint.program.definitions import Function
from fxlint.program.symbols import Symbols
from fxlint.source.scope import Scope
from fxlint.trace.flow import Place
from fxlint.trace.record import Models, Site
from fxlint.trace.values import Module, Traced
from fxlint.tracer.interpreter import Interpreter
from fxlint.tracer.machine import Node, Tracer
from fxlint.tracer.paths import Precision

Key = tuple[Any, ...]
"""See `keys.py`."""
ChildKey = tuple[Key, Key]
"""The key of the arguments of a child's constructor, and that of the arguments of its call."""
Subject = Function | Class


class Sharing(NamedTuple):
    """Which calls of a `forward` a summary may stand for. Those of constructors always may."""

    functions: bool = True
    children: bool = True
    """Children that the summary builds itself, such as those that hold lookups."""
    state: frozenset[str] = frozenset()
    """The attributes that `forward` changes, whose every read has to be seen."""
    after_lookups: int = 0
    """The lookups to call first, because the routes to them have to be seen node by node."""


NO_SHARING = Sharing(functions=False, children=False)


class Routes(NamedTuple):
    """The parts of the batch that some code changes in place, and those that lie on the way to its lookups."""

    changed: frozenset[Place] = frozenset()
    read: frozenset[Place] = frozenset()


class HolderCall(NamedTuple):
    """A summarised call of a child that holds lookups."""

    module: Module
    site: Site
    key: ChildKey
    routes: Routes


class Record:
    """The outcome of one attempt to summarise. Without a `summary`, callers enter the subject instead."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.summary: object = None
        self.used: dict[Record, int] = {}
        """Itself and the records that it used, each with its own work."""
        self.height = 0


class SummarisingMachine(Interpreter):
    def __init__(
        self, symbols: Symbols, models: Models, scope: Scope, tracer: Tracer, precision: Precision | None
    ) -> None:
        super().__init__(symbols, models, scope, tracer, precision)
        self.sharing = Sharing()
        self.origin: Node = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        """The definition that is being summarised."""
        self.is_for_callers = False
        """Whether it runs on symbolic arguments, and so is of use only as a summary."""
        self.making: frozenset[Subject] = frozenset()
        """The functions and classes whose summaries are waiting for this machine."""
        self.used: dict[Record, int] = {}
        """The summaries that it has used, directly or not, with the work that each counts for."""
        self.height = 0
        """How deeply those are nested."""
        self.holder_calls: list[HolderCall] = []
        self.attributes_summarised: set[str] = set()
        """The attributes that summarised methods have read."""
        self.entered_in_doubt: set[tuple[object, ...]] = set()
        """Each summary with doubts whose call has been entered, with the actual values."""
        # As in `Summary`, gathered from those that it has applied:
        self.doubted: list[Traced] = []
        self.lacks_a_stop = False
        self.exposes_inputs = False
        self.minds_stops = False

    @abstractmethod
    def another(self, scope: Scope, precision: Precision) -> SummarisingMachine:
        """A new machine for the same tracer."""

    @abstractmethod
    def is_ordinary(self, module: Module) -> bool:
        """Whether the general summary of a module's class may stand for it."""

    @abstractmethod
    def follows_a_stop(self) -> bool:
        """Whether tracing has stopped by now, here or in the caller of a summary."""
