"""Notes a line of the trainer's as run only once something is compared that its work can have reached."""

import enum
import threading
from collections.abc import Callable, Collection
from types import FrameType

from fxlint.verify.journal import Journal, Ran
from fxlint.verify.protocol import Lines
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
        self._waiting: dict[Proof, Lines] = {proof: {} for proof in Proof}
        self._noted: Lines = {}
        self._lock = threading.Lock()
        self.proof_for: Callable[[FrameType], Proof | None] = lambda frame: Proof.OUTPUT
        self.on_forward: Callable[[FrameType], coverage.OnReturn | None] = lambda frame: None
        coverage.watch(self._changed.__contains__, self._on_line, self._on_forward)

    def prove(self, proof: Proof) -> None:
        with self._lock:
            lines, self._waiting[proof] = self._waiting[proof], {}
        for file, rows in lines.items():
            self._noted.setdefault(file, set()).update(rows)
        if lines:
            self._journal.note(Ran(lines))

    def forget(self, proof: Proof) -> None:
        self._waiting[proof] = {}

    def _on_forward(self, frame: FrameType) -> coverage.OnReturn | None:
        return self.on_forward(frame)

    def _on_line(self, file: str, frame: FrameType) -> None:
        if frame.f_lineno not in self._noted.get(file, ()) and (proof := self.proof_for(frame)):
            with self._lock:
                self._waiting[proof].setdefault(file, set()).add(frame.f_lineno)
