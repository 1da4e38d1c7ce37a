"""What the tracer knows of one node."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, reduce
from typing import Protocol, TypeVar

from fxlint.program.definitions import Library, Value
from fxlint.queries.contexts import feeding_lookups, frames_by_function
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import NEVER
from fxlint.trace.record import LibraryCall, Site, Trace
from fxlint.trace.values import Op


class _Sited(Protocol):
    @property
    def site(self) -> Site: ...


S = TypeVar("S", bound=_Sited)


class NodeFacts:
    """They cover every time that one trace came to the node. Most nodes stand for one of `ast`, and some for none."""

    def __init__(
        self, trace: Trace, function: ast.AST | None = None, nodes: Sequence[ast.expr | ast.stmt] = ()
    ) -> None:
        self.nodes = nodes
        self._trace = trace
        self._function = function

    @cached_property
    def sites(self) -> list[Site]:
        """One for each call of its function that ran it. None in code that the tracer skips."""
        frames = (
            self._trace.derived(frames_by_function).get(self._function, ()) if self._function and self.nodes else ()
        )
        found = []
        for frame in frames:
            seen = next((frame.evaluations(part) for part in syntax.walk(self.nodes[0]) if part in frame.seen), ())
            if when := reduce(self._trace.conditions.either, (condition for condition, _ in seen), NEVER):
                found.append(Site(self.nodes[0], frame, when, (), True))
        return found

    @cached_property
    def values(self) -> list[Value]:
        return list(dict.fromkeys(value for site in self.sites for value in site.frame.values(site.node)))

    @property
    def is_traced(self) -> bool:
        """Whether it is or holds a Proxy while tracing."""
        return bool(flow.traced_in(self.values))

    @property
    def is_from_batch(self) -> bool:
        """Whether it is an input of the traced code, or is computed from one."""
        own = flow.traced_in(self.values)
        return any(node.op is Op.INPUT for node in (*own, *flow.upstream(own)))

    @property
    def feeds_lookup(self) -> bool:
        """Whether the train pipeline needs it, to start a lookup early."""
        return any(node in self._trace.derived(feeding_lookups) for node in flow.traced_in(self.values))

    @property
    def library_name(self) -> str | None:
        """The dotted name of what it is, or what it calls, in a library. Aliases are resolved."""
        names = [value.name for value in self.values if isinstance(value, Library)]
        return next(iter([call.name for call in self.among(_library_calls)] or names), None)

    def among(self, question: Callable[[Trace], Iterable[S]]) -> list[S]:
        """The answers to a question that are sited at this node. Use one function for all nodes."""
        by_node = self._trace.derived(_by_node(question))
        return [answer for node in self.nodes for answer in by_node.get(node, ())]


def place_of(site: Site) -> tuple[Site, ast.expr | ast.stmt]:
    """Where a visitor meets a site: in the project, and at the first expression of a statement."""
    own = site.in_project() or site
    return own, next((node for node in syntax.walk(own.node) if isinstance(node, ast.expr)), own.node)


@cache
def _by_node(question: Callable[[Trace], Iterable[S]]) -> Callable[[Trace], dict[ast.AST, list[S]]]:
    def index(trace: Trace) -> dict[ast.AST, list[S]]:
        found: dict[ast.AST, list[S]] = {}
        for answer in question(trace):
            found.setdefault(place_of(answer.site)[1], []).append(answer)
        return found

    return index


def _library_calls(trace: Trace) -> list[LibraryCall]:
    return [call for call in trace.all(LibraryCall) if not call.site.frame.scope.installed]
