from collections.abc import Iterable

from fxlint.findings import Finding
from fxlint.queries.stages.partition import Partition
from fxlint.rule import Rule
from fxlint.trace.record import Trace


class StageRule(Rule):
    tracers = ("stages",)


class CutRule(StageRule):
    """One that has to know where the cuts fall."""

    def check(self, trace: Trace) -> Iterable[Finding]:
        partition = trace.derived(Partition)
        return self.check_cuts(trace, partition) if partition.is_as_meant else ()

    def check_cuts(self, trace: Trace, partition: Partition) -> Iterable[Finding]:
        raise NotImplementedError


def is_trained(trace: Trace) -> bool:
    """Whether a backward pass may follow."""
    return bool(trace.staging and trace.staging.has_gradients) and not trace.is_for_inference


def is_whole(trace: Trace) -> bool:
    """Whether the root's arguments and results are those of the pipeline."""
    return bool(trace.staging and trace.staging.is_whole) and trace.output is not None
