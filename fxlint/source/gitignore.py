"""Tells which paths git ignores."""

import os
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class GitIgnore(NamedTuple):
    """The ignore files in force in one folder, innermost first, each with the folder that it applies to."""

    specs: tuple[tuple[str, "GitIgnoreSpec"], ...] = ()

    @classmethod
    def above(cls, folder: str) -> "GitIgnore":
        """What a folder inherits from its repository. Files that ignore the folder itself are overruled."""
        parents = []
        top = folder
        while not os.path.exists(os.path.join(top, ".git")):
            if os.path.dirname(top) == top:
                return cls()
            top = os.path.dirname(top)
            parents.append(top)
        inherited = cls().extended(top, os.path.join(".git", "info", "exclude"))
        for parent in reversed(parents):
            inherited = inherited.extended(parent)
        return cls(tuple(spec for spec in inherited.specs if not (parents and cls((spec,)).ignores(folder, True))))

    def extended(self, folder: str, name: str = ".gitignore") -> "GitIgnore":
        try:
            with open(os.path.join(folder, name), encoding="utf-8-sig", errors="surrogateescape") as file:
                lines = [line for line in file.read().split("\n") if line.strip() and not line.startswith("#")]
        except OSError:
            return self
        return GitIgnore(((os.path.join(folder, ""), _compile(lines)), *self.specs)) if lines else self

    def ignores(self, path: str, is_folder: bool) -> bool:
        for base, spec in self.specs:
            verdict = spec.check_file(path[len(base) :] + ("/" if is_folder else "")).include
            if verdict is not None:
                return verdict
        return False


def _compile(lines: list[str]) -> "GitIgnoreSpec":
    import re

    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        # git passes over a malformed line and keeps the others.
        return GitIgnoreSpec([p for line in lines for p in _compile([line]).patterns] if len(lines) > 1 else [])
