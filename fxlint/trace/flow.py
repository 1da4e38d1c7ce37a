"""What flows along the edges of the graph: memory, data and gradients."""

from __future__ import annotations

from collections.abc import Iterable

from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.trace.values import (
    Collection,
    Either,
    Instance,
    Module,
    Op,
    Summarised,
    Tensor,
    Traced,
    is_none,
    leaves,
    options,
)

Place = tuple[Value, tuple[object, ...]]
"""An object, and the attributes and keys that lead from it to a value. None stands for any key."""
_HOLDERS = frozenset({Either, Collection, Instance})


def place_of(value: Value) -> Place:
    """Where a value lives. A view of a tensor, or a part of a KeyedJaggedTensor, lives inside its source."""
    steps: list[object] = []
    while isinstance(value, Traced) and value.args:
        if value.op is Op.ITEM or (value.op is Op.METHOD and value.name == "get" and len(value.args) > 1):
            steps.append(getattr(value.args[1], "value", None))
        elif value.op is Op.ATTRIBUTE:
            steps.append(value.name)
        elif not (
            value.op is Op.METHOD and (value.name in operations.SHARING_WITH_FEATURES or value.name.endswith("_"))
        ):
            break
        value = options(value.args[0])[-1]
    return value, tuple(reversed(steps))


def operation(node: Traced) -> str:
    """The same name for `torch.add(x, y)` and `x.add(y)`."""
    return node.name.rpartition(".")[2]


def traced_in(values: Iterable[Value]) -> list[Traced]:
    """The graph nodes among some values, inside collections and plain objects too."""
    found: list[Traced] = []
    for value in values:
        if isinstance(value, Traced):
            found.append(value)
        elif type(value) in _HOLDERS:
            for leaf in leaves(value):
                if isinstance(leaf, Traced):
                    found.append(leaf)
                elif type(leaf) is Instance:
                    found += [part for each in leaf.attrs.values() for part in leaves(each) if isinstance(part, Traced)]
    return found


def reads_data(node: Traced) -> bool:
    """Whether a node looks at the elements of its arguments, and not only at their size or type."""
    if isinstance(node, Summarised):
        return bool(node.data_sources)
    return reads_elements(operation(node))


def reads_elements(name: str) -> bool:
    return name not in operations.METADATA and name != "new" and not (name.startswith("new_") or name.endswith("_like"))


def is_gradient_origin(node: Traced) -> bool:
    if isinstance(node, Summarised):
        return node.is_trained
    return node.op in (Op.INPUT, Op.ARGUMENT, Op.PARAMETER) or isinstance(node.target, Module)


def data_sources(node: Traced) -> Iterable[Traced]:
    """The nodes whose elements, and not only whose sizes, are known to go into this one."""
    if isinstance(node, Summarised):
        return node.data_sources
    is_known_to_read = reads_data(node) and node.op not in (Op.WRAPPED, Op.OPAQUE)
    return traced_in(node.args[:1] if node.name in ("to", "type_as") else node.inputs) if is_known_to_read else ()


def gradient_sources(node: Traced) -> Iterable[Traced]:
    if isinstance(node, Summarised):
        return node.gradient_sources
    name = operation(node)
    if name in operations.WITHOUT_GRADIENT or not reads_data(node) or node.kind in (Kind.NUMBER, Kind.SHAPE):
        return ()
    if node.op is Op.MODULE and name.startswith("Embedding"):
        return ()
    if node.op is Op.ITEM and getattr(node.args[1], "value", None) == 1:
        return [
            source
            for source in traced_in(node.args[:1])
            if operation(source) not in operations.SECOND_RESULT_IS_INDICES
        ]
    return traced_in(node.args[:1] if name in operations.ONLY_FIRST_HAS_GRADIENT else node.inputs)


def is_step(node: Traced) -> bool:
    """Whether the pipeline replays a node: an attribute, a constant subscript, or `.get(key)`."""
    if node.op in (Op.ATTRIBUTE, Op.COPY):
        return True
    is_get = node.op is Op.METHOD and node.name == "get" and len(node.args) > 1 and not is_misread_get(node)
    if not (is_get or node.op is Op.ITEM) or any(isinstance(base, Tensor) for base in options(node.args[0])):
        return False
    return not any(isinstance(part, (Traced, Tensor)) for part in leaves(node.args[1]))


def has_default(node: Traced) -> bool:
    return node.op is Op.METHOD and node.name == "get" and not all(is_none(value) for value in node.inputs[2:])


def is_misread_get(node: Traced) -> bool:
    """The pipeline replays `.get` as a subscript, which has no default and which a class may lack."""
    if node.op is not Op.METHOD or node.name != "get":
        return False
    classes = (base.hint.cls for base in options(node.args[0]) if isinstance(base, Traced) and base.hint)
    return has_default(node) or any(cls and cls.method("get") and not cls.method("__getitem__") for cls in classes)


def is_read_from_batch(value: Value, or_postproc: bool = False) -> bool:
    while isinstance(value, Traced) and is_step(value):
        value = value.args[0]
    return isinstance(value, Traced) and (value.op is Op.INPUT or (or_postproc and value.op is Op.MODULE))


def upstream(calls: Iterable[Traced]) -> dict[Traced, None]:
    """The nodes that the arguments of some calls are computed from."""
    found: dict[Traced, None] = {}
    pending = list(calls)
    while pending:
        for source in traced_in(pending.pop().inputs):
            if source not in found:
                found[source] = None
                pending.append(source)
    return found


def is_lookup_call(node: Traced) -> bool:
    return node.op is Op.MODULE and node.module.is_lookup


def is_batch(value: Value) -> bool:
    """Whether a value is the batch or is read from it, whichever option it takes."""
    return all(
        is_none(each)
        or (isinstance(each, Traced) and (each.op is Op.INPUT or (is_step(each) and is_batch(each.args[0]))))
        for each in options(value)
    )


def is_in_an_input(value: Value) -> bool:
    """Whether a value is an input or a symbolic argument, or lives inside one."""
    owner = place_of(value)[0]
    return isinstance(owner, Traced) and owner.op in (Op.INPUT, Op.ARGUMENT)
