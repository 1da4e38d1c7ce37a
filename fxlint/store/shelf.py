"""Keeps facts from one run to the next.

A fact's *mark* is a hash of its question and its value. A fact on the shelf lists the marks of its reads, and holds if
each of those questions still gets an answer with that mark. So an edit that leaves a file's index as it was leaves the
facts above that index standing, on disk as in memory.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from functools import cache, reduce
from importlib import import_module
from typing import Any

from fxlint.store.answers import Fact, Key, Store
from fxlint.store.database import Content, Database, Row
from fxlint.store.encoding import decoded, encoded, hashed


class _Shelved(Fact):
    """Most facts are loaded only to be checked, so the value is decoded when it is first needed."""

    __slots__ = ("data",)
    data: bytes

    def __getattr__(self, name: str) -> Any:
        if name != "value":
            raise AttributeError(name)
        try:
            self.value = decoded(self.data)
        except Exception:  # The file is not one that fxlint wrote.
            compute, args = self.key
            self.value = compute(*args)
        return self.value


class Shelf:
    """To check a fact, it asks the questions that the file names, but only those of the `harmless` packages."""

    def __init__(self, database: Database, harmless: tuple[str, ...]) -> None:
        self.is_taking = True
        """False while facts may rest on something that is not saved."""
        self._database = database
        self._harmless = harmless
        rows, self._old_contents = database.read()
        self._rows = {row.id: row for row in rows}
        self._questions = {row.mark: row.question for row in rows}
        self._contents = {each.name: each for each in self._old_contents}
        self._new_rows: dict[int, Row] = {}
        self._new_contents: dict[str, Content] = {}
        self._checked: dict[int, Fact | None] = {}
        self._revision = 0

    def load(self, store: Store, key: Key) -> Fact | None:
        """The fact, if it is here and still holds."""
        row = self._rows.get(_id_of(key)) if self._rows else None
        if row is None or not row.value:
            return None
        if self._revision != store.revision:
            self._checked, self._revision = {}, store.revision
        grounds = []
        for mark in array("q", row.reads):
            if mark not in self._checked:
                self._checked[mark] = None
                self._checked[mark] = self._with_mark(store, mark)
            if (read := self._checked[mark]) is None:
                return None
            grounds.append(read)
        found = _Shelved(store.revision, key, False)
        found.grounds, found.mark, found.data = tuple(grounds), row.mark, row.value
        return found

    def add(self, fact: Fact) -> None:
        if not self.is_taking:
            return
        reads = sorted(_kept_among(fact, fact.key[1][0]), key=lambda read: not read.is_observation)
        for read in reads:
            if self._mark(read) not in self._questions:
                self.add(read)
        marks, value = array("q", map(self._mark, reads)).tobytes(), b"" if fact.is_observation else encoded(fact.value)
        row = Row(_id_of(fact.key), self._mark(fact), encoded(_question(fact.key)), marks, value)
        self._new_rows[row.id], self._questions[row.mark] = row, row.question

    def save(self) -> None:
        if self._new_rows or self._new_contents:
            # Another run may have taken an unchanged file for changed in the meantime, so all are written.
            self._database.write(self._new_rows.values(), self._contents.values())
        self._new_rows, self._new_contents = {}, {}

    def content(self, name: str, stamp: str) -> str | None:
        """The digest of a file, if it is known for this stamp."""
        known = self._contents.get(name)
        return known.digest if known and stamp and known.stamp == stamp else None

    def note_content(self, name: str, stamp: str, digest: str, mark: int) -> None:
        if self._contents.get(name) != (content := Content(name, stamp, digest, mark)):
            self._old_contents.append(content)
            self._contents[name] = self._new_contents[name] = content

    def contents(self) -> list[Content]:
        """Every version of a file that a fact may rest on."""
        return list(self._old_contents)

    def forget(self, outdated: Iterable[Content]) -> None:
        if marks := {each.mark for each in outdated}:
            self._old_contents = [each for each in self._old_contents if each.mark not in marks]
            self._database.wipe(marks)

    @staticmethod
    def mark_of(key: Key, value: object) -> int:
        return hashed((_question(key), value))

    def _mark(self, fact: Fact) -> int:
        if fact.mark is None:
            fact.mark = self.mark_of(fact.key, fact.value)
        return fact.mark

    def _with_mark(self, store: Store, mark: int) -> Fact | None:
        try:
            module, name, args = decoded(self._questions[mark])
            question = _function(module, name) if module.startswith(self._harmless) else None
            if question is None or question.is_observation is None:
                return None
            found = store.current_fact((question.__wrapped__, (store.owner, *args)), question.is_observation)
        except Exception:  # Then its reader is computed, and meets the trouble where it is handled.
            return None
        return found if self._mark(found) == mark else None


def _kept_among(fact: Fact, owner: object) -> list[Fact]:
    """Its reads, with those that are not for the shelf replaced by their own."""
    kept, seen, pending = [], set(fact.grounds), list(fact.grounds)
    for read in pending:
        if read.key[1][0] is owner:
            kept.append(read)
        else:
            pending += [each for each in read.grounds if each not in seen]
            seen.update(read.grounds)
    return kept


def _question(key: Key) -> tuple[str, str, tuple[object, ...]]:
    function, (_, *args) = key
    return function.__module__, function.__qualname__, tuple(args)


def _id_of(key: Key) -> int:
    return hashed(_question(key))


@cache
def _function(module: str, name: str) -> Any:
    return reduce(getattr, name.split("."), import_module(module))
