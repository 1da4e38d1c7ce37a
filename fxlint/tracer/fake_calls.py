"""The calls into Python's and torch's libraries that a fake tensor cannot serve, or serves in a way of its own."""

from __future__ import annotations

from fxlint.index.search import scopes_where
from fxlint.knowledge import arrays, exporting, proxies
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.trace import elements, flow, tree
from fxlint.trace.arguments import numpy_kind
from fxlint.trace.capture import Undecided
from fxlint.trace.record import Need, Obstacle
from fxlint.trace.values import (
    Arguments,
    Collection,
    Config,
    Const,
    Instance,
    Module,
    Op,
    Tensor,
    Traced,
    is_none,
    leaves,
    options,
)
from fxlint.tracer import graph, rejections
from fxlint.tracer.machine import Machine, Node

_FROM_NUMBERS = proxies.COPYING_DATA | proxies.LEGACY_CONSTRUCTORS - {"torch.autograd.Variable"}


def check_node(m: Machine, node: Traced) -> None:
    """Note an operation that needs the data of its operands, or the number of their rows."""
    name = elements.full_name(node)
    if not (words := exporting.words_of(name)) or exporting.is_distribution(name):
        return
    sources = flow.traced_in(node.inputs[:1])
    stops = elements.holds_for(words.get("stops"), node)
    if not stops and "needs-rows" in words and any(each.selection for each in sources):
        stops = elements.holds_for(words["needs-rows"], node) or None
    if stops:
        _reject(m, name, node, node.site.node)
        m.memo[node, "is refused"] = node
    elif stops is None:
        m.events.add(Undecided(node.site, "needs data for some arguments"))


def check_layer(m: Machine, layer: Module, arguments: Arguments, node: Node) -> None:
    """A transformer looks at its mask to see whether that is causal."""
    for name in (each for each in layer.lineage if each.startswith("torch.nn.")):
        for at, mask, told_at, told in exporting.COMPARING_MASKS.get(name.rpartition(".")[2], ()):
            given, answer = arguments.get(at, mask), arguments.get(told_at, told)
            if given and not arguments.open and (answer is None or is_none(answer)):
                rejections.reject(m, Obstacle.LIBRARY_CALL, name, options(m.narrow(graph.faked(m, given, node))), node)


def check_builtin_method(m: Machine, receiver: Value, name: str, arguments: Arguments, node: Node) -> None:
    if isinstance(receiver, Module):
        if name in exporting.SWAPPING_WEIGHTS and m.tracing and tree.has_parameters(receiver, m.ready):
            _reject(m, f"torch.nn.Module.{name}", graph.parameter_node(m, name, node), node)
        elif name == "register_buffer" and m.tracing:
            m.events.add(Undecided(m.site(node), "adds a buffer during the capture, which the program may mistake"))
    elif isinstance(receiver, Instance) and name == "__init__":
        for base in sorted(filter(exporting.is_distribution, receiver.lineage)):
            _validate(m, base, arguments, node)


def check_method(m: Machine, receiver: Value, name: str, arguments: Arguments, node: Node) -> None:
    """A distribution that checks its arguments also checks the values that it is asked about."""
    for option in options(receiver) if name in exporting.VALIDATING_METHODS and arguments.all else ():
        if made := m.memo.get((option, "validates")):
            assert isinstance(made, Const)
            if not (isinstance(option, Traced) and option.site.in_graph):  # That has stopped the capture already.
                rejections.reject(m, Obstacle.LIBRARY_CALL, f"{made.value}.{name}", options(arguments.all[0]), node)


def result(m: Machine, name: str, arguments: Arguments, node: Node) -> Value | None:
    package, _, last = name.rpartition(".")
    if exporting.is_distribution(name):
        is_checked = _validate(m, name, arguments, node)
        made = graph.record(m, Op.FUNCTION, name, arguments, node, Kind.TENSOR, tensor=True)
        m.memo.update({(each, "validates"): Const(name) for each in options(made) if is_checked})
        return made
    if not m.tracing or not arguments.all:
        return None
    first = arguments.all[0]
    if name in ("builtins.max", "builtins.min"):
        return _extreme(m, last, arguments, node)
    if name == "builtins.round" and all(isinstance(e, Traced) and e.kind is Kind.NUMBER for e in options(first)):
        return graph.record(m, Op.FUNCTION, name, arguments, node, Kind.NUMBER, tensor=False)
    if package == "math" and last not in exporting.SYMBOLIC_MATH:
        m.demand(Need.NUMBER, first, node, node)
        return Config(plain=True) if flow.traced_in([first]) else None
    if package == "numpy":
        for each in (each for each in flow.traced_in([first]) if each.kind is Kind.NUMBER):
            m.demand(Need.NUMBER, each, node, node)
    if name == "torch._assert":
        m.demand(Need.TRUTH, first, node, node)
    if name in proxies.CHECKS:
        note_checked(m, first)
    if name == "copy.deepcopy":
        _check_copy(m, first, node)
    if name == "torch.autograd.grad":
        rejections.reject(m, Obstacle.LIBRARY_CALL, name, flow.traced_in([first]), node)
    return _tensor_of(m, name, arguments, node) if name in _FROM_NUMBERS else None


def note_checked(m: Machine, condition: Value) -> None:
    """The solver learns from a check, so that a later test of the same numbers may have an answer."""
    m.memo.update({(each, "checked"): condition for each in _numbers_behind(condition)})


def is_checked(m: Machine, value: Traced) -> bool:
    return any((each, "checked") in m.memo for each in _numbers_behind(value))


def _numbers_behind(value: Value) -> list[Traced]:
    """The numbers that a value is computed from, and the selections whose rows they count."""
    found = [each for each in flow.traced_in([value]) if each.kind is Kind.NUMBER]
    for each in found:
        sources = flow.traced_in(each.inputs) if each.kind is Kind.NUMBER else ()
        more = (one if one.kind is Kind.NUMBER else one.selection for one in sources)
        found += [one for one in more if one and one not in found]
    return found


def _reject(m: Machine, name: str, value: Traced, node: Node) -> None:
    rejections.reject(m, Obstacle.LIBRARY_CALL, name, [value], node)


def _validate(m: Machine, name: str, arguments: Arguments, node: Node) -> bool:
    """Whether a distribution checks its arguments. One that is given a fake tensor then stops the capture."""
    switch = arguments.keywords.get("validate_args")
    if arguments.open or not (switch is None or is_none(switch) or getattr(switch, "value", None) is True):
        return False
    word = exporting.NO_VALIDATION
    if any(scopes_where(m.symbols.project, m.scope, [word], lambda unit: unit.uses.mentions(word))):
        m.events.add(Undecided(m.site(node), "checks its arguments, unless the project has turned that off"))
        return False
    if m.tracing and "stops" in exporting.words_of(name):
        given = [each for value in arguments.all for each in options(m.narrow(value))]
        fakes = [graph.faked(m, each, node) if m.given_tracer.records([each]) else each for each in given]
        rejections.reject(m, Obstacle.LIBRARY_CALL, name, fakes, node)
    return True


def _extreme(m: Machine, name: str, arguments: Arguments, node: Node) -> Value | None:
    given = arguments.positional
    is_list = len(given) == 1 and isinstance(given[0], Collection)
    is_new = m.symbols.project.environment(m.scope).torch_version >= exporting.REPLACES_MAX_SINCE
    traced = flow.traced_in(given)
    if not (is_new and traced and (is_list or len(given) == 2)) or arguments.keywords:
        return None
    kinds = {each.kind for each in traced}
    kind = next((each for each in (Kind.TENSOR, Kind.UNKNOWN) if each in kinds), Kind.NUMBER)
    if kind is Kind.NUMBER and not all(each.is_size for each in traced):  # That works for integers alone.
        if any(type(getattr(each, "value", None)) is float for value in given for each in leaves(value)):
            return None
        m.events.add(Undecided(m.site(node), "needs data, unless it compares integers"))
    return graph.record(m, Op.FUNCTION, f"builtins.{name}", arguments, node, kind, tensor=False)


def _check_copy(m: Machine, value: Value, node: Node) -> None:
    for each in leaves(value):
        if isinstance(each, Module) and tree.has_parameters(each, m.ready):
            _reject(m, "copy.deepcopy", graph.parameter_node(m, "copy", node), node)
        elif isinstance(each, Traced) and each.kind is Kind.TENSOR:
            _reject(m, "copy.deepcopy", each, node)


def _tensor_of(m: Machine, name: str, arguments: Arguments, node: Node) -> Value | None:
    """A tensor of one number keeps its value. One of several is as fake as any other."""
    data = arguments.all[0]
    parts = leaves(data)
    if isinstance(data, Collection):
        tensors = (each for each in parts if isinstance(each, Traced) and each.kind is Kind.TENSOR)
        rejections.reject(m, Obstacle.LIBRARY_CALL, name, tensors, node)
    is_shape = any((each, "is a shape") in m.memo for each in options(data)) or numpy_kind(data) == arrays.ARRAY
    if is_shape or (isinstance(data, Collection) and len(parts) > 1) or name == "torch.from_numpy":
        return graph.add_node(m, Op.FUNCTION, name, arguments, node, Kind.TENSOR)
    return None if flow.traced_in([data]) else Tensor(m.site(node))
