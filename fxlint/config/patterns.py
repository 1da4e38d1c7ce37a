"""File patterns, as ruff reads them."""

import fnmatch
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_WILDCARD = re.compile(r"[*?\[]")


class Patterns:
    """Globs that match a path's last name, or the whole path from the folder that each was given in."""

    def __init__(self, globs: Iterable[tuple[Path, str]] = ()) -> None:
        self.globs = tuple(globs)
        self._known: dict[tuple[str, str], bool] = {}

    def __add__(self, other: "Patterns") -> "Patterns":
        return Patterns(self.globs + other.globs)

    def match(self, path: str) -> bool:
        names, name_pattern, path_pattern = self._compiled
        name = os.path.basename(path)
        return bool(name in names or name_pattern.match(name) or path_pattern.match(path.replace(os.sep, "/")))

    def match_below(self, root: Path, path: Path) -> bool:
        """Whether the path matches, or one of the folders between `root` and it."""
        return self._matches_below(os.path.join(root, ""), str(path))

    def _matches_below(self, root: str, path: str) -> bool:
        if (root, path) not in self._known:
            folder = os.path.dirname(path)
            is_below = not root.startswith(os.path.join(path, "")) and folder != path
            self._known[root, path] = is_below and (self.match(path) or self._matches_below(root, folder))
        return self._known[root, path]

    @cached_property
    def _compiled(self) -> tuple[set[str], re.Pattern[str], re.Pattern[str]]:
        names, name_globs, path_globs = set(), [], []
        for base, written in self.globs:
            for glob in _alternatives(written.rstrip("/")):
                if "/" in glob or glob in (".", ".."):
                    literal_base = _WILDCARD.sub(r"[\g<0>]", str(base))
                    path_globs.append(os.path.normpath(os.path.join(literal_base, glob)).replace(os.sep, "/"))
                elif _WILDCARD.search(glob):
                    name_globs.append(glob)
                else:
                    names.add(glob)
        return names, _any_of(name_globs), _any_of(path_globs)


def _alternatives(glob: str) -> list[str]:
    """Spell out `{a,b}` and the empty case of `**/`, which fnmatch lacks."""
    if braces := _BRACES.search(glob):
        head, tail = glob[: braces.start()], glob[braces.end() :]
        return [each for choice in braces[1].split(",") for each in _alternatives(head + choice + tail)]
    head, stars, tail = glob.partition("**/")
    if not stars:
        return [glob]
    return [head + folders + rest for rest in _alternatives(tail) for folders in ("", "*/")]


def _any_of(globs: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
