"""Chooses the fixes that can go together in one pass, and applies them in memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from fxlint.findings import Edit, Fix, Span
from fxlint.source.document import Documents, Replacement
from fxlint.source.errors import EditError, SourceError
from fxlint.source.file import read_source
from fxlint.source.parsing import compile_error


class Batch:
    """Fixes that neither overlap nor claim the same name."""

    def __init__(self, fixes: Iterable[Fix] = ()) -> None:
        self._claims: set[str] = set()
        self._edits: dict[Path, list[Edit]] = defaultdict(list)
        self._waiting: dict[Path, list[Edit]] = defaultdict(list)
        """Edits that only wait for a name. Their code stays as it is, so that equal code gets one helper."""
        for fix in fixes:
            self.add(fix)

    def add(self, fix: Fix) -> bool:
        """Take the whole fix, or return False if it has to wait for another pass."""
        new = [edit for edit in fix.edits if edit not in self._edits.get(edit.span.path, ())]
        taken = (edit for path in fix.paths for edit in (*self._edits.get(path, ()), *self._waiting.get(path, ())))
        if any(_overlap(old.span, edit.span) for old in taken for edit in new):
            return False
        if new and fix.claims & self._claims:
            for edit in new:
                self._waiting[edit.span.path].append(edit)
            return False
        self._claims |= fix.claims
        for edit in new:
            self._edits[edit.span.path].append(edit)
        return True

    def paths(self) -> list[Path]:
        return list(self._edits)

    def apply_to(self, path: Path, documents: Documents) -> bytes:
        """The file's new bytes. Raises EditError unless they compile as well as the old ones did."""
        # The sort is stable, so insertions at one position stay in order, ahead of a replacement there.
        edits = sorted(self._edits[path], key=lambda edit: edit.span)
        _require_disjoint(edits)
        document = documents[path]
        data = document.edited([Replacement(span.start, span.end, content) for span, content in edits])
        try:
            error = compile_error(read_source(path, data).tree)
            if error and not compile_error(read_source(path, document.data).tree):
                raise EditError(f"the result would not compile: {error}")
        except SourceError as error:
            raise EditError(f"the result would not parse: {error}") from None
        return data


def linked_files(links: Iterable[set[Path]]) -> list[set[Path]]:
    """The smallest groups of files such that no link spans two groups."""
    group_of: dict[Path, set[Path]] = {}
    for link in links:
        group = link.union(*(group_of.get(path, ()) for path in link))
        group_of.update(dict.fromkeys(group, group))
    return [group for path, group in sorted(group_of.items()) if path == min(group)]


def _overlap(one: Span, other: Span) -> bool:
    return one.path == other.path and one.start < other.end and other.start < one.end


def _require_disjoint(edits: Sequence[Edit]) -> None:
    for index, edit in enumerate(edits):
        if edit.span.end < edit.span.start or (index and edit.span.start < edits[index - 1].span.end):
            raise EditError("its edits overlap")
