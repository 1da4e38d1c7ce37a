"""Outcomes by file, in one shard per folder so that a run on a few files reads little."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fxlint.engine.cache.copies import Copies
from fxlint.engine.cache.encoding import decode_finding, decode_lookup, encode_finding, encode_lookup
from fxlint.engine.cache.facts import Fact, Observer, dependencies_from
from fxlint.engine.cache.storage import Storage
from fxlint.engine.outcome import Outcome, Profile, Task
from fxlint.registry import RuleInfo, load_catalog
from fxlint.source.dependencies import Dependencies


class _Entry(NamedTuple):
    facts: int
    """A bit for each of the shard's facts that the outcome rests on. A folder's files share most of theirs."""
    findings: list[Any]
    lookups: list[Any]


class _Shard:
    def __init__(self, stored: Any) -> None:
        facts, entries = stored or ([], {})
        self.facts = list(map(Fact._make, facts))
        self.entries = {name: _Entry(int(mask, 16), *rest) for name, (mask, *rest) in entries.items()}

    def facts_in(self, mask: int) -> Iterator[Fact]:
        return (self.facts[index] for index in _bits(mask))

    def encoded(self, new: Mapping[str, tuple[list[Fact], Outcome]], folder: str) -> Any:
        """The old entries of files that still exist, and the new ones."""
        present = {name for name in self.entries if name not in new and os.path.lexists(os.path.join(folder, name))}
        entries = {name: (list(self.facts_in(self.entries[name].facts)), *self.entries[name][1:]) for name in present}
        for name, (facts, outcome) in new.items():
            entries[name] = (
                facts,
                list(map(encode_finding, outcome.findings)),
                list(map(encode_lookup, outcome.lookups)),
            )
        numbers: dict[Fact, int] = {}
        masks = {
            name: sum(1 << numbers.setdefault(fact, len(numbers)) for fact in set(entry[0]))
            for name, entry in entries.items()
        }
        return [list(numbers), {name: [f"{masks[name]:x}", *entry[1:]] for name, entry in entries.items()}]


class _StoredOutcome(Outcome):
    """Only fixing asks for the dependencies, so they are decoded on demand."""

    def __init__(self, shard: _Shard, entry: _Entry) -> None:
        findings, lookups = map(decode_finding, entry.findings), map(decode_lookup, entry.lookups)
        super().__init__(list(findings), list(lookups), Dependencies())
        self._shard, self._mask = shard, entry.facts

    def dependencies(self) -> Dependencies:
        return dependencies_from(self._shard.facts_in(self._mask))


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
        found: dict[Task, Outcome] = {}
        for (folder, profile), paths in _by_shard(tasks).items():
            shard = _Shard(self._storage.read((folder, profile), profile.packs))
            entries = {path: shard.entries[path.name] for path in paths if path.name in shard.entries}
            needed = stale = 0
            for entry in entries.values():
                needed |= entry.facts
            has_new_stamps = False
            for index in _bits(needed):
                current = self._observer.refreshed(shard.facts[index])
                if current is None:
                    stale |= 1 << index
                elif current.stamp != shard.facts[index].stamp:
                    shard.facts[index], has_new_stamps = current, True
            if has_new_stamps:
                self._storage.write((folder, profile), profile.packs, shard.encoded({}, folder))
            found.update({(p, profile): _StoredOutcome(shard, e) for p, e in entries.items() if not e.facts & stale})
        return found

    def store(self, outcomes: Mapping[Task, Outcome]) -> None:
        # A new observer sees what changed during the analysis.
        observer = Observer(self._started_ns, self._copies.has_same_code)
        for (folder, profile), paths in _by_shard(outcomes).items():
            new = {}
            for path in paths:
                outcome = outcomes[path, profile]
                facts = observer.facts_of(outcome.dependencies())
                if facts and outcome.is_repeatable:
                    # A rule pack may read comments, and the built-in rules do not.
                    new[path.name] = facts if profile.packs else self._loosened(facts, path, outcome), outcome
            if new:
                shard = _Shard(self._storage.read((folder, profile), profile.packs))
                self._storage.write((folder, profile), profile.packs, shard.encoded(new, folder))

    def _loosened(self, facts: list[Fact], checked: Path, outcome: Outcome) -> list[Fact]:
        """Of a file that the outcome does not name, and so holds no position in, only the code matters."""
        named = ascii([str(checked), outcome.findings, outcome.lookups])
        return [
            fact._replace(kind="code")
            if fact.kind == "file" and f"{os.path.basename(fact.path)!a}"[1:-1] not in named and self._copies.keep(fact)
            else fact
            for fact in facts
        ]


def _by_shard(tasks: Iterable[Task]) -> dict[tuple[str, Profile], list[Path]]:
    shards = defaultdict(list)
    for path, profile in tasks:
        shards[os.path.dirname(path), profile].append(path)
    return shards


def _bits(mask: int) -> list[int]:
    return [index for index, bit in enumerate(bin(mask)[:1:-1]) if bit == "1"]
