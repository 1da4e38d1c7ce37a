"""Outcomes by file, in one shard per folder so that a run on a few files reads little."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fxlint.coverage import Coverage
from fxlint.engine.cache.copies import Copies
from fxlint.engine.cache.encoding import (
    decode_finding,
    decode_lookup,
    decode_owners,
    encode_finding,
    encode_lookup,
    frozen,
)
from fxlint.engine.cache.facts import Observer, dependencies_from
from fxlint.engine.cache.grounds import Grounds
from fxlint.engine.cache.storage import Storage
from fxlint.engine.cache.table import FactTable
from fxlint.engine.outcome import Outcome, Profile, Task
from fxlint.registry import RuleInfo, load_catalog
from fxlint.source.dependencies import Dependencies


class _Entry(NamedTuple):
    edition: str
    facts: str
    """The mask, in hexadecimal, of the facts in that edition of the table that the outcome rests on."""
    findings: list[Any]
    lookups: list[Any]
    coverage: Any
    owners: Any

    @property
    def mask(self) -> int:
        return int(self.facts, 16)


class _StoredOutcome(Outcome):
    """Only fixing asks for the dependencies, so they are decoded on demand."""

    def __init__(self, table: FactTable, entry: _Entry) -> None:
        findings, lookups = map(decode_finding, entry.findings), map(decode_lookup, entry.lookups)
        coverage, owners = Coverage(*frozen(entry.coverage)), entry.owners and decode_owners(entry.owners)
        super().__init__(list(findings), list(lookups), Dependencies(), coverage=coverage, owners=owners)
        self._table, self._mask = table, entry.mask

    def dependencies(self) -> Dependencies:
        return dependencies_from(self._table.facts_in(self._mask))


class ResultCache:
    def __init__(self, folder: Path) -> None:
        self._storage = Storage(folder)
        self._started_ns = time.time_ns()
        self._copies = Copies(self._storage)
        self._observer = Observer(self._started_ns, self._copies.has_same_code)

    def catalog(self, packs: tuple[str, ...]) -> dict[str, RuleInfo]:
        """The packs' rules, without importing them if they are unchanged."""
        if stored := self._storage.read(("catalog", packs), packs):
            return {rule[0]: RuleInfo._make(rule) for rule in stored}
        catalog = load_catalog(packs)
        self._storage.write(("catalog", packs), packs, list(catalog.values()))
        return catalog

    def load(self, tasks: Iterable[Task]) -> dict[Task, Outcome]:
        shards = _by_shard(tasks)
        if not shards:  # as in each later pass of a fix
            return {}
        table, needed = FactTable(self._storage), 0
        found: dict[Task, _Entry] = {}
        for (folder, profile), paths in shards.items():
            entries = self._entries(folder, profile, table)
            found.update({(path, profile): entries[path.name] for path in paths if path.name in entries})
        for entry in found.values():
            needed |= entry.mask
        stale = table.stale_among(needed, self._observer)
        table.save()
        return {task: _StoredOutcome(table, entry) for task, entry in found.items() if not entry.mask & stale}

    def store(self, outcomes: Mapping[Task, Outcome]) -> None:
        table = FactTable(self._storage)
        # A new observer sees what changed during the analysis.
        grounds = Grounds(table, Observer(self._started_ns, self._copies.has_same_code), self._copies)
        masks = {
            # A rule pack may read comments, and the built-in rules do not. A survey is quicker to repeat.
            (path, profile): grounds.mask_of(outcome, path, reads_comments=bool(profile.packs) or not profile.survey)
            for (path, profile), outcome in outcomes.items()
            if outcome.is_repeatable
        }
        table.save()
        for (folder, profile), paths in _by_shard(task for task, mask in masks.items() if mask).items():
            old = self._entries(folder, profile, table)
            entries = {name: entry for name, entry in old.items() if os.path.lexists(os.path.join(folder, name))}
            for path in paths:
                outcome = outcomes[path, profile]
                entries[path.name] = _Entry(
                    table.editions[-1],
                    f"{masks[path, profile]:x}",
                    list(map(encode_finding, outcome.findings)),
                    list(map(encode_lookup, outcome.lookups)),
                    outcome.coverage,
                    outcome.owners,
                )
            self._storage.write((folder, profile), profile.packs, entries)

    def _entries(self, folder: str, profile: Profile, table: FactTable) -> dict[str, _Entry]:
        stored = self._storage.read((folder, profile), profile.packs) or {}
        return {name: _Entry._make(entry) for name, entry in stored.items() if entry[0] in table.editions}


def _by_shard(tasks: Iterable[Task]) -> dict[tuple[str, Profile], list[Path]]:
    shards = defaultdict(list)
    for path, profile in tasks:
        shards[os.path.dirname(path), profile].append(path)
    return shards
