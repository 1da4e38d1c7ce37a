"""Decides which modules stay in memory. No result depends on it: one that was closed is read again."""

from collections.abc import Iterable
from pathlib import Path

from fxlint.source.scope import Scope


class Retention:
    def __init__(self) -> None:
        self.open: dict[tuple[Path, bool], Scope] = {}
        """By path, and by whether it is read as an installed module."""
        self._shared: dict[Scope, None] = {}
        """The modules that another has needed, the latest last."""

    def note_use(self, scope: Scope) -> None:
        self._shared[scope] = self._shared.pop(scope, None)

    def note_checked(self, scope: Scope) -> None:
        for each in _with_imports(scope.imported):
            self.note_use(each)

    def let_go(self, share: float) -> None:
        """Keep a share of the text that other modules have needed, the latest first and with all they import."""
        if share < 1:
            room, kept = share * sum(len(scope.file.text) for scope in self._shared), set[Scope]()
            for scope in reversed(self._shared):
                if room > 0:
                    room -= sum(len(each.file.text) for each in _with_imports([scope], kept))
            self._shared = {scope: None for scope in self._shared if scope in kept}
        for key in [key for key, scope in self.open.items() if scope not in self._shared]:
            self.open.pop(key).close()


def _with_imports(scopes: Iterable[Scope], seen: set[Scope] | None = None) -> list[Scope]:
    """Those that are not yet among `seen`, to which they are added."""
    seen = set() if seen is None else seen
    found = [scope for scope in scopes if scope not in seen]
    seen.update(found)
    for scope in found:
        found += scope.imported - seen
        seen |= scope.imported
    return found
