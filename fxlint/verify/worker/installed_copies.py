"""Makes an installed copy of the project run the version that is being shown, and not the same code on both sides."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from fxlint.verify.journal import Journal, OtherCopy
from fxlint.verify.protocol import Project

Homes = Mapping[str, tuple[str, Collection[str]]]
"""By the name of each changed module: its file in the project, and the SHA-256 of each version."""


def install(homes: Homes, substitutes: Collection[str], project: Project, journal: Journal) -> None:
    if homes:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(homes, substitutes, project, journal))


class _Finder:
    def __init__(self, homes: Homes, substitutes: Collection[str], project: Project, journal: Journal) -> None:
        self._homes = homes
        self._substitutes = substitutes
        self._project = project
        self._journal = journal

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self._homes or fullname.partition(".")[0] in sys.stdlib_module_names:
            return None
        file, digests = self._homes[fullname]
        if file not in self._substitutes and not os.path.isfile(file):
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec is None:  # The copy is of the version that lacks it.
            return importlib.util.spec_from_file_location(fullname, file) if path else None
        copy = os.path.realpath(spec.origin or "")
        if not isinstance(spec.loader, SourceFileLoader) or copy == file or self._project.owns(copy):
            return None
        with open(copy, "rb") as source:
            if hashlib.sha256(source.read()).hexdigest() not in digests:
                self._journal.note(OtherCopy(fullname, copy))
                return None
        spec.loader = SourceFileLoader(fullname, file)
        return spec
