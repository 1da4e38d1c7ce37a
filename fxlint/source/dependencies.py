"""What a result was computed from, so that a cache can tell when it is stale."""

import marshal
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

path_from = lru_cache(maxsize=65536)(Path)


@dataclass(eq=False)
class Dependencies:
    files: set[Path] = field(default_factory=set)
    """Files whose content was read."""
    probes: dict[Path, bool] = field(default_factory=dict)
    """Paths that were looked for, and whether each existed."""
    searches: dict[tuple[Path, str], frozenset[Path]] = field(default_factory=dict)
    """For a project root and a word, the Python files below the root that contain it."""
    uses: "set[Dependencies]" = field(default_factory=set)
    """Those of other modules, which count as well."""
    _packed: tuple[int, bytes] = (-1, b"")

    def update(self, other: "Dependencies") -> None:
        self.files |= other.files
        self.probes.update(other.probes)
        self.searches.update(other.searches)

    def packed(self) -> list[bytes]:
        """One piece for each module. Results share them, or they would take more memory than the analysis."""
        seen, pending = {self}, [self]
        for each in pending:
            pending += each.uses - seen
            seen |= each.uses
        return [each._piece() for each in pending]

    @staticmethod
    def unpacked(pieces: Iterable[bytes]) -> "Dependencies":
        total = Dependencies()
        for piece in pieces:
            total.update(_unpacked(piece))
        return total

    def _piece(self) -> bytes:
        size = len(self.files) + len(self.probes) + len(self.searches)
        if size != self._packed[0]:
            searches = [(str(root), word, list(map(str, found))) for (root, word), found in self.searches.items()]
            parts = (list(map(str, self.files)), list(map(str, self.probes)), list(self.probes.values()), searches)
            self._packed = size, zlib.compress(marshal.dumps(parts), 1)
        return self._packed[1]


@lru_cache(maxsize=1024)
def _unpacked(piece: bytes) -> Dependencies:
    files, probed, answers, searches = marshal.loads(zlib.decompress(piece))
    return Dependencies(
        set(map(path_from, files)),
        dict(zip(map(path_from, probed), answers, strict=True)),
        {(path_from(root), word): frozenset(map(path_from, found)) for root, word, found in searches},
    )
