"""Keeps the store within bounds. No result depends on it: what was dropped is computed again."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fxlint.source.files import Files

_MAX_BLOCKS = 3_600_000
"""For trees, summaries and traces. This many of Python's memory blocks are about 350 MB."""
_SHARE_TO_EVICT = 0.5
_COLLECTOR_THRESHOLDS = (500_000, 50, 1000)
"""Most of what the analysis makes is kept, and Python's own schedule would search it for garbage again and again."""


class Room:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._floor = sys.getallocatedblocks()

    def make(self) -> None:
        """Call it between files. A project that fits is kept whole."""
        while sys.getallocatedblocks() > self._floor + _MAX_BLOCKS:
            has_evicted = self._files.evict(_SHARE_TO_EVICT)
            gc.collect()
            if not has_evicted:  # What is left are facts.
                self._floor = sys.getallocatedblocks()


@contextmanager
def patient_collector() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(*_COLLECTOR_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
