"""The builtins that compute with numbers and inspect objects."""

from __future__ import annotations

import ast

from fxlint.budget import MAX_PARSED_DIGITS
from fxlint.knowledge import libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Library, Value
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.record import ModuleUse, Need
from fxlint.trace.values import (
    FALSE,
    NONE,
    TRUE,
    Arguments,
    Collection,
    Config,
    Const,
    Entry,
    Instance,
    Module,
    Op,
    Partial,
    Super,
    Traced,
    Unknown,
    leaves,
)
from fxlint.tracer import attributes, graph, hierarchy, modules, operators, sequences, type_tests
from fxlint.tracer.handlers import Handler, Handlers
from fxlint.tracer.machine import Machine, Node
from fxlint.tracer.sequences import argument_elements

HANDLERS = Handlers()


def _demand_each(m: Machine, need: Need, values: list[Value], node: Node) -> None:
    for value in values:
        m.demand(need, value, node, node)


def _after_demand(m: Machine, values: list[Value], node: Node) -> Value:
    """A number that Python worked out. Where that stopped the trace, what follows is not blamed again."""
    return graph.concrete_result(m, [v for v in values if isinstance(v, (Config, Unknown))], node, tensor=False)


@HANDLERS.models("eval", "locals", needs=0)
def _of_any_variable(m: Machine, arguments: Arguments, node: Node) -> Value:
    return Unknown("it may be any variable") if m.tracing else Config(nullable=True)


@HANDLERS.models("divmod", needs=2)
def _divmod(m: Machine, arguments: Arguments, node: Node) -> Value:
    _demand_each(m, Need.NUMBER, arguments.positional, node)
    return _after_demand(m, arguments.positional, node)


@HANDLERS.models("range")
def _range(m: Machine, arguments: Arguments, node: Node) -> Value:
    _demand_each(m, Need.INDEX, arguments.positional, node)
    bounds = [b.value for b in arguments.positional if isinstance(b, Const) and isinstance(b.value, int)]
    longest = m.given_tracer.longest_range
    if len(bounds) == len(arguments.positional) <= 3 and bounds[2:] != [0]:
        if not range(*bounds)[longest:]:
            return Collection("list", [Entry(Const(index)) for index in range(*bounds)], m.site(node))
        m.approximate(f"the limit of {longest} numbers in a range", is_loss=False)
    return Collection("list", [Entry(Config(plain=True), repeated=True)], m.site(node))


@HANDLERS.models("len")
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


@HANDLERS.models("int")
def _integer(m: Machine, arguments: Arguments, node: Node) -> Value:
    """A switch that is read from the environment stays known."""
    given = arguments.all[0].value if len(arguments.all) == 1 and isinstance(arguments.all[0], Const) else None
    if isinstance(given, int) or (isinstance(given, str) and given.isdecimal() and len(given) < MAX_PARSED_DIGITS):
        return Const(int(given))
    return _number(m, arguments, node)


@HANDLERS.models("float", "round", "complex")
def _number(m: Machine, arguments: Arguments, node: Node) -> Value:
    _demand_each(m, Need.NUMBER, arguments.positional[:1], node)
    return _after_demand(m, arguments.positional, node)


@HANDLERS.models("bool")
def _bool(m: Machine, arguments: Arguments, node: Node) -> Value:
    return m.boolean(operators.truth(m, arguments.positional[0], node, node))


def _quantifier(settling: Const) -> Handler:
    """`any` is settled by one true element, and `all` by one false."""

    def quantify(m: Machine, arguments: Arguments, node: Node) -> Value:
        entries = argument_elements(m, arguments, node)
        tests = [operators.truth(m, entry.value, node, node) for entry in entries]
        if any(test > ALWAYS for test in tests) or not sequences.is_exact(m, entries):
            return Config(plain=True)
        return m.boolean(ALWAYS if (settling.value in tests) == settling.value else NEVER)

    return quantify


HANDLERS.models("any")(_quantifier(TRUE))
HANDLERS.models("all")(_quantifier(FALSE))


@HANDLERS.models("max", "min")
def _extreme(m: Machine, arguments: Arguments, node: Node) -> Value:
    given = arguments.positional
    source = given[0] if len(given) == 1 else sequences.tuple_of(*given)
    entries = sequences.elements(m, source, sequences.written(node, 0), node)
    sequences.compare_elements(m, source, entries, arguments.keywords.get("key"), node)
    return _after_demand(m, [entry.value for entry in entries], node)


@HANDLERS.models("sum")
def _total(m: Machine, arguments: Arguments, node: Node) -> Value:
    total = arguments.get(1, "start") or Config(plain=True)
    for entry in argument_elements(m, arguments, node):
        total = operators.arithmetic(m, ast.Add(), [total, entry.value], node)
    return total


@HANDLERS.models("abs", "pow", "operator.add", "operator.mul", "operator.sub")
def _operator(m: Machine, arguments: Arguments, node: Node) -> Value:
    return operators.arithmetic(m, ast.Pow(), arguments.positional, node)


@HANDLERS.models("str", "repr", "format", "print", "id", "hash", "warnings.warn", needs=0)
def _text(m: Machine, arguments: Arguments, node: Node) -> Value:
    first = arguments.positional[0] if len(arguments.positional) == 1 else None
    if isinstance(first, Const) and isinstance(first.value, (str, int)):
        return Const(str(first.value))
    return m.memo.setdefault((first, "text"), Config(plain=True)) if first else Config(plain=True)


@HANDLERS.models("slice")
def _slice(m: Machine, arguments: Arguments, node: Node) -> Value:
    given = arguments.positional
    bounds = [NONE, *given, NONE] if len(given) == 1 else [*given, NONE]
    return Collection("slice", [Entry(bound) for bound in bounds[:3]])


@HANDLERS.models("isinstance", needs=2)
def _isinstance(m: Machine, arguments: Arguments, node: Node) -> Value:
    return type_tests.is_instance(m, arguments.positional[0], list(leaves(arguments.positional[1])), node)


@HANDLERS.models("hasattr", needs=2)
def _hasattr(m: Machine, arguments: Arguments, node: Node) -> Value:
    return m.boolean(m.where(arguments.positional[0], lambda v: type_tests.has(m, v, arguments.positional[1])))


@HANDLERS.models("getattr", needs=2)
def _getattr(m: Machine, arguments: Arguments, node: Node) -> Value:
    value, name, *default = arguments.positional
    present = m.where(value, lambda option: type_tests.has(m, option, name)) if default else ALWAYS
    return m.branch(present, lambda: attributes.computed_attribute(m, value, name, node), lambda: default[0])


@HANDLERS.models("setattr", needs=3)
def _setattr(m: Machine, arguments: Arguments, node: Node) -> Value:
    target, name, value = arguments.positional[:3]
    attributes.set_computed_attribute(m, target, name, value, node)
    return NONE


@HANDLERS.models("callable")
def _callable(m: Machine, arguments: Arguments, node: Node) -> Value:
    def test(value: Value) -> Condition:
        if isinstance(value, (Config, Unknown)):
            return m.fact(value, "callable")
        return NEVER if isinstance(value, (Const, Collection)) else ALWAYS

    return m.boolean(m.where(arguments.positional[0], test))


@HANDLERS.models("type")
def _type(m: Machine, arguments: Arguments, node: Node) -> Value:
    value = arguments.positional[0]
    if isinstance(value, Module) and value.library and not value.cls:
        return Library(value.library)
    return value.cls if isinstance(value, Instance) and value.cls else Config()


@HANDLERS.models("super", needs=0)
def _super(m: Machine, arguments: Arguments, node: Node) -> Value:
    function, receiver = m.frame.function, arguments.get(1, "") or m.frame.owner
    after = arguments.get(0, "") or (function and function.owner)
    if receiver and isinstance(after, Class):
        return Super(receiver, after)
    return Unknown("`super()` could not be resolved")


@HANDLERS.models("functools.partial")
def _partial(m: Machine, arguments: Arguments, node: Node) -> Value:
    return Partial(arguments.positional[0], arguments._replace(positional=arguments.positional[1:]))


@HANDLERS.models("typing.cast", "torch.jit.annotate", needs=2)
def _cast(m: Machine, arguments: Arguments, node: Node) -> Value:
    return arguments.positional[1]


@HANDLERS.models("types.SimpleNamespace", needs=0)
def _namespace(m: Machine, arguments: Arguments, node: Node) -> Value:
    if arguments.open or arguments.positional:
        return graph.opaque_result(m, "SimpleNamespace", arguments, node)
    made = Instance(None, libraries.NAMESPACE, m.site(node))
    made.attrs = dict(arguments.keywords)
    return made


@HANDLERS.models("copy.copy", "dataclasses.replace")
def _shallow_copy(m: Machine, arguments: Arguments, node: Node) -> Value:
    def copied(value: Value) -> Value:
        if isinstance(value, Traced) and not arguments.keywords:  # Another Proxy, of the same node.
            twin = graph.typed(graph.add_node(m, Op.COPY, "copy", Arguments([value], {}), node, value.kind), value.hint)
            twin.certain, twin.assigned = value.certain, dict(value.assigned)
            return twin
        if type(value) is Instance and not arguments.open:
            if value.is_symbolic and m.caller:
                m.caller.give_up()
            made = Instance(value.cls, value.library, m.site(node))
            made.attrs = value.attrs | arguments.keywords
            return made
        if isinstance(value, Collection):
            return Collection(value.type, list(value.entries), m.site(node))
        is_plain = not (arguments.keywords or arguments.open)
        return (
            _copy(m, Arguments([value], {}), node) if is_plain else graph.opaque_result(m, "replace", arguments, node)
        )

    return m.each(arguments.positional[0], copied)


@HANDLERS.models("copy.deepcopy")
def _copy(m: Machine, arguments: Arguments, node: Node) -> Value:
    def copied(value: Value) -> Value:
        if isinstance(value, Module):
            if value.is_symbolic and m.caller:
                m.caller.give_up()
            given = value.arguments or Arguments([], {})
            below = given._replace(positional=[copied(argument) for argument in given.positional])
            return modules.construct(m, value.cls, value.library, below, node)
        if isinstance(value, Collection):
            return Collection(value.type, [e._replace(value=copied(e.value)) for e in value.entries], m.site(node))
        return graph.opaque_result(m, "copy", Arguments([value], {}), node) if isinstance(value, Traced) else value

    return m.each(arguments.positional[0], copied)
