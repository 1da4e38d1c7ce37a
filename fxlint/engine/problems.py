"""Findings about a file or about fxlint itself. The engine raises these, and their rules only document them."""

from pathlib import Path
from typing import NamedTuple

from fxlint.findings import Finding, Position, Span
from fxlint.source.errors import FILE_START, LimitError, ParseError, SourceError


class Problem(NamedTuple):
    code: str
    name: str

    def at(self, path: Path, message: str, advice: str = "", position: Position = FILE_START) -> Finding:
        return Finding(self.code, self.name, Span(path, position, position), message, advice)


SYNTAX_ERROR = Problem("FX001", "syntax-error")
UNREADABLE_FILE = Problem("FX002", "unreadable-file")
LIMIT_EXCEEDED = Problem("FX003", "limit-exceeded")
INTERNAL_ERROR = Problem("FX004", "internal-error")
UNUSED_SUPPRESSION = Problem("FX005", "unused-suppression")

UNCHECKED_CODES = frozenset(problem.code for problem in (SYNTAX_ERROR, UNREADABLE_FILE, LIMIT_EXCEEDED, INTERNAL_ERROR))
"""These say that code went unchecked, so a narrow `select` leaves them on."""


def refusal(path: Path, error: SourceError) -> Finding:
    problem = {ParseError: SYNTAX_ERROR, LimitError: LIMIT_EXCEEDED}.get(type(error), UNREADABLE_FILE)
    return problem.at(path, str(error), position=error.position)


def exhaustion(path: Path, cuts: list[tuple[str, str]]) -> Finding:
    """One finding for all of a file's cuts, each the name of a model and the limit that it reached."""
    models: dict[str, dict[str, None]] = {}
    for model, limit in cuts:
        models.setdefault(limit, {})[f"`{model}`"] = None
    causes = "; ".join(f"the analysis of {', '.join(names)} reached {limit}" for limit, names in models.items())
    return LIMIT_EXCEEDED.at(path, f"Not fully checked: {causes}")


def crash(path: Path, crashes: list[tuple[str, str]]) -> Finding:
    """One finding for all of a file's crashes, each a rule's code (empty for the tracer) and a traceback."""
    tracebacks = dict(reversed(crashes))
    causes = "; ".join(
        f"{f'rule {code}' if code else 'the analysis'} failed with {_last_line(traceback)}"
        for code, traceback in sorted(tracebacks.items())
    )
    ending = "\n".join(crashes[0][1].rstrip().split("\n")[-9:])
    advice = f"This is a bug in fxlint or in a rule pack. Please report it with the file and this traceback:\n{ending}"
    return INTERNAL_ERROR.at(path, f"Not fully checked: {causes}", advice)


def _last_line(traceback: str) -> str:
    return traceback.strip().rpartition("\n")[2]
