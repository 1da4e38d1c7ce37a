"""What a result was computed from, so that a cache can tell when it is stale."""

from dataclasses import dataclass, field
from pathlib import Path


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
