"""What checking one file gave, and what it was asked."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fxlint.coverage import Coverage, Owners, Survey
from fxlint.findings import Finding, LookupVerdict
from fxlint.options import AnalysisOptions
from fxlint.source.dependencies import Dependencies
from fxlint.source.search import mentions


class Profile(NamedTuple):
    """Everything but the source that decides an outcome."""

    options: AnalysisOptions
    packs: tuple[str, ...]
    codes: tuple[str, ...]
    survey: Survey | None = None
    """None asks for the survey of the repository at the task's path, and for no check."""
    only_targets: bool = False
    in_haste: bool = False
    """Whether to go without a fix that would need much of the project to be traced."""
    with_edits: bool = True


Task = tuple[Path, Profile]


@lru_cache(maxsize=4096)
def _shared(piece: bytes) -> bytes:
    """One object for the copies that workers send."""
    return piece


class Outcome:
    def __init__(
        self,
        findings: list[Finding],
        lookups: list[LookupVerdict],
        dependencies: Dependencies,
        is_repeatable: bool = True,
        coverage: Coverage | None = None,
        owners: Owners | None = None,
    ) -> None:
        self.coverage = coverage or Coverage()
        self.owners = owners
        self.findings = findings
        self.lookups = lookups
        self.is_repeatable = is_repeatable
        """False after trouble that can depend on the user, the load or the free memory."""
        self.packed_dependencies = dependencies.packed()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, packed_dependencies=list(map(_shared, state["packed_dependencies"])))

    def dependencies(self) -> Dependencies:
        return Dependencies.unpacked(self.packed_dependencies)

    def is_affected_by(self, changed: Mapping[Path, bytes]) -> bool:
        """Whether the outcome could differ now that these files hold this searchable text."""
        if not changed:
            return False
        if changed:
            return True
        dependencies = self.dependencies()
        if any(path in dependencies.files or dependencies.probes.get(path) is False for path in changed):
            return True
        return any(
            mentions(data, word) != (path in found) and root in path.parents
            for (root, word), found in dependencies.searches.items()
            for path, data in changed.items()
        )
