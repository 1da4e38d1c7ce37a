"""What the rules for torch.export have in common. The stages are captured by it, so they share these."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from fxlint.findings import Finding
from fxlint.rule import Rule, Unplanned
from fxlint.trace.record import Trace


class ExportRule(Rule):
    tracers: ClassVar[tuple[str, ...]] = ("export", "stages")

    def check(self, trace: Trace) -> Iterator[Finding]:
        for found in self.defects(trace):
            if not (trace.capture and isinstance(found, Unplanned)) or trace.capture.runs(found.site):
                yield found

    def defects(self, trace: Trace) -> Iterable[Finding]:
        raise NotImplementedError


def is_uncaptured(trace: Trace) -> str:
    """The end of a message."""
    return f"so {'`pipeline`' if trace.staging else 'torch.export'} cannot capture the model"


def result_of(trace: Trace) -> str:
    return "the stages" if trace.staging else "the program"
