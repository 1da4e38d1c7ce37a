"""Finds the modules that `split_spec` names, and fires the split points when they run."""

from collections.abc import Callable

from fxlint.knowledge import libraries
from fxlint.program.definitions import Value
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.staging import Cut, Placed, SplitPoint, Staging
from fxlint.trace.values import Const, Entry, Module, text_of
from fxlint.tracer import hierarchy, modules
from fxlint.tracer.machine import MAX_UNROLLED, Machine, Node


def place(m: Machine, root: Module, staging: Staging) -> None:
    m.split_points = {}
    for point in sorted(staging.points, key=_indices, reverse=True):
        _find(m, root, point)  # A list of unknown length is given the members that the last point needs.
    for point in staging.points:
        found = _find(m, root, point)
        m.events.add(found)
        if found.module:
            m.split_points.setdefault(found.module, []).append(point)


def around(m: Machine, module: Module, node: Node, forward: Callable[[], Value]) -> Value:
    """A split point replaces `forward` on the module itself, so it also fires if that is called by name."""
    points = m.split_points.get(module, []) if m.tracing else []
    for point in (each for each in points if not each.is_after):
        m.events.add(Cut(m.site(node), point))
    result = forward()
    for point in (each for each in points if each.is_after):
        m.events.add(Cut(m.site(node), point))
    return result


def _indices(point: SplitPoint) -> list[int]:
    return [int(part) for part in point.name.split(".") if part.isdecimal()]


def _find(m: Machine, root: Module, point: SplitPoint) -> Placed:
    module = root
    for name in point.name.split("."):
        if name.isdecimal() or name == tree.ANY_NAME:
            _spell_out(m, module, int(name) + 1 if name.isdecimal() else 2)
        children = tree.children(m.ready(module))
        if name == tree.ANY_NAME and len({child.site and child.site.node for _, child in children}) == 1:
            found = [child for _, child in children[1:2]]  # Any cut between equal layers shows the same.
        else:
            found = [child for own, child in children if own == name != tree.ANY_NAME]
        if len(found) != 1:
            return Placed(point, None, module, name)
        module = found[0]
    return Placed(point, module, module)


def _spell_out(m: Machine, container: Module, count: int) -> None:
    """Where one member stands for an unknown number, make as many as are known to be there."""
    members = hierarchy.members(m, container)
    if len(members.entries) != 1 or libraries.MODULE_DICT in container.lineage or count > MAX_UNROLLED:
        return
    (member,) = members.entries
    if member.repeated and isinstance(member.value, Module) and text_of(member.key) is None:
        copies = [_twin(m, member.value) for _ in range(count)]
        members.entries = [
            Entry(each, Const(str(index)), ALWAYS, site=member.site) for index, each in enumerate(copies)
        ]


def _twin(m: Machine, value: Value) -> Value:
    """What the same expression makes in another pass of its loop."""
    if not (isinstance(value, Module) and value.repeated and value.site and value.arguments):
        return value
    arguments = value.arguments.mapped(lambda each: _twin(m, each))
    with m.outside_the_trace(value.site.when):
        m.frame, m.building = value.site.frame, None
        return modules.construct(m, value.cls, value.library, arguments, value.site.node)
