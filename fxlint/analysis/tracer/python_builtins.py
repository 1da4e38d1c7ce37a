"""Builtins, and the parts of the standard library that move values around."""

from __future__ import annotations

import ast
from collections.abc import Callable

from fxlint.analysis import libraries
from fxlint.analysis.classes import Class
from fxlint.analysis.conditions import ALWAYS, NEVER, Condition
from fxlint.analysis.trace import ModuleUse, Need
from fxlint.analysis.tracer import attributes, containers, graph, hierarchy, modules, operators, sequences, type_tests
from fxlint.analysis.tracer.machine import Machine, Node
from fxlint.analysis.values import (
    NONE,
    Arguments,
    Collection,
    CollectionType,
    Config,
    Const,
    Entry,
    Instance,
    Module,
    Partial,
    Super,
    Traced,
    Unknown,
    Value,
    leaves,
    options,
    text_of,
)

Handler = Callable[[Machine, Arguments, Node], Value]
HANDLERS: dict[str, tuple[Handler, int]] = {}
"""For each function, its model and the positional arguments that the model needs."""
_MAX_RANGE = 8


def _models(*names: str, needs: int = 1) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update({name if "." in name else f"builtins.{name}": (handler, needs) for name in names})
        return handler

    return register


def _written(node: Node, index: int) -> Node:
    """The expression of an argument."""
    return node.args[index] if isinstance(node, ast.Call) and index < len(node.args) else node


def _elements(m: Machine, arguments: Arguments, node: Node, index: int = 0) -> list[Entry]:
    return sequences.elements(m, arguments.positional[index], _written(node, index), node)


def _demand_each(m: Machine, need: Need, values: list[Value], node: Node) -> None:
    for option in (option for value in values for option in options(value)):
        if isinstance(option, Traced):
            m.demand(need, option, node, node)


def _after_demand(m: Machine, values: list[Value], node: Node) -> Value:
    """A number that Python worked out. Where that stopped the trace, what follows is not blamed again."""
    return graph.concrete_result(m, [v for v in values if isinstance(v, Config | Unknown)], node, tensor=False)


def _collect(kind: CollectionType) -> Handler:
    def collect(m: Machine, arguments: Arguments, node: Node) -> Value:
        return Collection(kind, _elements(m, arguments, node) if arguments.positional else [], m.site(node))

    return collect


_models("list", "collections.deque", needs=0)(_collect("list"))
_models("tuple", needs=0)(_collect("tuple"))
_models("set", "frozenset", needs=0)(_collect("set"))
_models("iter")(_collect("iterator"))


@_models("dict", "collections.OrderedDict", needs=0)
def _dict(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = containers.pairs(m, arguments.positional[0], node) if arguments.positional else []
    written = {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}
    entries += [Entry(v, Const(key), site=m.site(written.get(key, node))) for key, v in arguments.keywords.items()]
    entries += [Entry(Config(nullable=True), Config(plain=True), repeated=True)] * arguments.open
    return Collection("dict", entries, m.site(node))


@_models("reversed")
def _reversed(m: Machine, arguments: Arguments, node: Node) -> Value:
    return Collection("iterator", _elements(m, arguments, node)[::-1], m.site(node))


@_models("sorted")
def _sorted(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = _elements(m, arguments, node)
    if not arguments.keywords and all(text_of(entry.value) for entry in entries):
        entries.sort(key=lambda entry: text_of(entry.value) or "")
    return Collection("list", entries, m.site(node))


@_models("filter", needs=2)
def _filter(m: Machine, arguments: Arguments, node: Node) -> Value:
    def kept(entry: Entry) -> Entry:
        test = arguments.positional[0]
        verdict = entry.value if test is NONE else m.call(test, Arguments([entry.value], {}), node)
        return entry._replace(when=m.conditions.both(entry.when, operators.truth(m, verdict, node, node)))

    return Collection("iterator", [kept(entry) for entry in _elements(m, arguments, node, 1)], m.site(node))


@_models("itertools.chain")
def _chain(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = [entry for index in range(len(arguments.positional)) for entry in _elements(m, arguments, node, index)]
    return Collection("iterator", entries, m.site(node))


@_models("itertools.chain.from_iterable")
def _flatten(m: Machine, arguments: Arguments, node: Node) -> Value:
    entries = [
        inner._replace(when=m.conditions.both(outer.when, inner.when), repeated=outer.repeated or inner.repeated)
        for outer in _elements(m, arguments, node)
        for inner in sequences.elements(m, outer.value, _written(node, 0), node)
    ]
    return Collection("iterator", entries[: sequences.MAX_UNROLLED], m.site(node))


@_models("itertools.product", "itertools.combinations", "itertools.permutations", "itertools.pairwise")
def _groups(m: Machine, arguments: Arguments, node: Node) -> Value:
    members = [entry for index in range(len(arguments.positional)) for entry in _elements(m, arguments, node, index)]
    group = Collection("tuple", [Entry(sequences.typical(m, members), repeated=True)])
    return Collection("iterator", [Entry(group, repeated=True)], m.site(node))


@_models("divmod", needs=2)
def _divmod(m: Machine, arguments: Arguments, node: Node) -> Value:
    _demand_each(m, Need.NUMBER, arguments.positional, node)
    return _after_demand(m, arguments.positional, node)


def _zipped(m: Machine, columns: list[list[Entry]]) -> list[Entry]:
    exact = [len(column) for column in columns if sequences.is_exact(m, column)]
    rows = []
    for index in range(min(exact, default=1)):
        cells = [c[index].value if sequences.is_exact(m, c) else sequences.typical(m, c) for c in columns]
        rows.append(Entry(sequences.tuple_of(*cells), repeated=not exact))
    return rows


@_models("zip", "itertools.zip_longest")
def _zip(m: Machine, arguments: Arguments, node: Node) -> Value:
    columns = [_elements(m, arguments, node, index) for index in range(len(arguments.positional))]
    return Collection("iterator", _zipped(m, columns), m.site(node))


@_models("enumerate")
def _enumerate(m: Machine, arguments: Arguments, node: Node) -> Value:
    start = arguments.get(1, "start") or Const(0)
    number = start.value if isinstance(start, Const) and isinstance(start.value, int) else None
    numbered = []
    for entry in _elements(m, arguments, node):
        index = Config(plain=True) if number is None or entry.repeated else Const(number)
        numbered.append(entry._replace(value=sequences.tuple_of(index, entry.value)))
        number = number + 1 if number is not None and sequences.is_exact(m, [entry]) else None
    return Collection("iterator", numbered, m.site(node))


@_models("map", needs=2)
def _map(m: Machine, arguments: Arguments, node: Node) -> Value:
    columns = [_elements(m, arguments, node, index) for index in range(1, len(arguments.positional))]
    entries = []
    for row in _zipped(m, columns):
        cells = [cell.value for cell in sequences.elements(m, row.value, node, node)]
        entries.append(row._replace(value=m.call(arguments.positional[0], Arguments(cells, {}), node)))
    return Collection("iterator", entries, m.site(node))


@_models("functools.reduce", needs=2)
def _reduce(m: Machine, arguments: Arguments, node: Node) -> Value:
    values = [*arguments.positional[2:], *(entry.value for entry in _elements(m, arguments, node, 1))]
    total = values[0] if values else Config()
    for value in values[1:] or values:
        total = m.call(arguments.positional[0], Arguments([total, value], {}), node)
    return total


@_models("next")
def _next(m: Machine, arguments: Arguments, node: Node) -> Value:
    return sequences.lookup(m, Collection("list", _elements(m, arguments, node)), Const(0), node)


@_models("range")
def _range(m: Machine, arguments: Arguments, node: Node) -> Value:
    _demand_each(m, Need.INDEX, arguments.positional, node)
    bounds = [b.value for b in arguments.positional if isinstance(b, Const) and isinstance(b.value, int)]
    if len(bounds) == len(arguments.positional) <= 3 and bounds[2:] != [0] and not range(*bounds)[_MAX_RANGE:]:
        return Collection("list", [Entry(Const(index)) for index in range(*bounds)], m.site(node))
    return Collection("list", [Entry(Config(plain=True), repeated=True)], m.site(node))


@_models("len")
def _len(m: Machine, arguments: Arguments, node: Node) -> Value:
    def length(value: Value) -> Value:
        if isinstance(value, Module) and value.lineage & libraries.CONTAINERS:
            m.events.add(ModuleUse(m.site(node), value, "__len__"))
            value = hierarchy.child_table(m, value)
        if isinstance(value, Traced):
            m.demand(Need.LENGTH, value, node, node)
        elif isinstance(value, Collection):
            entries = [entry for entry in value.entries if m.possible(entry.when)]
            if sequences.is_exact(m, entries):
                return Const(len(entries))
        return m.memo.setdefault((value, "length"), Config(plain=True))

    return m.each(arguments.positional[0], length)


@_models("int", "float", "round", "complex")
def _number(m: Machine, arguments: Arguments, node: Node) -> Value:
    _demand_each(m, Need.NUMBER, arguments.positional[:1], node)
    return _after_demand(m, arguments.positional, node)


@_models("bool")
def _bool(m: Machine, arguments: Arguments, node: Node) -> Value:
    return m.boolean(operators.truth(m, arguments.positional[0], node, node))


@_models("any", "all")
def _any_or_all(m: Machine, arguments: Arguments, node: Node) -> Value:
    for entry in _elements(m, arguments, node):
        operators.truth(m, entry.value, node, node)
    return Config(plain=True)


@_models("max", "min")
def _extreme(m: Machine, arguments: Arguments, node: Node) -> Value:
    values = arguments.positional
    if len(values) == 1:
        values = [entry.value for entry in _elements(m, arguments, node)]
    has_stopped = len(arguments.positional) == 1 and isinstance(arguments.positional[0], Traced)
    if "key" not in arguments.keywords and not has_stopped:
        _demand_each(m, Need.TRUTH, values, node)
    return _after_demand(m, values, node)


@_models("sum")
def _total(m: Machine, arguments: Arguments, node: Node) -> Value:
    total = arguments.get(1, "start") or Config(plain=True)
    for entry in _elements(m, arguments, node):
        total = operators.arithmetic(m, ast.Add(), [total, entry.value], node)
    return total


@_models("abs", "pow", "operator.add", "operator.mul", "operator.sub")
def _operator(m: Machine, arguments: Arguments, node: Node) -> Value:
    return operators.arithmetic(m, ast.Pow(), arguments.positional, node)


@_models("str", "repr", "format", "print", "id", "hash", "warnings.warn", needs=0)
def _text(m: Machine, arguments: Arguments, node: Node) -> Value:
    first = arguments.positional[0] if len(arguments.positional) == 1 else None
    if isinstance(first, Const) and isinstance(first.value, str | int):
        return Const(str(first.value))
    return m.memo.setdefault((first, "text"), Config(plain=True)) if first else Config(plain=True)


@_models("slice")
def _slice(m: Machine, arguments: Arguments, node: Node) -> Value:
    bounds = [NONE] * (len(arguments.positional) == 1) + arguments.positional + [NONE, NONE]
    return Collection("slice", [Entry(bound) for bound in bounds[:3]])


@_models("isinstance", needs=2)
def _isinstance(m: Machine, arguments: Arguments, node: Node) -> Value:
    return type_tests.is_instance(m, arguments.positional[0], list(leaves(arguments.positional[1])), node)


@_models("hasattr", needs=2)
def _hasattr(m: Machine, arguments: Arguments, node: Node) -> Value:
    return m.boolean(m.where(arguments.positional[0], lambda v: type_tests.has(m, v, arguments.positional[1])))


@_models("getattr", needs=2)
def _getattr(m: Machine, arguments: Arguments, node: Node) -> Value:
    value, name, *default = arguments.positional
    present = m.where(value, lambda option: type_tests.has(m, option, name)) if default else ALWAYS
    return m.branch(present, lambda: attributes.computed_attribute(m, value, name, node), lambda: default[0])


@_models("setattr", needs=3)
def _setattr(m: Machine, arguments: Arguments, node: Node) -> Value:
    target, name, value = arguments.positional[:3]
    attributes.set_computed_attribute(m, target, name, value, node)
    return NONE


@_models("callable")
def _callable(m: Machine, arguments: Arguments, node: Node) -> Value:
    def test(value: Value) -> Condition:
        if isinstance(value, Config | Unknown):
            return m.fact(value, "callable")
        return NEVER if isinstance(value, Const | Collection) else ALWAYS

    return m.boolean(m.where(arguments.positional[0], test))


@_models("type")
def _type(m: Machine, arguments: Arguments, node: Node) -> Value:
    value = arguments.positional[0]
    return value.cls if isinstance(value, Instance) and value.cls else Config()


@_models("super", needs=0)
def _super(m: Machine, arguments: Arguments, node: Node) -> Value:
    function, receiver = m.frame.function, arguments.get(1, "") or m.frame.owner
    after = arguments.get(0, "") or (function and function.owner)
    if receiver and isinstance(after, Class):
        return Super(receiver, after)
    return Unknown("`super()` could not be resolved")


@_models("functools.partial")
def _partial(m: Machine, arguments: Arguments, node: Node) -> Value:
    return Partial(arguments.positional[0], arguments._replace(positional=arguments.positional[1:]))


@_models("typing.cast", "torch.jit.annotate", needs=2)
def _cast(m: Machine, arguments: Arguments, node: Node) -> Value:
    return arguments.positional[1]


@_models("copy.deepcopy", "copy.copy")
def _copy(m: Machine, arguments: Arguments, node: Node) -> Value:
    def copied(value: Value) -> Value:
        if isinstance(value, Module):
            given = value.arguments or Arguments([], {})
            below = given._replace(positional=[copied(argument) for argument in given.positional])
            return modules.construct(m, value.cls, value.library, below, node)
        if isinstance(value, Collection):
            return Collection(value.type, [e._replace(value=copied(e.value)) for e in value.entries], m.site(node))
        return graph.opaque_result(m, "copy", Arguments([value], {}), node) if isinstance(value, Traced) else value

    return m.each(arguments.positional[0], copied)
