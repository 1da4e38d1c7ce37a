"""The record of one model's trace: where each step happened, and what happened there."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast

from fxlint.findings import Span
from fxlint.program.definitions import Function, Value
from fxlint.source.scope import Scope
from fxlint.trace.conditions import Condition, Conditions
from fxlint.trace.values import Arguments, Module, Traced, options

if TYPE_CHECKING:
    from fxlint.targets.models import Models
    from fxlint.tracer.machine import Machine

TracerName = Literal["torchrec", "fx"]
T = TypeVar("T")


class Frame:
    """One call of a function, or the top level of a module."""

    __slots__ = ("caller", "depth", "entered", "function", "locals", "owner", "returns", "scope", "seen", "yields")

    def __init__(self, scope: Scope, function: Function | None = None, caller: Site | None = None) -> None:
        self.scope = scope
        self.function = function
        self.caller = caller
        self.depth: int = caller.frame.depth + 1 if caller else 0
        self.owner: Value | None = None
        """`self`, in a method."""
        self.entered = False
        """Whether this is the `forward` of a module that was called as a module."""
        self.locals: dict[str, Value] = {}
        self.returns: list[tuple[Condition, Value]] = []
        self.yields: Value | None = None
        self.seen: dict[ast.AST, list[tuple[Condition, Value]]] = {}
        """Every value that each expression took while tracing, with the condition under which it did."""

    def values(self, node: ast.AST) -> list[Value]:
        return [option for _, value in self.seen.get(node, ()) for option in options(value)]

    @property
    def qualified_name(self) -> str:
        function = self.function
        if function is None:
            return ""
        return f"{function.owner.name}.{function.name}" if function.owner else function.name


class Loop(NamedTuple):
    """One pass of a loop. A `repeated` pass stands for an unknown number of them."""

    node: ast.For | ast.While | ast.comprehension
    frame: Frame
    when: Condition
    repeated: bool


class Site(NamedTuple):
    """A place in the source, as reached by one chain of calls."""

    node: ast.expr | ast.stmt
    frame: Frame
    when: Condition
    loops: tuple[Loop, ...]
    in_graph: bool
    """False where only the running model gets, as behind `if not is_fx_tracing()`."""

    @property
    def span(self) -> Span:
        return self.frame.scope.file.span(self.node)

    @property
    def code(self) -> str:
        return self.frame.scope.file.code(self.node)

    def at(self, node: ast.expr | ast.stmt) -> Site:
        return self._replace(node=node)

    def chain(self) -> Iterator[Site]:
        """This site, then each call that led to it."""
        site: Site | None = self
        while site:
            yield site
            site = site.frame.caller

    def in_project(self) -> Site | None:
        """The innermost site of the chain that is not in an installed package."""
        return next((site for site in self.chain() if not site.frame.scope.installed), None)


class Need(Enum):
    """What Python asked of a value that only the running model could answer."""

    TRUTH = "truth"
    ITERATION = "iteration"
    STAR = "star"
    KEYWORDS = "keywords"
    LENGTH = "length"
    INDEX = "index"
    NUMBER = "number"
    ITEM_ASSIGNMENT = "item assignment"


class Demand(NamedTuple):
    """A Proxy cannot give this, so the trace stops here. `parent` is the construct that asks."""

    site: Site
    need: Need
    value: Traced
    parent: ast.AST


class Obstacle(Enum):
    """Why tracing stops."""

    BRANCH = auto()
    ASSERT = auto()
    ITERATION = auto()
    UNPACKING = auto()
    LENGTH = auto()
    CONVERSION = auto()
    ITEM_ASSIGNMENT = auto()
    LIBRARY_CALL = auto()
    TYPE_CHECK = auto()
    SIZE_ARGUMENTS = auto()
    TENSOR_FROM_TRACED = auto()
    UNREGISTERED_MODULE = auto()
    CONCRETE_TENSOR = auto()
    DTYPE_INFO = auto()
    RANK_CHECK = auto()
    OUTPUT = auto()
    WRAP_LOST = auto()
    WRAP_ON_METHOD = auto()


class Rejection(NamedTuple):
    """The library function or class `subject` raises. `related` is the call, where the site is not."""

    site: Site
    obstacle: Obstacle
    subject: str
    value: Traced | None = None
    related: Site | None = None


class LibraryCall(NamedTuple):
    site: Site
    name: str
    arguments: Arguments
    result: Value


class ChildLoop(NamedTuple):
    """The children of `module` are enumerated. The site is the expression that yields them."""

    site: Site
    module: Module


class ModuleUse(NamedTuple):
    """An attribute of a module is read, or it is indexed, measured or looped over."""

    site: Site
    module: Module
    attribute: str


class TypeTest(NamedTuple):
    site: Site
    value: Value
    classes: list[Value]
    matches: bool | None


class Mutation(NamedTuple):
    """`target` is changed in place: its attribute or key `part`, or else all of it."""

    site: Site
    target: Value
    part: str | None = None


class Raised(NamedTuple):
    """An error that tracing raises and the running model does not, because of a test of a Proxy's type."""

    site: Site
    cause: TypeTest


class UnreadCall(NamedTuple):
    """A call of something that could not be resolved."""

    site: Site


class Divergence(NamedTuple):
    """The running model passes `value` to a leaf where the trace saw something else, or nothing."""

    site: Site
    call: Traced
    value: Value


class PipelineBuilt(NamedTuple):
    site: Site
    pipeline: str
    arguments: Arguments


class Events:
    def __init__(self) -> None:
        self._by_type: dict[type, list[Any]] = {}
        self._order: dict[int, int] = {}

    def add(self, event: object) -> None:
        self._by_type.setdefault(type(event), []).append(event)
        self._order[id(event)] = len(self._order)

    def all(self, kind: type[T]) -> list[T]:
        """The events of one type, in order. `Traced` gives the nodes of the graph, `Frame` the calls."""
        return self._by_type.get(kind, [])

    def order(self, event: object) -> int:
        return self._order.get(id(event), -1)


class Trace(Events):
    def __init__(self, models: Models, machine: Machine, root: Module, tracer: TracerName) -> None:
        super().__init__()
        self.models = models
        self.machine = machine
        self.root = root
        self.tracer = tracer
        self.name = root.type_name
        self.output: Value | None = None
        self.pipelines: list[PipelineBuilt] = []
        """The train pipelines that were seen to be built around this model."""
        self.is_specific = False
        """Whether the model was built by the project's own code, rather than with any arguments at all."""
        self.exhausted = False
        self.parts: dict[Trace, None] = {}
        """The traces of the children that were not entered, because their own traces say it all."""
        self._derived: dict[object, object] = {}

    @property
    def conditions(self) -> Conditions:
        return self.machine.conditions

    def derived(self, compute: Callable[[Trace], T]) -> T:
        """The result of a further analysis, computed once for all the rules that ask."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return cast(T, self._derived[compute])

    def demands(self, *needs: Need) -> list[Demand]:
        """The places where tracing is certain to stop, for the given reasons or for any."""
        return [d for d in self.all(Demand) if d.value.certain and (not needs or d.need in needs)]
