"""What the processes of a user's command tell fxlint. Needs only the standard library, as they use it too.

Each process has files in one folder, named after its id. Entries are written at once, since a process may be killed.
"""

import enum
import os
import pickle
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from fxlint.verify.protocol import PICKLE_PROTOCOL, Check, Lines, Place

ENTRIES, CALLS, WEIGHTS, SAVED = ".journal", ".calls", ".weights", ".saved"
COUNTS, STOPPING, STOPPED = ".counts", ".stopping", ".stopped"
"""By these, fxlint follows a trainer while it runs."""
_COUNTS = struct.Struct("<QQ")


class Watch(NamedTuple):
    """What is asked of the processes of a trainer."""

    fxlint_pid: int
    steps: int
    compares: bool = False
    """Whether they are seeded, and keep what they compute."""
    is_untraced: bool = False
    """Whether models run as they are written, with no graph in their place and no lookup pipelined."""


class Ran(NamedTuple):
    lines: Lines


class TestEnded(NamedTuple):
    """It ran the lines that its process has noted since the test before it."""

    test: str
    has_passed: bool


class OtherCopy(NamedTuple):
    """A changed module was imported from outside the project, in a version that is neither of the two."""

    module: str
    file: str


class Raised(NamedTuple):
    """The error that ended a process."""

    check: Check
    time: float


class Unwatched(NamedTuple):
    reason: str


class Began(NamedTuple):
    """Sorts the processes of one run like those of another."""

    rank: int
    ancestry: tuple[int, ...]
    time: float


class Reached(NamedTuple):
    model: str
    has_weights: bool
    classes: list[tuple[str, str]]


class Returned(NamedTuple):
    """A call of a model has, so there is something to compare."""


class Counted(NamedTuple):
    steps: int
    calls: int


class Traced(NamedTuple):
    model: str
    check: Check


class Fate(enum.IntEnum):
    """What became of a call of a lookup. The last that applies to any call stands for the lookup."""

    IDLE = enum.auto()
    WITHOUT_PIPELINE = enum.auto()
    RIGHT_IDS = enum.auto()
    UNSEEN_IDS = enum.auto()
    NOT_PIPELINED = enum.auto()
    WRONG_IDS = enum.auto()


class LookedUp(NamedTuple):
    number: int
    """The same for one module of one process, under whichever model it is seen."""
    model: str
    name: str
    fate: Fate
    detail: str = ""
    place: Place | None = None
    files: tuple[str, ...] = ()
    """Where the checker may find its model: the file of that class, and those that start its pipeline."""


class Difference(NamedTuple):
    """Between two runs of one process."""

    checks: list[Check]
    step: int | None
    """The first in which they differ."""
    goes_further: bool
    """Whether the second did all that the first did, and then more."""


def rank_in_the_environment() -> int:
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else 0


def append(path: str, data: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with os.fdopen(descriptor, "wb") as file:
        file.write(pickle.dumps(data, PICKLE_PROTOCOL))


def appended(path: str) -> Iterator[bytes]:
    """Without a last one that was cut short."""
    if not os.path.exists(path):
        return
    with open(path, "rb") as file:
        while True:
            try:
                yield pickle.load(file)
            except (EOFError, pickle.UnpicklingError):
                return


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, suffix: str) -> str:
        return os.path.join(self.folder, f"{os.getpid()}{suffix}")

    def count(self, counted: Counted) -> None:
        """In place, since entries would grow with the steps."""
        with open(os.open(self.path(COUNTS), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(_COUNTS.pack(*counted))

    def mark(self, suffix: str) -> None:
        os.close(os.open(self.path(suffix), os.O_CREAT, 0o600))

    def note(self, entry: object) -> None:
        append(self.path(ENTRIES), pickle.dumps(entry, PICKLE_PROTOCOL))


def read_counts(stem: str) -> Counted:
    with open(stem + COUNTS, "rb") as file:
        return Counted(*_COUNTS.unpack(file.read().ljust(_COUNTS.size, b"\0")))


def read_journals(folder: str) -> dict[str, list[Any]]:
    """The entries of each process, by the path that its files start with."""
    stems = sorted(os.path.join(folder, name[: -len(ENTRIES)]) for name in os.listdir(folder) if name.endswith(ENTRIES))
    return {stem: [pickle.loads(data) for data in appended(stem + ENTRIES)] for stem in stems}
