"""The weights that each stage uses, and what was done to modules before they were captured."""

from math import prod

from fxlint.program.definitions import Value
from fxlint.queries.stages.partition import Partition
from fxlint.queries.stages.reads import reads
from fxlint.trace import tree
from fxlint.trace.capture import Mark, Treatment
from fxlint.trace.record import Trace
from fxlint.trace.values import Collection, Const, Module, Op, Parameter, Traced, options

Weight = Parameter | Module
"""A library layer stands for those of its parameters that the source never names."""


def uses_of_weights(trace: Trace) -> dict[Weight, dict[int, Traced]]:
    """For each weight, its first use in each stage. Ask through `Trace.derived`."""
    partition, found = trace.derived(Partition), dict[Weight, dict[int, Traced]]()
    for node in trace.all(Traced):
        users, weights = [node], list[Weight]()
        if isinstance(node.target, Parameter) and node.op is Op.PARAMETER:
            users, weights = [read.reader for read in trace.derived(reads).get(node, ())], [node.target]
        elif isinstance(node.target, Module) and not node.target.is_opaque and tree.has_parameters(node.target):
            weights = [*named_weights(node.target), node.target]
        for weight in weights:
            for user in users:
                found.setdefault(weight, {}).setdefault(partition.stage_of(user), user)
    return found


def named_weights(module: Module) -> list[Parameter]:
    return [each for value in module.attrs.values() for each in options(value) if isinstance(each, Parameter)]


def treated(trace: Trace, treatment: Treatment) -> set[Value]:
    """The modules and parameters that have had a treatment, themselves or as a part of a module."""
    found: set[Value] = set()
    for subject in (each.subject for each in trace.all(Mark) if each.treatment is treatment):
        if isinstance(subject, Parameter) and subject.holder:
            owner, name = subject.holder
            found |= {subject, owner}
            subject = owner if name == tree.ANY_NAME else subject
        if isinstance(subject, Module):
            for module in tree.descendants(subject):
                found |= {module, *named_weights(module)}
    return found


def name_of(weight: Weight) -> str:
    if isinstance(weight, Module):
        return weight.path
    return ".".join(filter(None, (weight.holder[0].path, weight.holder[1]))) if weight.holder else "a parameter"


def size_of(weight: Weight) -> int | None:
    """A parameter of a library layer is counted with that layer."""
    if isinstance(weight, Parameter):
        return 0 if weight.holder and weight.holder[0].cls is None else weight.size
    arguments, name = weight.arguments, weight.type_name
    if weight.cls or arguments is None or arguments.open or not (arguments.positional or arguments.keywords):
        return None
    first, second = [*map(_number, arguments.positional), None, None][:2]
    bias = getattr(arguments.keywords.get("bias", Const(True)), "value", None)
    if first and name.startswith(("LayerNorm", "BatchNorm", "RMSNorm")):
        return first * (1 if name == "RMSNorm" else 2)
    if first and second and name == "Embedding":
        return first * second
    if not (first and second and isinstance(bias, bool)) or "groups" in arguments.keywords:
        return None
    if name == "Linear" and len(arguments.positional) == 2:
        return (first + bias) * second
    given = arguments.get(2, "kernel_size")
    if (
        name in ("Conv1d", "Conv2d", "Conv3d")
        and given
        and (kernel := _number(given))
        and len(arguments.positional) < 7
    ):
        return int(first * kernel ** (int(name[4]) if isinstance(given, Const) else 1) + bias) * second
    return None


def _number(value: Value) -> int | None:
    parts = [entry.value for entry in value.entries] if isinstance(value, Collection) else [value]
    known = [each.value for each in parts if isinstance(each, Const) and isinstance(each.value, int)]
    return prod(known) if len(known) == len(parts) else None
