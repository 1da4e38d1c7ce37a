"""Decides which modules stay in memory. No result depends on it: one that was closed is read again."""

from collections import Counter, deque
from pathlib import Path

from fxlint.source.dependencies import Dependencies
from fxlint.source.file import SourceFile
from fxlint.source.scope import Scope

_FILES_OF_GRACE = 4
_FILES_PER_USE = 3
_MAX_USES = 100


class Retention:
    def __init__(self) -> None:
        self.open: dict[tuple[Path, bool], Scope] = {}
        """By path, and by whether it is read as an installed module."""
        self.files: dict[Path, SourceFile] = {}
        self._shared: dict[Scope, int] = {}
        """The open modules that another has needed, each with the number of the last check that did."""
        self._uses: Counter[Dependencies] = Counter()
        """How many checks have needed each module, whether or not it is open now."""
        self._checks = 0
        self._just_checked: deque[Scope] = deque(maxlen=_FILES_OF_GRACE)

    def note_use(self, scope: Scope) -> None:
        if self._shared.get(scope) != self._checks:
            self._shared[scope] = self._checks
            self._uses[scope.dependencies] += 1

    def note_checked(self, scope: Scope) -> None:
        """What its imports import in turn stays for as long as they do."""
        for each in scope.imported - {scope}:
            self.note_use(each)
        self._checks += 1
        self._just_checked.append(scope)

    def let_go(self, share: float) -> bool:
        """Close what no other module has needed, and all but a share of the rest. Returns whether any is left."""
        if share < 1:
            self._keep(share)
        for path, is_installed in [key for key, scope in self.open.items() if scope not in self._shared]:
            if self.open[path, is_installed] not in self._just_checked:
                self.open.pop((path, is_installed)).close()
                if (path, not is_installed) not in self.open:
                    self.files.pop(path).close()
        return bool(self._shared)

    def _keep(self, share: float) -> None:
        room, kept = share * sum(len(scope.file.text) for scope in self._shared), set[Scope]()
        for scope in sorted(self._shared, key=self._worth, reverse=True):
            more = _with_imports(scope, kept)
            room -= sum(len(each.file.text) for each in more)
            if room < 0:
                break
            kept |= more
        dropped = {scope for scope in self._shared if scope not in kept}
        self._shared = {scope: check for scope, check in self._shared.items() if scope in kept}
        intact = [scope for scope in self._just_checked if dropped.isdisjoint((scope, *scope.imported))]
        self._just_checked = deque(intact if kept else (), _FILES_OF_GRACE)

    def _worth(self, scope: Scope) -> int:
        """Each use lets a module outlast a few more files that do without it."""
        return self._shared[scope] + _FILES_PER_USE * min(self._uses[scope.dependencies], _MAX_USES)


def _with_imports(scope: Scope, apart_from: set[Scope]) -> set[Scope]:
    found = {scope} - apart_from
    pending = list(found)
    for each in pending:
        new = each.imported - found - apart_from
        pending += new
        found |= new
    return found
