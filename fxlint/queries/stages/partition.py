"""Where the cuts fall, and so which stage each step of a trace belongs to."""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import NamedTuple

from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.queries.stages.reads import Read, always_holds, reads
from fxlint.trace import tree
from fxlint.trace.capture import Rebinding
from fxlint.trace.conditions import NEVER
from fxlint.trace.record import Mutation, Site, Trace, UnreadCall
from fxlint.trace.staging import Cut, Placed
from fxlint.trace.values import Module, Op, Traced, leaves, text_of

Step = Traced | Mutation | Rebinding | UnreadCall


class Crossing(NamedTuple):
    """A value, and for each later stage that reads it, those reads."""

    value: Traced
    readers: dict[int, list[Read]]


class Partition:
    """Ask through `Trace.derived`."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._stages: dict[int, int] = {}
        self.cuts: list[list[Cut]] = []
        """Each with the ways in which it is reached, which exclude one another."""
        for cut in trace.all(Cut):
            alike = (ways for ways in reversed(self.cuts) if ways[0].point == cut.point)
            ways = next(alike, None)
            if ways and not any(trace.conditions.meet(cut.site.when, each.site.when) for each in ways):
                ways.append(cut)
            else:
                self.cuts.append([cut])
        self.unread = next(self._doubts(), "")
        """Why the cuts are not known, as a clause."""
        computed = (each.point.name for each in trace.all(Placed) if tree.ANY_NAME in each.point.name)
        self.assumed = next(
            (f"the indices in `{name}` are computed, so one cut stood for all" for name in computed), ""
        )
        self.operations = [node for node in trace.all(Traced) if node.op not in (Op.INPUT, Op.PARAMETER)]
        self.last = max(map(self.stage_of, self.operations), default=0)
        """A cut after the last operation makes no stage."""

    @cached_property
    def empty_stages(self) -> list[int]:
        steps: list[Step] = [*self.operations, *self._trace.all(UnreadCall)]
        is_whole = self._trace.staging and self._trace.staging.is_whole
        return sorted(set(range(self.last)).difference(map(self.stage_of, steps))) if is_whole else []

    @property
    def is_as_meant(self) -> bool:
        """What else follows from a cut that has to move is not worth reporting."""
        points = [ways[0].point for ways in self.cuts if ways[0].point]
        return not (self.unread or self.empty_stages) and len(points) == len(set(points))

    def stage_of(self, step: Step) -> int:
        if id(step) not in self._stages:
            whole = step.args[0] if isinstance(step, Traced) and step.op is Op.ITEM else None
            if isinstance(whole, Traced) and whole.kind is not Kind.TENSOR and whole.op not in (Op.INPUT, Op.CHOICE):
                self._stages[id(step)] = self.stage_of(whole)  # Several results are taken apart where they are made.
            else:
                self._stages[id(step)] = sum(any(self._precedes(each, step) for each in ways) for ways in self.cuts)
        return self._stages[id(step)]

    def crossings(self) -> Iterator[Crossing]:
        for value, every in self._trace.derived(reads).items():
            readers: dict[int, list[Read]] = {}
            if value.op is not Op.PARAMETER:
                for read in every:
                    if (stage := self.stage_of(read.reader)) > self.stage_of(value) and self._trace.can_happen(
                        read.when
                    ):
                        readers.setdefault(stage, []).append(read)
            if readers:
                yield Crossing(value, dict(sorted(readers.items())))

    def name_of(self, index: int) -> str:
        """Of the cut that ends a stage."""
        cut = self.cuts[index][0]
        if cut.point:
            return f"the cut {'after' if cut.point.is_after else 'before'} `{cut.point.name}`"
        return f"the `pipe_split` at line {cut.site.node.lineno}"

    def site_of(self, index: int) -> Site:
        cut = self.cuts[index][0]
        return (cut.point and cut.point.site) or cut.site

    def may_run_unseen(self, module: Module) -> bool:
        """Whether code that was not read may call a module."""
        above = {each for each in tree.descendants(self._trace.root) if module in tree.descendants(each)}
        given = (leaf for node in self._trace.all(Traced) for value in node.inputs for leaf in leaves(value))
        callers = (call.site.frame.owner for call in self._trace.all(UnreadCall))
        inside = (node.target for node in self._trace.all(Traced) if node.target is not module)
        return not all(map(above.isdisjoint, (given, callers, inside)))

    def _precedes(self, cut: Cut, step: Step) -> bool:
        trace = self._trace
        return trace.order(cut) < trace.order(step) and trace.conditions.meet(cut.site.when, step.site.when)

    def _doubts(self) -> Iterator[str]:
        trace, staging = self._trace, self._trace.staging
        assert staging
        yield from filter(None, [staging.unread])
        if trace.output is None:
            yield "its analysis was cut short"
        fired = {cut.point for cut in trace.all(Cut)}
        for placed in (each for each in trace.all(Placed) if each.point not in fired):
            if placed.module is None and not is_certainly_missing(placed):
                yield f"`{placed.point.name}` lies in a part of the model that is not known from its source"
            elif placed.module and self.may_run_unseen(placed.module):
                yield f"`{placed.point.name}` may be called by code that could not be read"
        for index, ways in enumerate(self.cuts):
            reached = reduce(trace.conditions.either, (each.site.when for each in ways), NEVER)
            if any(loop.repeated for each in ways for loop in each.site.loops):
                yield f"{self.name_of(index)} is in a loop of unknown length"
            elif not ways[0].point and not always_holds(trace, reached):
                yield f"{self.name_of(index)} depends on a setting"
        if not (trace.all(Cut) or staging.points) and trace.target and (not staging.site or trace.all(UnreadCall)):
            yield "it has no split point that could be seen"


def is_certainly_missing(placed: Placed) -> bool:
    parent = placed.parent
    if tree.is_partly_unknown(parent) or tree.ANY_NAME in placed.missing or placed.missing in parent.attrs:
        return False
    is_layer = any(
        libraries.is_module_class(name) for name in parent.lineage - libraries.CONTAINERS - {libraries.MODULE}
    )
    names = [text_of(entry.key) for entry in parent.members.entries]
    return not (is_layer or None in names or placed.missing in names)
