"""Deals numbered work to processes in unbroken runs, since files that lie together import the same files."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from multiprocessing.context import BaseContext


class Shares:
    """Each worker starts with an equal run. One that has finished takes over half of the longest that is left."""

    def __init__(self, count: int, workers: int, context: BaseContext) -> None:
        self._lock = context.Lock()
        self._joined = context.RawValue("i", 0)
        self._starts = context.RawArray("i", [count * number // workers for number in range(workers)])
        self._ends = context.RawArray("i", [count * (number + 1) // workers for number in range(workers)])

    def join(self) -> int:
        """A number for the calling worker."""
        with self._lock:
            self._joined.value += 1
            return int(self._joined.value - 1)

    def take(self, worker: int) -> int:
        """The next item for a worker. All workers together may ask `count` times."""
        starts, ends = self._starts, self._ends
        with self._lock:
            if starts[worker] == ends[worker]:
                busiest = max(range(len(starts)), key=lambda number: ends[number] - starts[number])
                middle = (starts[busiest] + ends[busiest]) // 2
                starts[worker], ends[worker], ends[busiest] = middle, ends[busiest], middle
            starts[worker] += 1
            return int(starts[worker] - 1)
