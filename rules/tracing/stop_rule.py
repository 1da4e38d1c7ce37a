"""What the rules for stops have in common."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal

from fxlint.findings import Finding, Note
from fxlint.queries.stops import Stop, stops_of
from fxlint.rewrite.tracing import repair
from fxlint.rule import Rule
from fxlint.source import syntax
from fxlint.trace.record import Obstacle, Site, Trace
from fxlint.trace.values import Op

_LEADS_THERE = "leads there through this call"


class StopRule(Rule):
    obstacle: ClassVar[Obstacle]
    advice: ClassVar[str]
    export_advice: ClassVar[str] = ""
    """Where the defect stops torch.export too, and has another cure there."""
    related: ClassVar[str] = "the error is raised here"
    fixable: ClassVar[Literal["never", "sometimes", "always"]] = "sometimes"

    def message(self, stop: Stop) -> str:
        raise NotImplementedError

    def is_covered(self, trace: Trace, stop: Stop) -> bool:
        """Whether another rule reports the stop, with a better fix."""
        return False

    def check(self, trace: Trace) -> Iterator[Finding]:
        for stop in trace.derived(stops_of):
            if stop.obstacle is self.obstacle and not self.is_covered(trace, stop):
                fix = partial(repair, trace, stop.site, self.obstacle)
                advice = (trace.capture and self.export_advice) or self.advice
                yield self.finding(
                    stop.site._replace(when=stop.when), self.message(stop), advice, self._notes(stop), fix
                )

    def _notes(self, stop: Stop) -> Iterator[tuple[Site, str]]:
        if stop.related:
            yield stop.related, self.related
        calls = list(stop.site.chain())[1:]
        if call := next((call for call in calls if call.frame.entered), None):
            yield call, _leading(call)

    def reached(self, finding: Finding, call: Site) -> Finding:
        if any(note.message.endswith(_LEADS_THERE) for note in finding.notes) or call.frame.scope.installed:
            return finding
        return replace(finding, notes=(*finding.notes, Note(call.span, _leading(call))))


def _leading(call: Site) -> str:
    return f"`{call.frame.qualified_name}` {_LEADS_THERE}"


def traced(stop: Stop) -> str:
    """The traced value, quoted as the offending expression spells it."""
    value, frame = stop.value, stop.site.frame
    if value is None:
        return "a value"
    for node in syntax.walk(stop.site.node):
        if isinstance(node, ast.expr) and value in frame.values(node):
            return syntax.quoted(node)
    return f"`{value.name}`" if value.op is Op.INPUT else syntax.quoted(value.site.node)


def function_called(stop: Stop) -> str | None:
    """The function that asks for the value, if a call does."""
    return syntax.quoted(stop.parent.func) if isinstance(stop.parent, ast.Call) else None
