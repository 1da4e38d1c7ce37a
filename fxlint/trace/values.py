"""What the static tracer knows about the value of an expression."""

from __future__ import annotations

import ast
from collections.abc import Callable
from enum import Enum
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

from fxlint.budget import MAX_NESTED_COLLECTIONS
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Function, Value
from fxlint.trace.conditions import ALWAYS, Condition, Conditions

if TYPE_CHECKING:
    from fxlint.program.classes import Class
    from fxlint.program.hints import Hint
    from fxlint.trace.record import Site


class Unknown(Value):
    """Anything at all, traced or not. Rules stay silent about it."""

    __slots__ = ("reason",)

    def __init__(self, reason: str) -> None:
        self.reason = reason


class Const(Value):
    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


class Config(Value):
    """A value that is concrete while tracing but not known here, such as a constructor's argument.

    A `plain` one is known to be numbers or strings. A `volatile` one may change between steps.
    """

    __slots__ = ("derived", "hint", "holder", "nullable", "parameter", "plain", "volatile")

    def __init__(
        self, hint: Hint | None = None, *, plain: bool = False, nullable: bool = False, volatile: str | None = None
    ) -> None:
        self.hint = hint
        self.plain = plain
        self.nullable = nullable
        self.volatile = volatile
        self.holder: tuple[Module, str] | None = None
        self.parameter: tuple[Function, str] | None = None
        """The one that it stands for any argument of."""
        self.derived: dict[object, Value] = {}
        """Its attributes and items, so that two reads of one give the same value."""


class Either(Value):
    """One of several values, each under its own condition. The conditions exclude each other."""

    __slots__ = ("options",)

    def __init__(self, options: list[tuple[Condition, Value]]) -> None:
        self.options = options


class Tensor(Value):
    """A real tensor, which tracing stores as a constant: a buffer, or one made from concrete values."""

    __slots__ = ("holder", "is_buffer", "site")

    def __init__(self, site: Site | None = None, is_buffer: bool = False) -> None:
        self.site = site
        self.is_buffer = is_buffer
        self.holder: tuple[Module, str] | None = None


class Parameter(Value):
    """An nn.Parameter. Reading one from its module gives a traced value."""

    __slots__ = ("holder", "site", "size")

    def __init__(self, site: Site | None = None) -> None:
        self.site = site
        """Where it was made, for as long as no code that may register it has been given it."""
        self.size: int | None = None
        self.holder: tuple[Module, str] | None = None
        """Where `ANY_NAME` is its name, it stands for all the parameters of that module."""


class Op(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python

    INPUT = "input"
    ARGUMENT = "argument"
    """What the caller of a summarised function computed."""
    SUMMARY = "summary"
    PARAMETER = "parameter"
    ATTRIBUTE = "attribute"
    ITEM = "item"
    METHOD = "method"
    OPERATOR = "operator"
    FUNCTION = "function"
    WRAPPED = "wrapped"
    MODULE = "module"
    CONSTRUCT = "construct"
    CHOICE = "choice"
    """Any one of its arguments."""
    COPY = "copy"
    """The same node as its argument, under a Proxy with attributes of its own."""
    OPAQUE = "opaque"
    """The result of code that could not be read."""


class Traced(Value):
    """A node of the graph: what fx stands in for with a Proxy.

    It is not `certain` where a Python container or a setting could be in its place, as for an argument
    of `forward` that has no annotation. Later use as a tensor makes it certain, so ask after tracing.
    """

    __slots__ = (
        "args",
        "assigned",
        "certain",
        "follows_lookup",
        "hint",
        "is_size",
        "kind",
        "kwargs",
        "name",
        "op",
        "selection",
        "site",
        "target",
        "varies",
    )

    def __init__(self, op: Op, name: str, args: list[Value], kwargs: dict[str, Value], site: Site) -> None:
        self.op = op
        self.name = name
        self.args = args
        self.kwargs = kwargs
        self.site = site
        self.kind = Kind.UNKNOWN
        self.certain = True
        self.follows_lookup = False
        """Whether it is known to be computed from a lookup's output."""
        self.varies = False
        """Whether the code tests its type, so that its use as a tensor in one branch says nothing of the others."""
        self.hint: Hint | None = None
        self.target: Value | None = None
        """What was called, the parameter or buffer that was read, or an input's default or example."""
        self.assigned: dict[str, Value] = {}
        self.selection: Traced | None = None
        """Among fake tensors, the node that has made the number of its rows depend on data."""
        self.is_size = False
        """Among fake tensors, whether it is computed from sizes alone, which have a value in the example."""

    @property
    def inputs(self) -> list[Value]:
        return [*self.args, *self.kwargs.values()] if self.kwargs else self.args

    @property
    def module(self) -> Module:
        assert isinstance(self.target, Module)
        return self.target


class Summarised(Traced):
    """A result of a function that was not entered. Its arguments are those of the call that it depends on."""

    __slots__ = ("data_sources", "gradient_sources", "is_open", "is_trained", "tensor_sources")

    def __init__(self, name: str, args: list[Value], site: Site) -> None:
        super().__init__(Op.SUMMARY, name, args, {}, site)
        self.data_sources: list[Traced] = []
        self.gradient_sources: list[Traced] = []
        self.tensor_sources: list[Traced] = []
        self.is_trained = False
        """Whether a gradient flows from it to a parameter or layer inside the function."""
        self.is_open = False
        """Whether it is uncertain for want of knowing the function's arguments."""


class Entry(NamedTuple):
    """One element, present under `when`. A `repeated` one stands for an unknown number of its like."""

    value: Value
    key: Value | None = None
    when: Condition = ALWAYS
    repeated: bool = False
    site: Site | None = None
    """The expression that was put in."""


CollectionType = Literal["list", "tuple", "set", "dict", "iterator", "slice"]


class Collection(Value):
    __slots__ = ("changed", "entries", "is_pooled", "library", "missing", "site", "type", "view_of")

    def __init__(self, type: CollectionType, entries: list[Entry], site: Site | None = None) -> None:
        self.type = type
        self.entries = entries
        self.site = site
        self.changed = False
        self.is_pooled = False
        """Whether it stands for several collections, so that no entry is certain to be in any one of them."""
        self.missing: CollectionType | None = None
        """What a defaultdict makes for a key that it lacks."""
        self.library: str | None = None
        """Its class, where that only acts as one of Python's own."""
        self.view_of: Module | None = None
        """The module whose children these are."""


class Instance(Value):
    """An object of a class that was read as source, or of the library class named `library`."""

    def __init__(self, cls: Class | None, library: str | None, site: Site | None) -> None:
        self.cls = cls
        self.library = library
        self.site = site
        self.attrs: dict[str, Value] = {}
        self.is_symbolic = False
        """Whether it stands for an object of a summary's caller, and has only the attributes that were read."""

    @property
    def type_name(self) -> str:
        return self.cls.name if self.cls else (self.library or "unknown").rpartition(".")[2]

    @property
    def lineage(self) -> frozenset[str]:
        """The library classes that it is an instance of."""
        return self.cls.lineage if self.cls else frozenset([self.library] if self.library else [])


class Module(Instance):
    """An nn.Module. With neither `cls` nor `library`, nothing is known about it."""

    def __init__(self, cls: Class | None, library: str | None, site: Site | None) -> None:
        super().__init__(cls, library, site)
        self.members = Collection("dict", [])
        """The children that have no fixed attribute: a container's, and those added under computed names."""
        self.holder: tuple[Module, str] | None = None
        self.is_lookup = False
        self.repeated = False
        self.is_changed = False
        """Whether code other than its constructor has changed it, or a module below it."""
        self.is_inspected = False
        """Whether code outside it has read or set its attributes."""
        self.is_pending = False
        """Whether `__init__` has yet to run. It is put off until something looks inside."""
        self.holds_lookup: bool | None = None
        """None until the tracer has needed to know."""
        self.arguments: Arguments | None = None
        self.built: Condition = ALWAYS
        """The condition under which `__init__` finished."""
        self.built_by: set[ast.AST] = set()
        """The methods that ran during construction."""

    @property
    def is_opaque(self) -> bool:
        return self.cls is None and self.library is None

    @staticmethod
    def around(function: Function, site: Site) -> Module:
        """The empty module that fx makes its root where it is given a plain function."""
        root = Module(None, f"{function.scope.name}.{function.name}", site)
        root.attrs["forward"] = function
        return root

    @property
    def function(self) -> Function | None:
        """The one that it was made around."""
        return found if self.cls is None and isinstance(found := self.attrs.get("forward"), Function) else None

    @property
    def path(self) -> str:
        """The dotted name below the root."""
        names: list[str] = []
        module = self
        while module.holder and len(names) < 50:
            module, name = module.holder
            names.append(name)
        return ".".join(reversed(names))


class Arguments(NamedTuple):
    """`open` says that `*args` or `**kwargs` may supply more, and `rest` what is known of the former."""

    positional: list[Value]
    keywords: dict[str, Value]
    open: bool = False
    rest: tuple[Entry, ...] = ()

    @property
    def all(self) -> list[Value]:
        if not (self.rest or self.keywords):
            return self.positional
        return [*self.positional, *(entry.value for entry in self.rest), *self.keywords.values()]

    def mapped(self, change: Callable[[Value], Value]) -> Arguments:
        keywords = {name: change(value) for name, value in self.keywords.items()}
        return Arguments([*map(change, self.positional)], keywords, self.open, self.rest)

    def get(self, index: int, name: str) -> Value | None:
        return self.positional[index] if index < len(self.positional) else self.keywords.get(name)


class Partial(Value):
    """A callable with some arguments supplied, a bound method among them."""

    __slots__ = ("arguments", "callee")

    def __init__(self, callee: Value, arguments: Arguments) -> None:
        self.callee = callee
        self.arguments = arguments


class Method(Value):
    """A method that the tracer models itself, such as `list.append` or `Module.children`."""

    __slots__ = ("name", "receiver")

    def __init__(self, receiver: Value, name: str) -> None:
        self.receiver = receiver
        self.name = name


class Wrapped(Value):
    """A global that `torch.fx.wrap` has replaced for the time of the trace."""

    __slots__ = ("inner", "name")

    def __init__(self, inner: Value, name: str) -> None:
        self.inner = inner
        self.name = name


class Super(Value):
    __slots__ = ("after", "receiver")

    def __init__(self, receiver: Value, after: Class) -> None:
        self.receiver = receiver
        self.after = after


_SECOND = itemgetter(1)
_NESTING = frozenset({Either, Collection})


def options(value: Value) -> list[Value]:
    return [*map(_SECOND, value.options)] if type(value) is Either else [value]


def guarded(value: Value) -> list[tuple[Condition, Value]]:
    return value.options if isinstance(value, Either) else [(ALWAYS, value)]


def narrowed(conditions: Conditions, value: Value, path: Condition) -> Value:
    """A value without the options that a path rules out."""
    if not isinstance(value, Either):
        return value
    alive = []
    for option in value.options:
        if conditions.meet(path, option[0]):
            alive.append(option)
    if len(alive) > 1:
        return value if len(alive) == len(value.options) else Either(alive)
    return alive[0][1] if alive else Unknown("it is not set on this path")


def leaves(value: Value, depth: int = MAX_NESTED_COLLECTIONS, seen: set[Value] | None = None) -> list[Value]:
    """The values inside any nesting of collections and alternatives. A nest that is held twice is read once."""
    if type(value) is Either:
        parts = [*map(_SECOND, value.options)]
    elif type(value) is Collection:
        parts, depth = [entry.value for entry in value.entries] if depth else [], depth - 1
    else:
        return [value]
    if _NESTING.isdisjoint(map(type, parts)):
        return parts
    seen = seen or set()
    if value in seen:
        return []
    seen.add(value)
    return [leaf for part in parts for leaf in leaves(part, depth, seen)]


def is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


def may_be_none(value: Value) -> bool:
    return is_none(value) or type(value) is Unknown or (isinstance(value, Config) and value.nullable)


def text_of(value: Value | None) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def is_data(value: Value) -> bool:
    """Whether a value holds nothing but constants and settings."""
    return all(isinstance(leaf, (Const, Config)) for leaf in leaves(value))
