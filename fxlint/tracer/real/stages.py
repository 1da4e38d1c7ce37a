"""`torch.distributed.pipelining.pipeline`, which is torch.export with cuts.

A *split point* is an entry of `split_spec`, and a *cut* is the event of its firing, or of a call of `pipe_split`.
With `{"layers.2": BEGINNING}`, the module is looked up before the trace, and each call of it makes a cut.
"""

from collections.abc import Callable

from fxlint.budget import MAX_UNROLLED
from fxlint.knowledge import libraries, pipelining
from fxlint.program.definitions import Value
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.staging import Cut, Placed, SplitPoint, Staging
from fxlint.trace.values import NONE, Arguments, Const, Entry, Module, text_of
from fxlint.tracer import hierarchy, modules
from fxlint.tracer.export_tracer import EXPORT_HABITS, ExportTracer
from fxlint.tracer.machine import Machine, Node
from fxlint.tracers import Traits


class Stages(ExportTracer):
    traits = Traits("stages", "torch.distributed.pipelining", exports=True, cuts_stages=True)

    def begin(self, m: Machine, root: Module) -> None:
        points = m.capture.points if isinstance(m.capture, Staging) else []
        for point in sorted(points, key=_indices, reverse=True):
            _find(m, root, point)  # A list of unknown length is given the members that the last point needs.
        for point in points:
            m.events.add(_find(m, root, point))

    def around_forward(self, m: Machine, module: Module, node: Node, forward: Callable[[], Value]) -> Value:
        """A split point replaces `forward` on the module itself, so it also fires if that is called by name."""
        points = [each.point for each in m.events.all(Placed) if each.module is module and m.tracing]
        for point in points:
            if not point.is_after:
                m.events.add(Cut(m.site(node), point))
        result = forward()
        for point in points:
            if point.is_after:
                m.events.add(Cut(m.site(node), point))
        return result

    def call_library(self, m: Machine, name: str, arguments: Arguments, node: Node) -> Value | None:
        if name != pipelining.PIPE_SPLIT:
            return super().call_library(m, name, arguments, node)
        m.events.add(Cut(m.site(node), None))
        return NONE


TRACER = STAGES = Stages(EXPORT_HABITS)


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
