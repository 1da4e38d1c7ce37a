"""The library calls that raise when given a Proxy, instead of handing it to the tracer.

torch finds a Proxy only where its argument parser looks for one. Each case here was probed with the real tracer.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from fxlint.knowledge import exporting, libraries, objects, operations, proxies, refusals, torch_layers
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Value
from fxlint.trace import flow
from fxlint.trace.arguments import numpy_kind, unstorable
from fxlint.trace.record import Frame, Obstacle, Rejection, Site
from fxlint.trace.values import NONE, Arguments, Collection, Module, Op, Tensor, Traced, Unknown, leaves, options
from fxlint.tracer.machine import Machine, Node

_ALWAYS_RECORDED = (Op.METHOD, Op.ITEM, Op.OPERATOR, Op.WRAPPED)
_TAKING_IT_APART = objects.MAKING_TUPLES | {
    "torch.nn.utils.rnn.pad_sequence",
    "dataclasses.replace",
    "dataclasses.asdict",
}
_SIGNS = {"Add": "`+`", "Sub": "`-`", "Mult": "`*`", "Div": "`/`"}


def reject(m: Machine, obstacle: Obstacle, subject: str, values: Iterable[Value], place: Site | Node) -> None:
    """Note that tracing stops, if any of the values is traced."""
    for value in values:
        if isinstance(value, Traced) and value.site.in_graph and m.refuses(obstacle):
            site = place if isinstance(place, Site) else m.site(place)
            m.events.add(Rejection(site, obstacle, subject, m.when_met(value), value))


def check_arguments(m: Machine, node: Traced) -> None:
    """What becomes an argument of a node must be something that a graph can hold."""
    given = node.inputs
    if node.op is Op.OPERATOR and not isinstance(given[0], Traced) and len(given) > 1:
        # The left operand goes first. NumPy then takes the Proxy for an array, and any other class may know better.
        found = f"a NumPy value on the left of {_SIGNS.get(node.name, 'an operator')}" if numpy_kind(given[0]) else None
    else:
        found = next(filter(None, map(unstorable, given)), None)
    if found and _is_recorded(node):
        # A leaf becomes a node even if its input turns out to be a list of Proxies.
        is_leaf = node.op in (Op.WRAPPED, Op.MODULE)
        reject(m, Obstacle.ARGUMENT, found, [node] if is_leaf else flow.traced_in(given)[:1], node.site)


def _is_recorded(node: Traced) -> bool:
    """Whether the real graph is sure to have a node for it."""
    if node.op is Op.FUNCTION:
        package, _, last = node.name.rpartition(".")
        return package in ("torch", "torch.nn.functional") and last not in ("cond", "while_loop")
    if node.op is Op.WRAPPED and any(
        getattr(each, "library", None) for each in node.inputs if type(each) is Collection
    ):
        # fx does not look for a Proxy inside a container that it does not know.
        return bool(flow.traced_in(each for each in node.inputs if not getattr(each, "library", None)))
    return not node.module.is_opaque if node.op is Op.MODULE else node.op in _ALWAYS_RECORDED


def check_transformed(m: Machine, transform: str, arguments: Arguments, node: Node) -> None:
    reject(m, Obstacle.TRANSFORMED, transform, _inside(m, arguments.all), node)


def check_function(m: Machine, name: str, arguments: Arguments, node: Node) -> None:
    given = arguments.all
    if not given:
        return
    count = len(m.events.all(Rejection))
    _check_known_function(m, name, arguments, node)
    if count == len(m.events.all(Rejection)) and name not in proxies.COPYING_DATA:
        _check_slots(m, Obstacle.LIBRARY_CALL, name, arguments, node)


def _check_slots(m: Machine, obstacle: Obstacle, name: str, arguments: Arguments, node: Node) -> None:
    """Where torch would find none of the Proxies, or one gets in the way of its finding the first."""
    refused = refusals.refused_slots(m.symbols.project.environment(m.frame.scope).torch_version).get(name)
    if not refused or arguments.open:
        return
    found: dict[str, Sequence[Value]] = {}
    for slot, value in (*enumerate(arguments.positional), *arguments.keywords.items()):
        for option in options(m.narrow(value)):
            if proxies_in := [each for each in _inside(m, [option]) if isinstance(each, (Traced, Unknown))]:
                found[f"{slot}[]" if isinstance(option, Collection) else str(slot)] = proxies_in
    blamed = [slot for slot in found if (f"+{slot}" if "0" in found and slot != "0" else slot) in refused]
    if "0" in found or len(blamed) == len(found):
        reject(m, obstacle, name, [each for slot in blamed[:1] for each in found[slot]], node)


def _check_known_function(m: Machine, name: str, arguments: Arguments, node: Node) -> None:
    given = arguments.all
    package, _, last = name.rpartition(".")
    first = options(m.narrow(given[0]))
    if name in operations.FIRST_PLAIN_ARGUMENT and _has_old_parser(m):
        _check_plain_arguments(m, name, arguments, operations.FIRST_PLAIN_ARGUMENT[name], node)
    elif name in operations.FUNCTIONS_TAKING_SIZES:
        _check_sizes(m, name, arguments, node)
    elif name in proxies.COPYING_DATA:
        _check_copy(m, name, arguments, node)
    elif name in proxies.LEGACY_CONSTRUCTORS:
        reject(m, Obstacle.TENSOR_FROM_TRACED, name, _inside(m, arguments.positional), node)
    elif name in libraries.DTYPE_INFO:
        reject(m, Obstacle.DTYPE_INFO, name, first, node)
    elif name == "copy.deepcopy":  # The Proxy of an attribute has no node of its own to copy.
        read = (v for v in _inside(m, given[:1]) if isinstance(v, Traced) and v.op is Op.ATTRIBUTE)
        reject(m, Obstacle.LIBRARY_CALL, name, read, node)
    elif package == "torch.Tensor" and last not in operations.TENSOR_METHODS_IN_PYTHON:
        reject(m, Obstacle.LIBRARY_CALL, name, first, node)
    elif name in proxies.CHECKS:
        reject(m, Obstacle.ASSERT, name, first, node)
    elif name in proxies.AUTOCAST:
        reject(m, Obstacle.LIBRARY_CALL, name, _inside(m, filter(None, [arguments.get(0, "device_type")])), node)
    elif name == "torch.nn.functional.interpolate":
        size = arguments.get(1, "size")
        if isinstance(size, Collection) and all(isinstance(option, Tensor) for option in first):
            reject(m, Obstacle.LIBRARY_CALL, name, _inside(m, [size]), node)
    elif name in _TAKING_IT_APART:
        reject(m, Obstacle.LIBRARY_CALL, name, first, node)
    elif name == "torch.nn.utils.rnn.pad_packed_sequence":
        if (length := arguments.get(3, "total_length")) and length is not NONE:
            reject(m, Obstacle.LIBRARY_CALL, name, first, node)
    elif package.startswith("torch.distributions") and last == "kl_divergence":  # It goes by their classes.
        reject(
            m, Obstacle.LIBRARY_CALL, name, (v for v in _inside(m, given) if getattr(v, "op", None) is Op.WRAPPED), node
        )
    elif package.partition(".")[0] == "einops" and last in proxies.EINOPS:
        reject(m, Obstacle.LIBRARY_CALL, name, _inside(m, given[:1]), node)
    elif package == "numpy" and last in proxies.NUMPY_CALLING_METHODS:
        reject(m, Obstacle.LIBRARY_CALL, name, _inside(m, (v for v in first if isinstance(v, Collection))), node)
    elif (
        name in proxies.NEEDING_REAL_VALUES
        or name.startswith(("numpy.", "scipy."))
        or (exporting.is_distribution(name) and "validate_args" not in arguments.keywords)
    ):
        reject(m, Obstacle.LIBRARY_CALL, name, _inside(m, given), node)


def check_tensor_method(m: Machine, name: str, arguments: Arguments, node: Node) -> None:
    """A method of a tensor that is not traced."""
    if name in operations.METHODS_TAKING_NO_TENSOR and _has_old_parser(m):
        if name != "view" or [type(each) for each in arguments.all] != [Traced]:
            reject(m, Obstacle.CONCRETE_TENSOR, name, _inside(m, arguments.all), node)
    elif name in operations.METHODS_REFUSING_SIZES:
        _check_sizes(m, name, arguments, node)
    elif name == "new_tensor" and arguments.all:
        _check_copy(m, name, arguments, node)
    elif name in ("type", "new"):
        reject(m, Obstacle.CONCRETE_TENSOR, name, _inside(m, arguments.positional), node)
    elif m.tracing:
        bound = arguments._replace(positional=[NONE, *arguments.positional])
        _check_slots(m, Obstacle.CONCRETE_TENSOR, name, bound, node)


def check_tensor_index(m: Machine, index: Value, node: Node, assigned: Value | None = None) -> None:
    """A subscript of a tensor that is not traced. torch looks for a Proxy everywhere but inside slices."""
    parts = [e.value for e in index.entries] if isinstance(index, Collection) and index.type == "tuple" else [index]
    slices = [part for part in parts if isinstance(part, Collection) and part.type == "slice"]
    others = [part for part in (*parts, assigned) if part and part not in slices]
    if not any(isinstance(value, (Traced, Unknown)) for value in _inside(m, others)):
        reject(m, Obstacle.CONCRETE_TENSOR, "slice", _inside(m, slices), node)


def check_einops_layer(m: Machine, layer: Module, arguments: Arguments, node: Node) -> None:
    """The place to mend is where the layer is built, however many containers the call goes through."""
    assert layer.library
    call = m.site(node)
    traced = [value for value in _inside(m, arguments.all) if isinstance(value, Traced)]
    if traced and m.refuses(Obstacle.LIBRARY_CALL):
        built = layer.site if layer.site and isinstance(layer.site.node, ast.Call) else call
        m.events.add(Rejection(built, Obstacle.LIBRARY_CALL, layer.library, m.graph_path, traced[0], call))


def check_inherited_forward(m: Machine, module: Module, arguments: Arguments, node: Node) -> None:
    """The `forward` of a layer of torch or TorchRec is traced through."""
    for name in sorted(module.lineage & libraries.TORCHREC_UNTRACEABLE):
        reject(m, Obstacle.LIBRARY_CALL, name, _inside(m, arguments.all[:1]), node)
    layers, cls = sorted(module.lineage & torch_layers.CHECKING_RANKS), module.cls
    if not layers or (cls and cls.method("_check_input_dim")):
        return
    site = m.site(node)
    if cls and not cls.method("forward"):
        site = _base_site(cls.actual(), layers[0], site)
    reject(m, Obstacle.RANK_CHECK, layers[0], _inside(m, arguments.all[:1]), site)


def _base_site(cls: Class, layer: str, call: Site) -> Site:
    for heir in cls.mro:
        for base in heir.node.bases:
            if layer.endswith(f".{last_name(base)}"):
                return call._replace(node=base, frame=Frame(heir.scope, caller=call))
    return call


def _check_sizes(m: Machine, name: str, arguments: Arguments, node: Node) -> None:
    """The parser takes a Proxy in first place for the whole size, and then finds arguments left over."""
    if len(arguments.positional) > 1 or (arguments.positional and arguments.rest):
        sizes = [v for v in options(m.narrow(arguments.positional[0])) if isinstance(v, Traced)]
        reject(m, Obstacle.SIZE_ARGUMENTS, name, (v for v in sizes if v.kind is not Kind.SHAPE), node)


def _check_copy(m: Machine, name: str, arguments: Arguments, node: Node) -> None:
    """From torch 2.9, a traced `dtype` or `device` hands the whole call to the tracer."""
    data, *rest = arguments.all
    if not arguments.open and not any(isinstance(value, (Traced, Unknown)) for value in _inside(m, rest)):
        reject(m, Obstacle.TENSOR_FROM_TRACED, name, _inside(m, [data]), node)
    elif _has_old_parser(m):
        reject(m, Obstacle.TENSOR_FROM_TRACED, name, _inside(m, arguments.all), node)


def _has_old_parser(m: Machine) -> bool:
    return m.symbols.project.environment(m.frame.scope).torch_version < operations.PARSES_PROXIES_SINCE


def _check_plain_arguments(m: Machine, name: str, arguments: Arguments, first: int, node: Node) -> None:
    named = (value for key, value in arguments.keywords.items() if key not in proxies.TENSOR_KEYWORDS)
    refused = _inside(m, [*arguments.positional[first:], *(entry.value for entry in arguments.rest), *named])
    sequence = arguments.get(0, "tensors") if name in operations.JOINING else None
    reject(m, Obstacle.LIBRARY_CALL, name, [*refused, *(options(m.narrow(sequence)) if sequence else ())], node)


def _inside(m: Machine, values: Iterable[Value]) -> list[Value]:
    return [leaf for value in values for leaf in leaves(m.snapshot(value, m.graph_path))]
