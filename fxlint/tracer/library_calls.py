"""Calls into torch, TorchRec and other libraries that are known by name."""

from __future__ import annotations

from fxlint.knowledge import arrays, gradients, libraries, operations, proxies, torch_layers
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Library, Value
from fxlint.program.hints import Hint
from fxlint.trace.arguments import numpy_kind
from fxlint.trace.record import LibraryCall, Mutation, UnreadCall
from fxlint.trace.values import (
    FALSE,
    NONE,
    Arguments,
    Collection,
    Config,
    Const,
    Entry,
    Instance,
    Method,
    Module,
    Op,
    Parameter,
    Tensor,
    Traced,
    is_data,
    leaves,
    options,
)
from fxlint.tracer import (
    environ,
    graph,
    iterable_builtins,
    modules,
    operators,
    python_builtins,
    rejections,
    sequences,
    transforms,
    type_tests,
    wrappers,
)
from fxlint.tracer.machine import Habit, Machine, Node

_HANDLERS = python_builtins.HANDLERS | iterable_builtins.HANDLERS | environ.HANDLERS


def call_library(m: Machine, name: str, arguments: Arguments, node: Node) -> Value:
    if m.tracing:
        if (m.symbols.is_named_leaf(name) and m.has(Habit.KEEPS_DECLARED_LEAVES)) or m.keeps_whole(name):
            return graph.record(m, Op.WRAPPED, name, arguments, node)
        m.given_tracer.check_function(m, name, arguments, node)
    result = _result(m, name, arguments, node)
    if m.tracing:
        m.events.add(LibraryCall(m.site(node), name, arguments, result))
    return result


def tracing_flag(m: Machine, name: str) -> Value | None:
    """The answer of a function that asks whether some tracer or compiler is at work."""
    last = name.rpartition(".")[2]
    if last in proxies.FALSE_WHILE_TRACING and name.startswith("torch"):
        return FALSE
    if last not in proxies.TRUE_WHILE_TRACING or not name.startswith("torch"):
        return None
    is_set = m.tracing and not m.probing and (not name.startswith("torchrec") or m.has(Habit.SETS_TORCHREC_FLAG))
    return m.boolean(m.while_tracing) if is_set else FALSE


def tensor_method(m: Machine, tensor: Value, name: str, arguments: Arguments, node: Node) -> Value:
    """A method of a tensor that is not traced."""
    rejections.check_tensor_method(m, name, arguments, node)
    kind = graph.result_kind(name, len(arguments.all))
    bound = arguments._replace(positional=[tensor, *arguments.positional])
    if graph.changes_in_place(name) and m.tracing:
        m.events.add(Mutation(m.site(node), tensor))
    return graph.record(m, Op.METHOD, name, bound, node, kind, tensor=kind is Kind.TENSOR)


def _result(m: Machine, name: str, arguments: Arguments, node: Node) -> Value:
    if known := m.given_tracer.call_library(m, name, arguments, node):
        return known
    if name in _HANDLERS:
        handler, needs = _HANDLERS[name]
        if len(arguments.positional) >= needs and not arguments.rest:
            return handler(m, arguments, node)
    package, _, last = name.rpartition(".")
    first = arguments.all[0] if arguments.all else None
    if last.startswith("has_torch_function") and package.startswith("torch"):
        return m.boolean(m.conditions.both(graph.any_traced(m, arguments.all), m.while_tracing))
    if flag := tracing_flag(m, name):
        return flag
    if transformed := transforms.result(m, name, arguments, node):
        return transformed
    if m.keeps_wrappers and name in wrappers.PARALLEL:
        return modules.construct(m, None, name, arguments, node)
    if name in torch_layers.RETURNING_THEIR_ARGUMENT and first:
        return arguments.get(0, "module") or first
    if libraries.is_module_class(name):
        return modules.construct(m, None, name, arguments, node)
    is_of_a_module = libraries.is_module_class(package) or package in wrappers.PARALLEL
    if is_of_a_module and isinstance(first, Instance):  # as in nn.Module.__init__(self)
        return m.call(Method(first, last), arguments._replace(positional=arguments.positional[1:]), node)
    if libraries.is_module_class(package) and not last.endswith("_mask"):  # as in nn.Embedding.from_pretrained
        return Module(None, package, m.site(node))
    if name in libraries.JAGGED or package in libraries.JAGGED:
        op = Op.CONSTRUCT if name in libraries.JAGGED else Op.FUNCTION
        return graph.record(m, op, name.partition(".")[2], arguments, node, Kind.JAGGED, tensor=False)
    if package == "math":
        return graph.record(m, Op.FUNCTION, name, arguments, node, Kind.NUMBER, tensor=False)
    if name.startswith("einops.") and first:
        return _einops_function(m, name, arguments, node)
    if name.startswith("torch."):
        return _torch_function(m, name, arguments, node)
    if name.partition(".")[0] not in libraries.NEVER_READ and not libraries.is_known_by_name(name):
        m.events.add(UnreadCall(m.site(node)))
    result = graph.opaque_result(m, name, arguments, node)
    if isinstance(result, Config) and (kind := name if name in libraries.TABLE_CONFIGS else _of_numpy(name, arguments)):
        result.hint = Hint(kind, None)
    return result


def _of_numpy(name: str, arguments: Arguments) -> str | None:
    """NumPy gives a tensor back for a tensor."""
    kind = arrays.RESULTS.get(name)
    if kind is None or not all(map(is_data, arguments.all)):
        return None
    given = [option for value in arguments.positional[:1] for option in options(value)]
    if kind != arrays.FLOAT or name == "numpy.mean":
        return kind
    if any(isinstance(each, Collection) or numpy_kind(each) == arrays.ARRAY for each in given):
        return arrays.ARRAY
    settings = (each for each in given if isinstance(each, Config))
    are_numbers = all(each.hint.name in ("int", "float", kind) if each.hint else each.plain for each in settings)
    return kind if are_numbers else arrays.FLOAT_OR_ARRAY


def _einops_function(m: Machine, name: str, arguments: Arguments, node: Node) -> Value:
    last = name.rpartition(".")[2]
    # einops takes a tensor or a list of them, and refuses a Proxy in either place.
    for option in leaves(arguments.all[0]):
        if isinstance(option, Traced):
            option.certain = True
    if last not in ("rearrange", "repeat", "reduce", "einsum", "pack", "unpack"):
        return graph.opaque_result(m, name, arguments, node)
    result = graph.record(m, Op.FUNCTION, name, arguments, node, Kind.TENSOR, tensor=True)
    if last == "unpack":
        return Collection("list", [Entry(result, repeated=True)], m.site(node))
    return sequences.tuple_of(result, Config()) if last == "pack" else result


def _torch_function(m: Machine, name: str, arguments: Arguments, node: Node) -> Value:
    package, _, last = name.rpartition(".")
    if package == "torch.nn" and last in ("Parameter", "Buffer"):
        if m.tracing and m.certain(graph.any_traced(m, arguments.all[:1])):  # It hands a Proxy back.
            return graph.add_node(m, Op.FUNCTION, name, arguments, node, Kind.TENSOR)
        return Parameter(m.site(node)) if last == "Parameter" else Tensor(m.site(node), is_buffer=True)
    if last in gradients.CONTEXTS or package == "torch.nn.init":
        return Config()
    if not arguments.positional:
        return graph.record(
            m, Op.FUNCTION, name, arguments, node, Kind.TENSOR, tensor=not last.startswith(operations.NOT_TENSORS)
        )
    first, rest = arguments.positional[0], arguments.positional[1:]
    if name in ("torch.is_tensor", "torch.jit.isinstance"):
        return type_tests.is_instance(m, first, rest or [Library("torch.Tensor")], node)
    if name == "torch.utils.checkpoint.checkpoint":
        return m.call(first, Arguments(rest, {}, arguments.open, arguments.rest), node)
    takes_a_tensor = package in ("torch", "torch.nn.functional", "torch.Tensor", "torch.masked")
    if (takes_a_tensor and last not in operations.TAKING_SEQUENCES) or last == "pack_padded_sequence":
        graph.used_as_tensor(first)
    if m.tracing and (graph.changes_in_place(last) or "out" in arguments.keywords):
        m.events.add(Mutation(m.site(node), arguments.keywords.get("out", first)))
    graph.note_inplace(m, arguments.keywords.get("inplace"), first, node)
    kind = graph.result_kind(last, len(arguments.all) - 1)
    # A list that is filled with Proxies holds none only where it is empty, and joining that gives no real tensor.
    joins_proxies = name in operations.JOINING and any(isinstance(leaf, Traced) for leaf in leaves(first))
    is_tensor = None if joins_proxies else not last.startswith(operations.NOT_TENSORS)
    result = graph.record(m, Op.FUNCTION, name, arguments, node, kind, tensor=is_tensor)
    if last != "_assert":
        return result
    if all(isinstance(option, Const) for option in options(first)):
        m.path = m.require(operators.truth(m, first, node, node), node) or m.path
    return NONE
