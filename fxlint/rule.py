"""The base class of rules."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

from fxlint.findings import Finding

if TYPE_CHECKING:
    from fxlint.analysis.trace import Trace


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

    def check(self, trace: "Trace") -> Iterable[Finding]:
        return ()
