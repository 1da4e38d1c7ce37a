"""Every fact that the cache holds, once. A set of facts is a mask with one bit for each."""

import os
from collections.abc import Iterable, Iterator

from fxlint.engine.cache.facts import Fact, Observer
from fxlint.engine.cache.storage import Storage

_NAME = "facts 1"
"""Every environment and release shares the table, so that each can tell what another's entries rest on."""
MAX_EDITIONS = 1000
"""The table only grows, so it starts afresh after this many additions. A run adds to it up to twice."""


class FactTable:
    """A mask counts only while its edition is among the table's, since a run beside this one may replace the table."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        editions, facts = storage.read(_NAME, None) or ([], [])
        self.editions: list[str] = editions
        self._facts = list(map(Fact._make, facts))
        self._numbers: dict[tuple[str, str, str], int] | None = None
        self._saved_count = len(facts)
        self._has_new_stamps = False

    def facts_in(self, mask: int) -> Iterator[Fact]:
        return (self._facts[number] for number in _bits(mask))

    def files_among(self, mask: int) -> int:
        known = (number for number in _bits(mask) if number < len(self._facts))  # A damaged label may name others.
        return sum(1 << number for number in known if self._facts[number].kind == "file")

    def stale_among(self, mask: int, observer: Observer) -> int:
        stale = 0
        for number in _bits(mask):
            if current := observer.refreshed(self._facts[number]):
                self._restamp(number, current)
            else:
                stale |= 1 << number
        return stale

    def mask_of(self, facts: Iterable[Fact]) -> int:
        """Adds the facts that are new."""
        if self._numbers is None:
            if len(self.editions) >= MAX_EDITIONS:
                self.editions, self._facts, self._saved_count = [], [], 0
            self._numbers = {fact[:3]: number for number, fact in enumerate(self._facts)}
        mask = 0
        for fact in facts:
            number = self._numbers.setdefault(fact[:3], len(self._facts))
            if number == len(self._facts):
                self._facts.append(fact)
            self._restamp(number, fact)
            mask |= 1 << number
        return mask

    def save(self) -> None:
        has_grown = len(self._facts) > self._saved_count
        if has_grown:
            self.editions.append(os.urandom(8).hex())
        if has_grown or self._has_new_stamps:
            self._storage.write(_NAME, None, [self.editions, self._facts])
        self._saved_count, self._has_new_stamps = len(self._facts), False

    def _restamp(self, number: int, fact: Fact) -> None:
        if fact.stamp != self._facts[number].stamp:
            self._facts[number], self._has_new_stamps = fact, True


def _bits(mask: int) -> list[int]:
    return [index for index, bit in enumerate(bin(mask)[:1:-1]) if bit == "1"]
