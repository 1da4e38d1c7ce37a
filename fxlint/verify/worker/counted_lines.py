"""Notes a line of the trainer's as run only once something is compared that its work can have reached."""

import enum
from collections.abc import Callable, Collection
from types import FrameType

from fxlint.verify.journal import Journal, Ran
from fxlint.verify.worker import coverage


class Proof(enum.Enum):
    """What has to follow a line for it to count."""

    OUTPUT = enum.auto()
    LOSS = enum.auto()
    GRAPH_OUTPUT = enum.auto()


class CountedLines:
    def __init__(self, journal: Journal, changed: Collection[str]) -> None:
        self._journal = journal
        self._changed = frozenset(changed)
        self._waiting: dict[Proof, set[tuple[str, int]]] = {proof: set() for proof in Proof}
        self._noted: set[tuple[str, int]] = set()
        self.proof_for: Callable[[FrameType], Proof | None] = lambda frame: Proof.OUTPUT
        self.on_forward: Callable[[FrameType], coverage.OnReturn | None] = lambda frame: None
        coverage.watch(self._changed.__contains__, self._on_line, self._on_forward)

    def prove(self, proof: Proof) -> None:
        proven, self._waiting[proof] = list(self._waiting[proof]), set()
        self._noted.update(proven)
        for file, row in proven:
            self._journal.note(Ran({file: {row}}))

    def forget(self, proof: Proof) -> None:
        self._waiting[proof] = set()

    def _on_forward(self, frame: FrameType) -> coverage.OnReturn | None:
        return self.on_forward(frame)

    def _on_line(self, file: str, frame: FrameType) -> None:
        if (file, frame.f_lineno) not in self._noted and (proof := self.proof_for(frame)):
            self._waiting[proof].add((file, frame.f_lineno))
