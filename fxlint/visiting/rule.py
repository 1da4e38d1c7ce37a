"""The base class of rules that visit LibCST nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, ClassVar, TypeVar

from fxlint.findings import Finding, Fix
from fxlint.queries.contexts import frames_by_function
from fxlint.rule import Rule
from fxlint.source import syntax
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Site, Trace
from fxlint.visiting.facts import NodeFacts

if TYPE_CHECKING:
    import libcst as cst

    from fxlint.visiting.visit import Visit

T = TypeVar("T")


class CSTRule(Rule):
    """Has methods such as `visit_Call` and `leave_For`, which are called for traced code."""

    words: ClassVar[tuple[str, ...]] = ()
    """Only the functions that name one of these are visited. All are, if there are none."""
    trace: Trace
    """The one that is being visited."""
    _visit: Visit
    _found: list[Finding]

    def suspects(self, trace: Trace) -> Iterable[Site]:
        """The statements to visit. LibCST is loaded only if there are any."""
        for function, (frame, *_) in trace.derived(frames_by_function).items():
            names = (getattr(node, "id", None) or getattr(node, "attr", None) for node in syntax.walk(function))
            if frame.function and not frame.scope.installed and (not self.words or set(self.words) & set(names)):
                yield Site(frame.function.node, frame, ALWAYS, (), True)

    def check(self, trace: Trace) -> Iterator[Finding]:
        if sites := list(self.suspects(trace)):
            from fxlint.visiting.visit import Visit, fragments_at

            for fragment in fragments_at(sites):
                # Asking of one trace may lead to another, so each visit has a rule of its own.
                visitor = type(self)()
                visitor.trace, visitor._visit, visitor._found = trace, Visit(visitor, trace, fragment), []
                visitor._visit.run()
                yield from visitor._found
                del visitor._visit

    def facts(self, node: cst.CSTNode) -> NodeFacts:
        """What `TraceProvider` has for a node, and empty facts for a part such as an operator."""
        return self._visit.facts(node)

    def get_metadata(self, provider: type[cst.BaseMetadataProvider[T]], node: cst.CSTNode) -> T:
        """As in LibCST. A provider sees the visited statements, and not their file."""
        found = self._visit.wrapper.resolve(provider)[node]
        return found() if callable(found) else found

    def report(
        self,
        where: cst.CSTNode | Site,
        message: str,
        advice: str = "",
        *,
        replacement: cst.CSTNode | None = None,
        unsafe_reason: str | None = None,
        notes: Iterable[tuple[Site, str]] = (),
        fix: Callable[[], Fix] | None = None,
    ) -> None:
        """A finding, if the tracer gets there. Its fix is `replacement` in the node's place, or what `fix` plans."""
        if isinstance(where, Site):
            sites = [where]
        else:
            sites = self.facts(self._visit.holder_of(where)).sites
            fix = self._visit.replacing(where, replacement, unsafe_reason) if replacement else fix
        noted = list(notes)
        self._found += [self.finding(site, message, advice, noted, fix) for site in sites]
