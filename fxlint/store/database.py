"""The SQLite file of the cache. Whatever is damaged, foreign or cannot be written counts as absent."""

import sqlite3
import time
from array import array
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

_MAX_AGE_SECONDS = 30 * 24 * 3600
_PATIENCE_SECONDS = 10
_MARKERS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
PRAGMA trusted_schema = OFF;
CREATE TABLE IF NOT EXISTS facts (reader, id, mark, question, reads, value, seal, written, PRIMARY KEY (reader, id));
CREATE TABLE IF NOT EXISTS contents (name, stamp, digest, mark PRIMARY KEY);
"""


class Row(NamedTuple):
    id: int
    """The hash of its key."""
    mark: int
    question: bytes
    """The name of the function, and its arguments."""
    reads: bytes
    """Their marks."""
    value: bytes
    """Empty for an observation, and for a fact that was wiped. Its question still lets others be checked."""

    def seal(self) -> int:
        return crc32(self.value, crc32(self.reads, crc32(self.question, self.mark & 0xFFFFFFFF)))


class Content(NamedTuple):
    """A version of a file that facts rest on. While `stamp` is the file's, it need not be read again."""

    name: str
    stamp: str
    digest: str
    mark: int


class Database:
    """Each `reader` sees its own facts. Any can wipe the others'."""

    def __init__(self, folder: Path, reader: str) -> None:
        self._folder = folder
        self._reader = reader
        self._path = folder / "fxlint-store" / "facts-1.sqlite"

    def read(self) -> tuple[list[Row], list[Content]]:
        if self._path.is_file():
            with self._transaction() as db:
                found = db.execute(
                    "SELECT id, mark, question, reads, value, seal FROM facts WHERE reader = ?", [self._reader]
                )
                rows = [row for *fields, seal in found if (row := Row._make(fields)).seal() == seal]
                contents = db.execute("SELECT name, stamp, digest, mark FROM contents")
                return rows, [Content(name.decode(errors="surrogatepass"), *rest) for name, *rest in contents]
        return [], []

    def write(self, rows: Collection[Row], contents: Collection[Content]) -> None:
        try:
            self._prepare()
        except OSError:
            return
        now = int(time.time())
        with self._transaction() as db:
            db.execute("DELETE FROM facts WHERE written < ?", [now - _MAX_AGE_SECONDS])
            db.executemany(
                "REPLACE INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((self._reader, *row, row.seal(), now) for row in rows),
            )
            db.executemany(
                "REPLACE INTO contents VALUES (?, ?, ?, ?)",
                ((name.encode(errors="surrogatepass"), *rest) for name, *rest in contents),
            )

    def wipe(self, marks: set[int]) -> None:
        """Overwrite the facts that rest on some versions of files."""
        with self._transaction() as db:
            db.executemany("DELETE FROM contents WHERE mark = ?", ([mark] for mark in marks))
            found = db.execute("SELECT rowid, id, mark, question, reads FROM facts WHERE reads != x''")
            wiped = [
                (Row(*head, b"", b"").seal(), number)  # type: ignore[call-arg]
                for number, *head, reads in found
                if not marks.isdisjoint(array("q", reads))
            ]
            db.executemany("UPDATE facts SET reads = x'', value = x'', seal = ? WHERE rowid = ?", wiped)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """A failure ends the block in silence, and a damaged file is removed."""
        try:
            db = sqlite3.connect(self._path, _PATIENCE_SECONDS)
            db.executescript(_SCHEMA)
        except sqlite3.Error as error:
            self._remove_if_damaged(error)
            db = sqlite3.connect(":memory:")
            db.executescript(_SCHEMA)
        try:
            with closing(db), db:
                yield db
        except (sqlite3.Error, TypeError, ValueError, AttributeError) as error:
            self._remove_if_damaged(error)

    def _remove_if_damaged(self, error: Exception) -> None:
        is_passing = isinstance(error, sqlite3.OperationalError) and "locked" in str(error)
        if not is_passing:
            with suppress(OSError):
                self._path.unlink()

    def _prepare(self) -> None:
        """The folder may be one that the user keeps other things in, so the file has a closed one to itself."""
        for folder in (self._folder, self._path.parent):
            if not folder.is_dir():
                folder.mkdir(0o700, parents=True, exist_ok=True)
                for name, text in _MARKERS.items():
                    (folder / name).touch(0o600)
                    (folder / name).write_text(text)
        if self._path.is_symlink():
            self._path.unlink()
        self._path.touch(0o600)
