"""Decides which modules stay in memory. No result depends on it: one that was let go is read again."""

from collections.abc import Iterable

from fxlint.source.scope import Scope


class Retention:
    def __init__(self) -> None:
        self._held: set[Scope] = set()
        self._shared: dict[Scope, None] = {}
        """The modules that another has needed, the latest last."""

    def hold(self, scope: Scope) -> None:
        self._held.add(scope)

    def note_use(self, scope: Scope) -> None:
        self._held.add(scope)
        self._shared[scope] = self._shared.pop(scope, None)

    def note_checked(self, scope: Scope) -> None:
        for each in _with_imports(scope.imported):
            self.note_use(each)

    def let_go(self, share: float) -> None:
        """Keep a share of the text that other modules have needed, the latest first, and nothing else."""
        if share < 1:
            room, kept = share * sum(len(scope.file.text) for scope in self._shared), set[Scope]()
            for scope in reversed(self._shared):
                if room > 0:
                    room -= sum(len(each.file.text) for each in _with_imports([scope], kept))
            self._shared = {scope: None for scope in self._shared if scope in kept}
        for scope in self._held - self._shared.keys():
            for mention in list(scope.mentioned_in):
                mention.remove()
            scope.mentioned_in.clear()
        self._held = set(self._shared)


def _with_imports(scopes: Iterable[Scope], seen: set[Scope] | None = None) -> list[Scope]:
    """Those that are not yet among `seen`, to which they are added."""
    seen = set() if seen is None else seen
    found = [scope for scope in scopes if scope not in seen]
    seen.update(found)
    for scope in found:
        found += scope.imported - seen
        seen |= scope.imported
    return found
