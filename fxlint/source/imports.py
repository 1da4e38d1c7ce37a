"""Which of a project's files import which, read from their text."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fxlint.source.document import plain_line_ends
from fxlint.source.files import Files
from fxlint.store import answer, fact

_KEYWORD = re.compile(r"import\b")
_SOURCE = re.compile(r"\bfrom\b([\w.\s]*)$")
_LISTED = re.compile(r"[ \t\f]*(?:\(((?:[^)#]+|#.*)*)|([^;#\n]*))")
_COMMENT = re.compile(r"#.*")
_BACKSLASH_IN_A_COMMENT = re.compile(r"(#.*?)\\+$", re.MULTILINE)
_NO_NAME = re.compile(r"\bas\s+\w+|[^\w.,*]")


class ImportGraph:
    """Errs towards too many edges: a name matches every file whose path ends that way."""

    def __init__(self, files: Files, top: Path) -> None:
        self.store = files.store
        self.origin = files.store.current
        self.files = list(map(str, files.project_files(top)))
        self._files = files
        self._by_name: defaultdict[str, set[str]] = defaultdict(set)
        known = set(self.files)
        for file in self.files:
            parts = _module_path(file).split(os.sep)
            for start in range(1, len(parts)):
                # A file in a package is not imported by a name that starts inside that package.
                if os.sep.join([*parts[:start], "__init__.py"]) not in known or start == len(parts) - 1:
                    self._by_name[".".join(parts[start:])].add(file)
            self._by_name[_module_path(file)].add(file)

    def files_named(self, module: str) -> set[str]:
        return self._by_name.get(module, set())

    @answer
    def imported_by(self, file: str) -> set[str]:
        return {found for name in _imported_names(self._files, file) for found in self._files_for(name)}

    def reachable_from(self, files: Iterable[str]) -> set[str]:
        """These files, and those that they import, directly or not."""
        return _closure(files, self.imported_by)

    def importers_of(self, files: Iterable[str]) -> set[str]:
        """These files, and those that import them, directly or not."""
        importers: defaultdict[str, set[str]] = defaultdict(set)
        for file in self.files:
            for imported in self.imported_by(file):
                importers[imported].add(file)
        return _closure(files, importers.__getitem__)

    def importing(self, files: Iterable[str], wanted: Iterable[str], reader: object = None) -> list[str]:
        """Those of some files that are or import a wanted one."""
        wanted = set(wanted)
        return [file for file in files if not wanted.isdisjoint(self._reachable(file))]

    @answer
    def _reachable(self, file: str) -> set[str]:
        return self.reachable_from([file])

    def _files_for(self, name: str) -> set[str]:
        """A project may import its root folder under a name that the folder does not have."""
        return self.files_named(name) or self.files_named(name.partition(".")[2] if name.count(".") > 1 else name)


@fact
def possible_imports(files: Files, path: Path) -> frozenset[tuple[int, str, str]]:
    """The level, module and name of each import, and of prose that looks like one. `import a.b` has no name."""
    text = plain_line_ends(files.searchable(path).decode(errors="replace"))
    # A backslash after a `#` continues its line only if that is inside a string, so both readings count.
    readings = {text, _BACKSLASH_IN_A_COMMENT.sub(r"\1", text)} if "\\\n" in text else {text}
    return frozenset(found for reading in readings for found in _imports_in(reading.replace("\\\n", " ")))


def _imports_in(text: str) -> Iterator[tuple[int, str, str]]:
    for keyword in _KEYWORD.finditer(text):
        source = _SOURCE.search(text, text.rfind("\n", 0, keyword.start()) + 1, keyword.start())
        listed = _LISTED.match(text, keyword.end())
        assert listed
        for name in filter(None, _NO_NAME.sub("", _COMMENT.sub("", listed[1] or listed[2] or "")).split(",")):
            if source:
                module = "".join(source[1].split())
                yield len(module) - len(module.lstrip(".")), module.lstrip("."), name
            else:
                yield 0, name, ""


def _closure(start: Iterable[str], neighbours: Callable[[str], set[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        new = neighbours(pending.pop()) - found
        found |= new
        pending += new
    return found


def _module_path(file: str) -> str:
    return file.removesuffix(".py").removesuffix(os.sep + "__init__")


def _imported_names(files: Files, file: str) -> Iterator[str]:
    """Dotted names for absolute imports, and paths without a suffix for relative ones."""
    for level, module, name in possible_imports(files, Path(file)):
        parts = [part for part in (*module.split("."), name) if part not in ("", "*")]
        if level:
            package = os.path.normpath(os.path.join(file, *[os.pardir] * level))
            yield from (os.path.join(package, *parts[:end]) for end in range(len(parts) + 1))
        else:
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))
