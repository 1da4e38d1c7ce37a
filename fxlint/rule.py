"""The base class of rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

from fxlint.findings import Declined, Finding, Fix, Note

if TYPE_CHECKING:
    from fxlint.trace.record import Site, Trace


class Rule:
    """A question to a trace. A subclass's docstring is its documentation, in Markdown.

    The docstring opens with one line of summary, then has the headings `## Why`, `## Before`,
    `## After` and `## Fix safety`. Before and After each hold one whole Python file.
    """

    code: ClassVar[str]
    name: ClassVar[str]
    tracers: ClassVar[tuple[str, ...]] = ("torchrec", "fx")
    fixable: ClassVar[Literal["never", "sometimes", "always"]] = "never"
    on_by_default: ClassVar[bool] = True

    def check(self, trace: Trace) -> Iterable[Finding]:
        return ()

    def finding(
        self,
        site: Site,
        message: str,
        advice: str,
        notes: Iterable[tuple[Site, str]] = (),
        fix: Callable[[], Fix] | None = None,
    ) -> Finding:
        """A finding at a site, or at the project's call that leads there. `fix` may raise Declined."""
        own = site.in_project() or site
        places = [(noted.in_project() or noted, text) for noted, text in notes]
        shown = tuple(dict.fromkeys(Note(place.span, text) for place, text in places if place.span != own.span))
        built, declined = None, None
        if own is not site:
            declined = f"the cause lies in the installed module `{site.frame.scope.name}`, line {site.node.lineno}"
        elif fix:
            try:
                built = fix()
            except Declined as reason:
                declined = str(reason)
        return Finding(
            self.code, self.name, own.span, message, advice, shown, built, declined, own.frame.qualified_name
        )
