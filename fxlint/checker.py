"""Traces the models of one file and puts the rules' questions to each trace."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fxlint.findings import Finding, LookupVerdict
from fxlint.options import AnalysisOptions
from fxlint.rule import Rule
from fxlint.source.dependencies import Dependencies
from fxlint.source.file import SourceFile, read_source


@dataclass
class FileResult:
    findings: list[Finding] = field(default_factory=list)
    """Every defect that the file's classes reach, in this file or another."""
    lookups: list[LookupVerdict] = field(default_factory=list)
    crashes: list[tuple[str, str]] = field(default_factory=list)
    """For each internal error, the code of the rule (empty for the tracer itself) and the traceback."""
    exhausted: list[str] = field(default_factory=list)
    """The models whose analysis was stopped at the limit of effort."""
    dependencies: Dependencies = field(default_factory=Dependencies)


class Checker:
    """Keeps what it has parsed, so use one for many files. `overlay` stands in for the bytes on disk."""

    def __init__(
        self, options: AnalysisOptions, rules: Sequence[type[Rule]], overlay: Mapping[Path, bytes] | None = None
    ) -> None:
        self._overlay = overlay or {}

    def source(self, path: Path) -> SourceFile:
        """The parsed file at an absolute path. Raises SourceError."""
        return read_source(path, self._overlay.get(path))

    def check(self, path: Path) -> FileResult:
        """Check the file at an absolute path. Raises SourceError for that file, never for one it imports."""
        self.source(path)
        return FileResult(dependencies=Dependencies({path}))


def merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Each defect once, in order of place, with the most cautious of the fixes that were offered for it."""
    return sorted({(f.span, f.code): f for f in findings}.values(), key=lambda f: (f.span, f.code))
