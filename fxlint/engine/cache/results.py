"""Outcomes by file, in one shard per folder so that a run on a few files reads little.

An outcome that has text, such as a finding or a fix, may quote any file that it rests on. It is stored apart, under the
label of its facts, and the next run removes it once one of those files has changed, whatever that run checks.
"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, reduce
from operator import or_
from pathlib import Path
from typing import Any, NamedTuple

from fxlint.coverage import Coverage
from fxlint.engine.cache.encoding import (
    decode_finding,
    decode_lookup,
    decode_owners,
    encode_finding,
    encode_lookup,
    frozen,
)
from fxlint.engine.cache.facts import Observer, dependencies_from, digest
from fxlint.engine.cache.storage import Storage, remove
from fxlint.engine.cache.table import FactTable
from fxlint.engine.outcome import Outcome, Profile, Task
from fxlint.registry import RuleInfo, load_catalog
from fxlint.source.dependencies import Dependencies

_LABEL = re.compile(r"(\w+) ([0-9a-f]+)")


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
        self._observer = Observer(self._started_ns)
        self.forget_changed_files()

    def forget_changed_files(self) -> None:
        """Remove what may quote a file as it no longer is."""
        labels = {path: _LABEL.fullmatch(label) for path, label in self._storage.labels()}
        if not labels:
            return
        table = FactTable(self._storage)
        masks = {path: int(label[2], 16) for path, label in labels.items() if label and label[1] in table.editions}
        changed = table.stale_among(table.files_among(reduce(or_, masks.values(), 0)), Observer(time.time_ns()))
        for path in labels:
            if path not in masks or masks[path] & changed:
                remove(path)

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
        table = FactTable(self._storage)
        found: dict[Task, _Entry] = {}
        for (folder, profile), paths in shards.items():
            shard, asked = self._shard(folder, profile), digest(ascii(profile).encode())
            for path in (path for path in paths if path.name in shard):
                entry = shard[path.name] or self._storage.read((str(path), asked), profile.packs, is_labelled=True)
                if entry and entry[0] in table.editions:
                    found[path, profile] = _Entry._make(entry)
        stale = table.stale_among(reduce(or_, (entry.mask for entry in found.values()), 0), self._observer)
        table.save()
        return {task: _StoredOutcome(table, entry) for task, entry in found.items() if not entry.mask & stale}

    def store(self, outcomes: Mapping[Task, Outcome]) -> None:
        table = FactTable(self._storage)
        masks = self._masks(outcomes, table)
        table.save()
        for (folder, profile), paths in _by_shard(masks).items():
            old, asked = self._shard(folder, profile), digest(ascii(profile).encode())
            shard = {name: entry for name, entry in old.items() if os.path.lexists(os.path.join(folder, name))}
            for path in paths:
                outcome = outcomes[path, profile]
                shard[path.name] = entry = _Entry(
                    table.editions[-1],
                    f"{masks[path, profile]:x}",
                    list(map(encode_finding, outcome.findings)),
                    list(map(encode_lookup, outcome.lookups)),
                    outcome.coverage,
                    outcome.owners,
                )
                if outcome.findings or outcome.lookups or outcome.coverage.unresolved or outcome.coverage.uncut:
                    self._storage.write((str(path), asked), profile.packs, entry, f"{entry.edition} {entry.facts}")
                    shard[path.name] = None
            self._storage.write((folder, profile), profile.packs, shard)

    def _masks(self, outcomes: Mapping[Task, Outcome], table: FactTable) -> dict[Task, int]:
        """The facts of each outcome that can be kept. Outcomes share most of their dependencies."""
        observer = Observer(self._started_ns)  # A new one sees what changed during the analysis.

        @cache
        def mask_of(piece: bytes) -> int:
            facts = observer.facts_of(Dependencies.unpacked([piece]))
            return -1 if facts is None else table.mask_of(facts)

        repeatable = {task: outcome for task, outcome in outcomes.items() if outcome.is_repeatable}
        masks = {task: reduce(or_, map(mask_of, each.packed_dependencies), 0) for task, each in repeatable.items()}
        return {task: mask for task, mask in masks.items() if mask > 0}

    def _shard(self, folder: str, profile: Profile) -> dict[str, Any]:
        """By file name, an entry, or None for one that is stored apart."""
        return self._storage.read((folder, profile), profile.packs) or {}


def _by_shard(tasks: Iterable[Task]) -> dict[tuple[str, Profile], list[Path]]:
    shards = defaultdict(list)
    for path, profile in tasks:
        shards[os.path.dirname(path), profile].append(path)
    return shards
