"""What a result was computed from, so that a cache can tell when it is stale."""

import marshal
import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

path_from = lru_cache(maxsize=65536)(Path)


@dataclass
class Dependencies:
    files: set[Path] = field(default_factory=set)
    """Files whose content was read."""
    probes: dict[Path, bool] = field(default_factory=dict)
    """Paths that were looked for, and whether each existed."""
    searches: dict[tuple[Path, str], frozenset[Path]] = field(default_factory=dict)
    """For a project root and a word, the Python files below the root that contain it."""

    def update(self, other: "Dependencies") -> None:
        self.files |= other.files
        self.probes.update(other.probes)
        self.searches.update(other.searches)

    def packed(self) -> bytes:
        """A few kilobytes. Unpacked, those of a whole monorepo would take more memory than its analysis."""
        searches = [(str(root), word, list(map(str, found))) for (root, word), found in self.searches.items()]
        parts = (list(map(str, self.files)), list(map(str, self.probes)), list(self.probes.values()), searches)
        return zlib.compress(marshal.dumps(parts), 1)

    @staticmethod
    def unpacked(data: bytes) -> "Dependencies":
        files, probed, answers, searches = marshal.loads(zlib.decompress(data))
        return Dependencies(
            set(map(path_from, files)),
            dict(zip(map(path_from, probed), answers, strict=True)),
            {(path_from(root), word): frozenset(map(path_from, found)) for root, word, found in searches},
        )
