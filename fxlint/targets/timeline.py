"""Tells which of a trainer's actions happen while its pipeline is attached to the model.

The skimmer runs a loop of unknown length once. Here its body counts twice, so `validate` also follows a step:

    for epoch in range(epochs):
        validate(model)
        pipeline.progress(batches)
"""

from __future__ import annotations

import ast
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby, pairwise

from fxlint.program.classes import decorator_names, last_name
from fxlint.program.definitions import Value
from fxlint.source import syntax
from fxlint.trace.conditions import Conditions
from fxlint.trace.record import Act, Site


class Control(Enum):
    """What is done with a pipeline."""

    BUILD = auto()
    STEP = auto()
    DETACH = auto()


@dataclass(eq=False)
class Event:
    act: Act | Control
    site: Site
    subject: Value
    name: str | None = None
    """The attribute or key. None stands for the subject as a whole."""
    taken: Event | None = None
    """When the subject was read from its parent."""
    is_constant: bool = False
    """Whether a write stores the same value each time."""


class Timeline:
    """The events are the controls of one pipeline and what is done to its model, in the order in which they ran."""

    def __init__(self, conditions: Conditions, events: Sequence[Event]) -> None:
        self.attached: set[Event] = set()
        """Those that follow a step, with no `detach` in between."""
        self.before_a_step: set[Event] = set()
        """Those of them that a step follows."""
        self.between_steps: set[Event] = set()
        """Those of them that lie between two steps of one trace."""
        self._conditions = conditions
        events = [each for each in events if not _ends_a_context(each.site)]
        once = set(events[: next((i for i, each in enumerate(events) if each.act is Control.STEP), len(events))])
        order = _unfolded(events, 0)
        places = [index for index, each in enumerate(order) if isinstance(each.act, Control)]
        controls = [order[index] for index in places]
        for index, event in enumerate(order):
            if isinstance(event.act, Control) or (event.is_constant and event in once):
                continue
            passed = bisect(places, index)
            last = self._first(event, reversed(controls[:passed]))
            if last is None or self._first(event, reversed(controls[:passed]), Control.BUILD) is not Control.STEP:
                continue
            self.attached.add(event)
            if self._first(event, controls[passed:], Control.BUILD, Control.DETACH):
                self.before_a_step.add(event)
            if last is self._first(event, controls[passed:]) is Control.STEP:
                self.between_steps.add(event)

    def _first(self, event: Event, controls: Iterable[Event], *but_for: Control) -> Act | Control | None:
        """A `detach` counts even if it is conditional, since its test may well be the right one."""
        wanted = (each for each in controls if each.act not in but_for)
        return next((each.act for each in wanted if self._conditions.meet(each.site.when, event.site.when)), None)


def _unfolded(events: Sequence[Event], depth: int) -> list[Event]:
    order: list[Event] = []
    for loops, group in groupby(events, lambda each: each.site.loops[depth : depth + 1]):
        members = list(group)
        body = _unfolded(members, depth + 1) if loops else members
        order += body
        if loops and loops[0].repeated and any(isinstance(each.act, Control) for each in body):
            order += [each for each in body if isinstance(each.act, Control) or not _may_happen_once(each.site)]
    return order


def _may_happen_once(site: Site) -> bool:
    """Whether a test on the way to it, such as `epoch == 0`, may hold on a loop's first pass alone."""
    for each in site.chain():
        around = syntax.ancestors(each.frame.scope.file, each.node)
        branches = pairwise(around)
        tests = [outer.test for inner, outer in branches if isinstance(outer, ast.If) and inner in outer.body]
        if any(map(_is_about_the_start, tests)):
            return True
    return False


def _is_about_the_start(test: ast.expr) -> bool:
    if isinstance(test, ast.BoolOp):
        return (all if isinstance(test.op, ast.Or) else any)(map(_is_about_the_start, test.values))
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq) and last_name(test.left):
        return "rank" not in last_name(test.left) and getattr(test.comparators[0], "value", 0) in (0, 1)
    return "first" in last_name(test) or (isinstance(test, ast.UnaryOp) and isinstance(test.operand, ast.Name))


def _ends_a_context(site: Site) -> bool:
    """Whether it follows the `yield` of a context manager. The skimmer runs that part too early."""
    for each in site.chain():
        if (function := each.frame.function) and "contextmanager" in decorator_names(function.node):
            yields = (node for node in syntax.walk(function.node) if isinstance(node, ast.Yield))
            if any(syntax.start(node) < syntax.start(each.node) for node in yields):
                return True
    return False
