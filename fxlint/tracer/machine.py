"""The two interfaces through which the parts of the static tracer reach those above them.

A `Machine` is the state of one run. Evaluation is recursive, so the files that implement it call back through its
abstract methods, which `interpreter.py` fills in. A `Tracer` is all in which one real tracer differs from another. The
machine asks it at each such point, and never asks which tracer it is. Take `x.shape[0] > 1` as a test:

| The machine calls | Under torch.fx | Under torch.export |
|---|---|---|
| `Tracer.input`, for `x` | A Proxy | A fake tensor |
| `Tracer.attribute`, for `.shape` | One more Proxy | A concrete value |
| `Tracer.stops_at`, for the truth of a node | Tracing stops | It is not asked, since the test is no node |
"""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, TypeVar

from fxlint.budget import MAX_RANGE, STATEMENT
from fxlint.options import Target
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.program.symbols import Symbols, fits
from fxlint.source.scope import Scope
from fxlint.trace.capture import Capture, Mark
from fxlint.trace.conditions import ALWAYS, Condition
from fxlint.trace.record import (
    Approximation,
    Demand,
    Frame,
    Log,
    Loop,
    Models,
    Need,
    Obstacle,
    Raised,
    Site,
    TypeTest,
)
from fxlint.trace.values import Arguments, Config, Method, Module, Op, Traced, Unknown, guarded
from fxlint.tracer.callers import Caller
from fxlint.tracer.paths import Paths, Precision
from fxlint.tracers import Traits

T = TypeVar("T")
_new_tuple = tuple.__new__
"""Twice as fast as calling a named tuple's class, and sites are made at every step."""
Node = ast.expr | ast.stmt


class Machine(Paths):
    def __init__(
        self, symbols: Symbols, models: Models, scope: Scope, tracer: Tracer, precision: Precision | None = None
    ) -> None:
        super().__init__(precision or tracer.precision)
        self.symbols = symbols
        self.models = models
        self.scope = scope
        self.given_tracer = tracer

        # What it is asked to do
        self.root: Module | None = None
        self.target: Target | None = None
        """None for a class that is checked on its own."""
        self.concrete_args: Mapping[str, Value | None] | None = None
        """The arguments of `forward` that are no Proxies, with None for a default. None where they are not known."""
        self.custom_forward: Value | None = None
        """What a pipeline calls with each batch, in place of the model that it has traced."""
        self.capture: Capture | None = None
        self.substitutes: dict[Class, Class] = {}
        """For a class that an annotation names, the subclass to assume."""
        self.is_outermost = False
        """Whether every limit ends here. Otherwise those of other machines' budgets are passed on."""
        self.caller: Caller | None = None

        # Where it is
        self.frame: Frame = Frame(scope)
        self.loops: tuple[Loop, ...] = ()
        self.jumps: list[list[Condition]] = []
        """For each enclosing loop, the conditions under which it was broken out of and continued."""
        self.catching = 0
        """The enclosing `try` statements that would catch the tracer's errors."""
        self.building: Module | None = None
        """The module whose constructor is being run."""
        self.wrapper: Function | None = None
        """The decorator's wrapper that is being run."""
        self.tracing = False
        self.probing = False
        """Whether a leaf is being entered to learn its effects."""
        self.is_in_builder = False
        """Whether it runs the project's own code that makes models and hands them to tracers."""
        self.keeps_wrappers = False
        """Whether what shards, replicates or compiles a model gives a module of its own, and not that model."""
        self.judges_leaves = False
        """Whether a project's `is_leaf_module` is being run, on modules of which all is known."""
        self.first_graph: Condition | None = None
        """What `graph` was before `trace_on` first replaced it."""
        self.last_raise: Site | None = None
        self.failed_test: TypeTest | None = None
        """The latest test that a Proxy fails and the value that it stands for would pass."""
        self.failed_when: Condition = ALWAYS
        """The condition under which the value that it tested is that Proxy."""
        self.discarded: ast.expr | None = None
        """The latest expression that a constructor evaluates only for its effects."""

        # What it has found
        self.events = Log()
        self.built: list[Module] = []
        self.assumed: list[Class] = []
        """The classes that were instantiated because an annotation names them."""
        self.marks: list[Mark] = []
        """What was done to modules and parameters, mostly before there was a trace to note it in."""
        self.insides: dict[Traced, Log] = {}
        """What happens in each leaf that was probed."""
        self.pools: dict[Value, list[Any]] = {}
        """For each option of a callee with many, while that is being called: the pools of its inner calls."""
        self.child_pools: dict[Module, list[Any]] = {}
        """The pools of the calls of each child with very many flags."""
        self.approximations: set[Approximation] = set()
        self.settings_changed: set[Value] = set()
        self.lookups_called = 0
        self.has_stopped = False
        """Whether Python has asked a Proxy for its value, so that what looks concrete since may not be."""
        self.memo: dict[object, Value] = {}
        """The values that must be the same each time they are asked for, such as a global or the length of a list."""

    @abstractmethod
    def eval(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def run(self, body: Sequence[ast.stmt]) -> None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value) -> None: ...

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments, node: Node) -> Value: ...

    @abstractmethod
    def attribute(self, value: Value, name: str, node: Node) -> Value: ...

    @abstractmethod
    def ready(self, module: Module) -> Module:
        """A module whose constructor has run."""

    @abstractmethod
    def call_function(self, function: Function, arguments: Arguments, node: Node, *, entered: bool = False) -> Value:
        """The result of running a function's body. `entered` marks the `forward` of a module that is called."""

    def call_child(self, module: Module, arguments: Arguments, node: Node) -> Value | None:
        """The result of a module that the tracer goes into, if a summary gives that without running its `forward`."""
        return None

    def setting_of(self, scope: Scope, expression: ast.expr) -> Config | None:
        """What an expression at the top level of a module gives, if that is known to be only some setting."""
        return None

    def intercept(self, callee: Value, arguments: Arguments, node: Node) -> Value | None:
        """The result of a call in a builder, where that is not to be made in the usual way."""
        return None

    def set_variable(self, name: Value, value: Value) -> None:
        """An assignment to `os.environ`, which only counts in a builder."""
        return

    def approximate(self, limit: str, *, is_loss: bool = True) -> Unknown:
        self.approximations.add(Approximation(limit, self.frame.scope.file.path, self.frame.qualified_name, is_loss))
        return Unknown(f"it is past {limit}")

    def step(self) -> None:
        self.conditions.budget.spend(STATEMENT)

    @property
    def tracer(self) -> Tracer:
        """A summary that asks for the whole tracer serves no other. `has` and `asks` ask for less."""
        return self.asks(Tracer.itself)

    def has(self, what: Habit | Need | Obstacle) -> bool:
        return self.caller.asks(Tracer.has, what) if self.caller else self.given_tracer.has(what)

    def asks(self, question: Callable[..., T], *details: Hashable) -> T:
        """The tracer's answer about one of its settings. A summary that asks serves every tracer that answers alike."""
        return self.caller.asks(question, *details) if self.caller else question(self.given_tracer, *details)

    def keeps_whole(self, function: str) -> bool:
        """Whether the target names a function, by its dotted name, as a leaf."""
        return self.has(Habit.NAMES_FUNCTIONS) and self.asks(Tracer.names_leaf, function)

    def refuses(self, what: Need | Obstacle) -> bool:
        """Whether the trace stops at something that happens now."""
        return self.in_graph and not self.catching and self.has(what)

    def substitute(self, cls: Class) -> Class:
        return self.caller.substitute(cls) if self.caller else self.substitutes.get(cls, cls)

    @contextmanager
    def outside_the_trace(self, path: Condition) -> Iterator[None]:
        """Run code that really ran earlier, such as a constructor, and then go on as before."""
        saved = (self.frame, self.path, self.floor, self.loops, self.jumps, self.tracing, self.events, self.building)
        self.path, self.floor, self.loops, self.jumps, self.tracing = path, path, (), [], False
        self.events, was_probing, self.probing = Log(), self.probing, False
        try:
            yield
        finally:
            self.probing = was_probing
            self.frame, self.path, self.floor, self.loops, self.jumps, self.tracing, self.events, self.building = saved

    def site(self, node: Node) -> Site:
        in_graph = self.tracing and (self.graph is None or self.conditions.meet(self.path, self.graph))
        return _new_tuple(Site, (node, self.frame, self.path, self.loops, in_graph))

    @property
    def in_graph(self) -> bool:
        return self.tracing and (self.graph is None or self.possible(self.graph))

    def demand(self, need: Need, value: Value, node: Node, parent: ast.AST) -> None:
        """Note that tracing stops, where the value is a Proxy."""
        if not self.tracing:
            return
        for when, option in guarded(value):
            if not (isinstance(option, Traced) and option.site.in_graph and self.refuses(need)):
                continue
            if self.given_tracer.stops_at(self, need, option, node, parent) and (met := self.when_met(option, when)):
                self.has_stopped = True
                self.events.add(Demand(self.site(node), need, option, parent, met))

    def when_met(self, value: Traced, when: Condition = ALWAYS) -> Condition:
        made = ALWAYS if value.op is Op.CHOICE else value.site.when
        return self.conditions.both(self.conditions.both(self.graph_path, when), made)

    def survive_type_test(self, entry: Condition, survivors: Condition) -> None:
        """Where only the trace has raised, note it and trace on, so that later defects are found too."""
        if not (self.graph and self.last_raise):
            return
        # A value may be a Proxy under some settings only, and then the others get past its test.
        tested = self.failed_when if self.failed_test else ALWAYS
        if self._only_the_trace_ends(entry, survivors, ALWAYS) or self._only_the_trace_ends(entry, survivors, tested):
            if self.failed_test and not self.catching:
                self.events.add(Raised(self.last_raise, self.failed_test))
            self.trace_on()

    def _only_the_trace_ends(self, entry: Condition, survivors: Condition, among: Condition) -> bool:
        meet, traced = self.conditions.meet, self.conditions.both(among, self.while_tracing)
        if not (meet(entry, traced) and meet(survivors, among)):
            return False
        # The test of a value with many options is abstracted, which hides that no Proxy passes it. A search sees
        # through that, but would fix the meanings of the pools that calls may still join.
        test, error = self.failed_test, self.last_raise
        if test and error and test.site.frame is error.frame is self.frame and not (self.pools or self.child_pools):
            return not self.conditions.is_feasible(self.conditions.both(survivors, traced))
        return not meet(survivors, traced)

    def trace_on(self) -> None:
        """Tell the trace from the running model by a new condition, so that the paths that are left count as traced."""
        self.first_graph = self.first_graph or self.graph
        self.graph = self.last_raise = self.failed_test = None

    def require(self, holds: Condition, node: Node) -> Condition:
        """The paths that pass an assertion."""
        passing = self.conditions.both(self.path, holds)
        if self.in_graph and passing != self.path:
            self.last_raise = self.site(node)
            self.survive_type_test(self.path, passing)
        return passing


class Habit(Enum):
    __hash__ = object.__hash__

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
    SEES_INTO_AUTOGRAD = auto()
    """The result of a custom autograd function is that of its `forward`."""
    FOLLOWS_OWN_CALL = auto()
    """A `__call__` that a module's class defines is run."""


@dataclass(frozen=True)
class Tracer(ABC):
    """A real tracer with the settings of one target. Each file of `real/` has one.

    The methods with a body say what plain Python does, and a result of None leaves the step to the interpreter.
    """

    traits: ClassVar[Traits]
    precision: ClassVar[Precision]
    refusals: ClassVar[frozenset[Need | Obstacle]]
    shares_summaries: ClassVar[bool] = False
    """Whether a summary may stand for a call. Tracers that say so must agree on each step but for their habits."""
    longest_range: ClassVar[int] = MAX_RANGE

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

    # Its settings, for `Machine.asks`

    def itself(self) -> Tracer:
        return self

    def has(self, what: Habit | Need | Obstacle) -> bool:
        return what in self.habits or what in self.refusals

    def names_leaf(self, dotted: str) -> bool:
        return fits(dotted, self.leaf_names)

    def picks_modules(self) -> bool:
        """Whether some of its leaves are single modules, which a copy of them would not be."""
        return bool(self.leaves)

    def mode(self) -> bool | None:
        return self.training

    def variable(self, name: str) -> str | None:
        return dict(self.environment).get(name)

    # The root

    def begin(self, m: Machine, root: Module) -> None:
        """Prepare a root that has been built."""
        return

    @abstractmethod
    def call_root(self, m: Machine, root: Module, forward: Function, node: Node) -> Value:
        """Run the root's `forward` on what the tracer gives it."""

    @abstractmethod
    def input(self, m: Machine, parameter: ast.arg, default: Value | None, node: Node) -> Value:
        """What a parameter of the root's `forward` is given."""

    def packs_inputs(self, m: Machine) -> bool:
        """Whether the root's `*args` and `**kwargs` are one node each."""
        return False

    def end(self, m: Machine, *, is_part: bool) -> None:
        """Add what is learnt after `forward` has returned. A part was given its arguments by a parent."""
        return

    # Leaves

    def is_leaf(self, m: Machine, module: Module) -> bool:
        """Whether a call of a module that has source to trace becomes one node."""
        return False

    def global_value(self, m: Machine, scope: Scope, name: str, value: Value) -> Value:
        """What the trace finds under a global name."""
        return value

    def call_function(self, m: Machine, function: Function, arguments: Arguments, node: Node) -> Value | None:
        """The result of a function that has source, and that the trace does not go into."""
        return None

    @abstractmethod
    def traces_through(self, m: Machine, transform: str) -> bool:
        """Whether it gets into code that has been scripted, compiled or mapped."""

    # Traced values

    def note_node(self, m: Machine, node: Traced) -> None:
        return

    def records(self, values: Sequence[Value]) -> bool:
        """Whether an operation on values that are not traced becomes a node all the same."""
        return False

    def check_function(self, m: Machine, name: str, arguments: Arguments, node: Node) -> None:
        """Note whether a library's function refuses its arguments."""
        return

    def attribute(self, m: Machine, value: Traced, name: str, node: Node) -> Value | None:
        """An attribute of a traced value, where that is no node."""
        return None

    def call_method(self, m: Machine, receiver: Value, name: str, arguments: Arguments, node: Node) -> Value | None:
        """The result of a method of a traced value, where that is not simply a node."""
        return None

    def call_library(self, m: Machine, name: str, arguments: Arguments, node: Node) -> Value | None:
        """The result of a library's function that behaves in its own way under this tracer."""
        return None

    def is_instance(self, m: Machine, value: Traced, classes: list[Value], running: Condition) -> Condition:
        """When `isinstance` holds, given when it does for the running model."""
        return running

    def has_attribute(self, m: Machine, running: Condition) -> Condition:
        """The same for `hasattr`."""
        return running

    def stops_at(self, m: Machine, need: Need, value: Traced, node: Node, parent: ast.AST) -> bool:
        """Whether one of its `refusals` holds for this very value."""
        return True

    # Modules

    def call_module(self, m: Machine, module: Module, arguments: Arguments, node: Node) -> Value | None:
        return None

    def around_forward(self, m: Machine, module: Module, node: Node, forward: Callable[[], Value]) -> Value:
        """Make a call of a module, or of its `forward` by name."""
        return forward()

    def check_layer(self, m: Machine, layer: Module, arguments: Arguments, node: Node) -> None:
        """Note whether the `forward` of a library's class refuses its arguments."""
        return

    def call_builtin_method(self, m: Machine, method: Method, arguments: Arguments, node: Node) -> Value | None:
        """The result of a method that has no source, as of nn.Module or a parameter."""
        return None

    @abstractmethod
    def read(self, m: Machine, held: Value, name: str, node: Node) -> Value:
        """What the trace gets for the value that a module holds under a name."""

    def module_attribute(self, m: Machine, module: Module, name: str, node: Node) -> Value | None:
        """An attribute that a module has from torch."""
        return None

    def assign(self, m: Machine, base: Value, name: str, value: Value, node: Node) -> bool:
        """Note an assignment to an attribute. True if that is all there is to it."""
        return False
