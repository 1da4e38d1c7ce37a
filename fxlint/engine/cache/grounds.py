"""Which facts an outcome rests on. Outcomes share most of their dependencies, so each piece is looked at once."""

import os
import re
from collections import defaultdict
from pathlib import Path

from fxlint.engine.cache.copies import Copies
from fxlint.engine.cache.facts import Fact, Observer
from fxlint.engine.cache.table import FactTable
from fxlint.engine.outcome import Outcome
from fxlint.source.dependencies import Dependencies

_END_OF_STEM = re.compile(r"(?<!\w)\w*(?=\.py)")


class Grounds:
    def __init__(self, table: FactTable, observer: Observer, copies: Copies) -> None:
        self._table = table
        self._observer = observer
        self._copies = copies
        self._pieces: dict[tuple[bytes, bool], tuple[int, int] | None] = {}
        self._loosened: dict[Fact, Fact] = {}
        self._files_named: defaultdict[str, int] = defaultdict(int)

    def mask_of(self, outcome: Outcome, checked: Path, reads_comments: bool) -> int:
        """No facts at all if a file may have changed while it was being analysed."""
        exact = loose = 0
        for piece in outcome.packed_dependencies:
            key = piece, reads_comments
            if key not in self._pieces:
                self._pieces[key] = self._exact_and_loose(*key)
            if not (masks := self._pieces[key]):
                return 0
            exact, loose = exact | masks[0], loose | masks[1]
        if reads_comments:
            return exact
        # Of a file that the outcome does not name, and so holds no position in, only the code matters.
        for name in set(
            _END_OF_STEM.findall(ascii([str(checked), outcome.findings, outcome.lookups, outcome.coverage.unresolved]))
        ):
            for start in range(len(name) + 1):
                loose |= exact & self._files_named.get(name[start:], 0)
        return loose

    def _exact_and_loose(self, piece: bytes, reads_comments: bool) -> tuple[int, int] | None:
        facts = self._observer.facts_of(Dependencies.unpacked([piece]))
        if facts is None:
            return None
        exact = self._table.mask_of(facts)
        return exact, exact if reads_comments else self._table.mask_of(map(self._loose, facts))

    def _loose(self, fact: Fact) -> Fact:
        if fact.kind != "file" or not self._copies.keep(fact):
            return fact
        if fact not in self._loosened:
            self._loosened[fact] = fact._replace(kind="code")
            name = _END_OF_STEM.findall(ascii(os.path.basename(fact.path)))[-1]
            self._files_named[name] |= self._table.mask_of([fact])
        return self._loosened[fact]
