"""Tells which paths git ignores: by asking it, or by reading `.gitignore` files where it cannot be asked."""

import os
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# A repository's configuration may name a file monitor, which is a program.
_LIST_IGNORED = "git -c core.fsmonitor=false ls-files -z --others --ignored --exclude-standard --directory"
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""These hold for the top of one repository, and for no other folder."""


def repository_of(folder: str) -> str | None:
    while not os.path.exists(os.path.join(folder, ".git")):
        if os.path.dirname(folder) == folder:
            return None
        folder = os.path.dirname(folder)
    return folder


class GitIgnore(NamedTuple):
    """What is ignored in one folder."""

    listed: frozenset[str] | None = frozenset()
    """The paths that git names. None if it did not answer."""
    specs: tuple[tuple[str, "GitIgnoreSpec"], ...] = ()
    """The ignore files in force then, innermost first, each with the folder that it applies to."""

    @classmethod
    def at(cls, folder: str) -> "GitIgnore":
        """For a folder that was asked for by name, so that rules which ignore the folder itself are overruled."""
        top = repository_of(folder)
        if top and (listed := _ask_git(folder)) is not None:
            return cls(listed)
        parents = [folder]
        while top and parents[-1] != top:
            parents.append(os.path.dirname(parents[-1]))
        inherited = cls(None).extended(top, os.path.join(".git", "info", "exclude")) if top else cls(None)
        for parent in reversed(parents[1:]):
            inherited = inherited.extended(parent)
        kept = (spec for spec in inherited.specs if folder == top or not cls(None, (spec,)).ignores(folder, True))
        return cls(None, tuple(kept))

    def extended(self, folder: str, name: str = ".gitignore") -> "GitIgnore":
        if self.listed is not None:
            return self
        try:
            with open(os.path.join(folder, name), encoding="utf-8-sig", errors="surrogateescape") as file:
                lines = [line for line in file.read().split("\n") if line.strip() and not line.startswith("#")]
        except OSError:
            return self
        return GitIgnore(None, ((os.path.join(folder, ""), _compile(lines)), *self.specs)) if lines else self

    def ignores(self, path: str, is_folder: bool) -> bool:
        if self.listed is not None:
            return path in self.listed
        for base, spec in self.specs:
            name = path[len(base) :].replace(os.sep, "/")
            if is_folder:  # pathspec's own verdict lets `*` win over a later `!*/`.
                verdict = next((p.include for p in reversed(spec.patterns) if p.match_file(f"{name}/")), None)
            else:
                verdict = spec.check_file(name).include
            if verdict is not None:
                return verdict
        return False


def _ask_git(folder: str) -> frozenset[str] | None:
    import subprocess

    environment = {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}
    try:
        done = subprocess.run(_LIST_IGNORED.split(), cwd=folder, env=environment, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    names = filter(None, os.fsdecode(done.stdout).split("\0"))
    listed = frozenset(os.path.normpath(os.path.join(folder, name)) for name in names)
    return None if folder in listed else listed


def _compile(lines: list[str]) -> "GitIgnoreSpec":
    import re

    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        # git passes over a malformed line and keeps the others.
        return GitIgnoreSpec([p for line in lines for p in _compile([line]).patterns] if len(lines) > 1 else [])
