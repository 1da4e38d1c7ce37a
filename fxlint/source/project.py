"""Resolves imports to files, and parses each file once, when it is first needed."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from fxlint.budget import MAX_CENSUS_BYTES, check_search
from fxlint.options import AnalysisOptions
from fxlint.source.dependencies import Dependencies
from fxlint.source.discovery import PACKAGING_FILES, is_test_file, repository_of
from fxlint.source.environment import Environment
from fxlint.source.file import SourceError, SourceFile, read_source
from fxlint.source.imports import ImportGraph
from fxlint.source.retention import Retention
from fxlint.source.scope import Scope
from fxlint.source.search import MEMBERS, WordSearch, searchable

_OUTLINES = Path(__file__).with_name("outlines")
_ROOT_MARKERS = (*PACKAGING_FILES, "fxlint.toml", ".git")
_STAR_IMPORT = re.compile(rb"import[ \t\\\r\n]*\*")
_EXTENDS_PATH = re.compile(rb"extend_path\(|declare_namespace\(")
_IMPORTS_THAT_SHOW_A_NAME = 3
_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})


class Filter(NamedTuple):
    """Which of the files that mention a name are worth parsing."""

    test: Callable[[bytes], object] | None = None
    only_inside: str | None = None
    """The package whose files must pass the test. Others pass without."""
    with_tests: bool = True

    def passes(self, path: Path, root: Path, overlay: Mapping[Path, bytes]) -> bool:
        if not self.with_tests and is_test_file(path, root):
            return False
        if self.test is None or (self.only_inside and self.only_inside not in path.parts):
            return True
        return bool(self.test(searchable(path, overlay.get(path))))


class Location(NamedTuple):
    """A module or package: the path that it has without a suffix."""

    stem: Path
    installed: bool


class Project:
    def __init__(
        self, options: AnalysisOptions, overlay: Mapping[Path, bytes], search: WordSearch, with_edits: bool = True
    ) -> None:
        self.options = options
        self.with_edits = with_edits
        """Whether a fix is written out, or only judged."""
        self._overlay = overlay
        self.retention = Retention()
        self._errors: dict[Path, SourceError] = {}
        self._dependencies: dict[tuple[Path, bool], Dependencies] = {}
        self._existing: dict[Path, tuple[Path, bool]] = {}
        self._locations: dict[object, tuple[Location | None, Dependencies]] = {}
        self._filtered: dict[Filter, dict[Path, bool]] = {}
        self._module_files: dict[Location, Path | None] = {}
        self._extending: dict[Path, bool] = {}
        self._environments: dict[Path, Environment] = {}
        self._searches: dict[tuple[Path, str], Dependencies] = {}
        self._graphs: dict[Path, ImportGraph] = {}
        self._search = search

    def source(self, path: Path) -> SourceFile:
        if path in self._errors:
            raise self._errors[path].with_traceback(None)
        files = self.retention.files
        try:
            return files.get(path) or files.setdefault(path, read_source(path, self._overlay.get(path)))
        except SourceError as error:
            self._errors[path] = error
            raise

    def scope(self, path: Path, installed_for: Path | None = None) -> Scope:
        """The module in a file. `installed_for` is the root of the project that has it as a dependency."""
        key = (path, installed_for is not None)
        scope = self.retention.open.get(key)
        if scope is None:
            file, read = self.source(path), self._dependencies.setdefault(key, Dependencies({path}))
            packages = list(self._packages(path, read))
            parts = [folder.name for folder in reversed(packages)] + [path.stem] * (path.stem != "__init__")
            root = installed_for or self.root_of(path, read)
            scope = self.retention.open[key] = Scope(file, ".".join(parts), root, installed_for is not None, read)
        return scope

    def anchor(self, folder: Path) -> Scope:
        """An empty module in a folder, from which the names in a configuration are resolved."""
        path = folder / "fxlint configuration.py"
        self._overlay = {**self._overlay, path: b""}
        scope = self.scope(path)
        scope.dependencies.files.discard(path)
        return scope

    def is_installed(self, path: Path) -> bool:
        return (path, True) in self._dependencies and (path, False) not in self._dependencies

    def environment(self, scope: Scope) -> Environment:
        if scope.root not in self._environments:
            self._environments[scope.root] = Environment(scope.root, self.options)
        scope.dependencies.uses.add(self._environments[scope.root].dependencies)
        return self._environments[scope.root]

    def locate(self, importer: Scope, dotted: str, level: int = 0) -> Location | None:
        """Where an import statement leads. `level` counts its leading dots."""
        key = (_start_of_imports(importer, level), importer.root, importer.installed, dotted, bool(level))
        if key not in self._locations:
            # Many files import the same names, so the probes are kept to be charged to each.
            charged, importer.dependencies = importer.dependencies, Dependencies()
            try:
                self._locations[key] = self._search_for(importer, dotted, level), importer.dependencies
            finally:
                importer.dependencies = charged
        location, probes = self._locations[key]
        importer.dependencies.update(probes)
        importer.dependencies.uses |= probes.uses
        return location

    def _search_for(self, importer: Scope, dotted: str, level: int) -> Location | None:
        parts = dotted.split(".") if dotted else []
        if level:
            return self.child(importer, Location(_start_of_imports(importer, level), importer.installed), *parts)
        # As in Python, a folder without __init__.py only counts when no real package has the name.
        for folders in (self._search_path, self._siblings):
            for regular in (True, False):
                for folder in folders(importer):
                    top = folder.stem / parts[0]
                    exists = self._file_of(importer, top) if regular else self._exists(top, importer.dependencies)
                    if exists and (found := self.child(importer, folder, *parts)):
                        return found
        root = Location(importer.root, False)
        return self.child(importer, root, *parts[1:]) if self._is_name_of_root(importer, parts[0]) else None

    def child(self, importer: Scope, package: Location, *names: str) -> Location | None:
        for portion in self._portions(importer, package):
            stem = portion.stem.joinpath(*names)
            if self._file_of(importer, stem) or (self._exists(stem, importer.dependencies) and stem.is_dir()):
                return Location(stem, portion.installed)
        return None

    def _portions(self, importer: Scope, package: Location) -> Iterator[Location]:
        """A package, and if it is a namespace its other parts, which lie under other roots."""
        yield package
        path = self._file_of(importer, package.stem)
        if path is None or (path.stem == "__init__" and self._extends_its_path(path)):
            roots = [*self._search_path(importer), *self._siblings(importer)]
            names = (package.stem.relative_to(root.stem) for root in roots if root.stem in package.stem.parents)
            for name in dict.fromkeys(names):
                yield from (Location(root.stem / name, root.installed) for root in roots)

    def _extends_its_path(self, path: Path) -> bool:
        if path not in self._extending:
            self._extending[path] = bool(_EXTENDS_PATH.search(searchable(path, self._overlay.get(path))))
        return self._extending[path]

    def _is_name_of_root(self, importer: Scope, name: str) -> bool:
        """Whether the project imports its root folder under a name, as one does that is linked into place.

        A library's `models` or `utils` may share its name with a folder here, so nearly all such imports must fit.
        """

        def fitting(sources: Iterable[bytes]) -> list[bool]:
            imported = {each.decode() for source in sources for each in pattern.findall(source)}
            return [bool(self.child(importer, Location(importer.root, False), *each.split("."))) for each in imported]

        pattern = re.compile(rb"^(?:from|import) %b\.([\w.]+)" % name.encode(), re.M)
        if importer.installed or not any(fitting([importer.file.text.encode(errors="replace")])):
            return False
        files = self._files_with(importer, name)
        importer.dependencies.files |= files
        found = fitting(searchable(path, self._overlay.get(path)) for path in files)
        return sum(found) >= max(_IMPORTS_THAT_SHOW_A_NAME, 0.9 * len(found))

    def load(self, importer: Scope, location: Location) -> Scope | None:
        """The module at a location, unless it is a bare folder or does not parse."""
        path = self._file_of(importer, location.stem)
        return self.used_by(importer, path, location.installed) if path else None

    def load_if_starred(self, importer: Scope, location: Location) -> Scope | None:
        """Like `load`, without parsing a module that cannot have an `import *`."""
        path = self._file_of(importer, location.stem)
        if path:
            importer.dependencies.files.add(path)
        is_starred = path and _STAR_IMPORT.search(searchable(path, self._overlay.get(path)))
        return self.load(importer, location) if is_starred else None

    def load_if_mentions(self, importer: Scope, location: Location, name: str) -> Scope | None:
        """Like `load`, without parsing a module that lacks a word."""
        if location not in self._module_files:
            self._module_files[location] = self._file_of(importer, location.stem)
        path = self._module_files[location]
        if path and not location.installed and self._search.lacks(importer.root, path, name):
            return None
        if path and location.installed and name.encode() not in searchable(path):
            return None  # A package may take every name from thousands of files.
        return self.load(importer, location)

    def imports_file_with(self, importer: Scope, word: str, known: frozenset[str]) -> bool:
        """Whether a module imports one of the project's that holds a word. `known` packages are not looked for."""
        for dotted, level in importer.imported_names():
            location = self.locate(importer, dotted, level) if level or dotted.partition(".")[0] not in known else None
            path = self._file_of(importer, location.stem) if location and not location.installed else None
            if path:
                importer.dependencies.files.add(path)
                if word.encode() in searchable(path, self._overlay.get(path)):
                    return True
        return False

    def scopes_mentioning(
        self, asker: Scope, name: str, home: Scope | None = None, usage: Filter | None = None
    ) -> Iterator[Scope]:
        """The project's modules that hold a name and can reach `home`, which is the asker unless it is given.

        Other files are parsed as they are asked for, and only if they pass `usage`. Raises Exhausted.
        """
        home = home or asker
        candidates = self._files_with(asker, name) - {asker.file.path}
        # Only a file inside the defining package, or one that names it or a package that re-exports from it, can.
        found, searched = list(dict.fromkeys([asker, home])), set()
        yield from (scope for scope in found if not scope.installed)
        for scope in found:
            top = scope.name.partition(".")[0]
            if top not in searched and (scope is home or name in scope.bindings):
                searched.add(top)
                inside = f"{os.sep}{top}{os.sep}"
                near = (candidates & self._files_with(asker, top)) | {p for p in candidates if inside in str(p)}
                candidates -= near
                wanted = self._passing(asker, set(near), usage)
                check_search(sum(self._search.size(asker.root, path) for path in wanted))
                for path in wanted:
                    if (loaded := self.used_by(asker, path)) and loaded is not home:
                        found.append(loaded)
                        yield loaded

    def scopes_with(self, asker: Scope, words: Sequence[Sequence[str]], usage: Filter) -> Iterator[Scope]:
        """The project's modules that hold a word of each group and pass `usage`, whatever they import.

        Each is parsed when it is asked for. Raises Exhausted.
        """
        groups = [{path for word in group for path in self._files_with(asker, word)} for group in words]
        size = 0
        for path in self._passing(asker, set.intersection(*groups), usage):
            check_search(size := size + self._search.size(asker.root, path), MAX_CENSUS_BYTES)
            if scope := self.used_by(asker, path):
                yield scope

    def imports(self, asker: Scope) -> ImportGraph:
        top = repository_of(asker.file.path)
        if top not in self._graphs:
            self._graphs[top] = ImportGraph(self._search.files(top), self._overlay)
        return self._graphs[top]

    def own_files_with(self, asker: Scope, word: str) -> dict[Path, int]:
        """The files of a module's project that hold a word and are no tests, with their sizes."""
        found = (path for path in sorted(self._files_with(asker, word)) if not is_test_file(path, asker.root))
        return {path: self._search.size(asker.root, path) for path in found}

    def mentions(self, asker: Scope, word: str) -> bool:
        """Whether any file of a module's project holds a word."""
        return bool(self._files_with(asker, word))

    def _passing(self, asker: Scope, paths: set[Path], usage: Filter | None) -> list[Path]:
        if usage is None:
            return sorted(paths)
        asker.dependencies.files |= paths if usage.test else set()
        known = self._filtered.setdefault(usage, {})
        for path in paths - known.keys():
            known[path] = usage.passes(path, asker.root, self._overlay)
        return sorted(path for path in paths if known[path])

    def _files_with(self, asker: Scope, word: str, root: Path | None = None) -> frozenset[Path]:
        """A search is a dependency by itself, since a long list of files may be the answer for many modules."""
        key = root or asker.root, word
        if key not in self._searches:
            self._searches[key] = Dependencies(searches={key: self._search.files_with(*key)})
        asker.dependencies.uses.add(self._searches[key])
        return self._searches[key].searches[key]

    def used_by(self, importer: Scope, path: Path, installed: bool = False) -> Scope | None:
        try:
            scope = self.scope(path, importer.root if installed else None)
        except SourceError:
            importer.dependencies.files.add(path)
            return None
        importer.dependencies.uses.add(scope.dependencies)
        self.retention.note_use(scope)
        return scope

    def _search_path(self, importer: Scope) -> Iterator[Location]:
        own, root, environment = _start_of_imports(importer, 0), importer.root, self.environment(importer)
        between = [folder for folder in own.parents if folder.is_relative_to(environment.repository)]
        local = [] if importer.installed else [own, *self.options.source_roots, *between, root / "src"]
        for folder in dict.fromkeys(local):
            yield Location(folder, False)
        for folder in environment.package_folders:
            yield Location(folder, folder.name in _INSTALL_FOLDERS or not folder.is_relative_to(environment.repository))
        yield Location(_OUTLINES, True)

    def _siblings(self, importer: Scope) -> Iterator[Location]:
        """The other projects of a monorepo."""
        members = (
            () if importer.installed else self._files_with(importer, MEMBERS, self.environment(importer).repository)
        )
        for member in sorted(members):
            yield from (Location(folder, False) for folder in (member / "src", member) if member != importer.root)

    def _file_of(self, importer: Scope, stem: Path) -> Path | None:
        for path in _files_for(stem):
            if self._exists(path, importer.dependencies):
                return path
        return None

    def _packages(self, path: Path, probes: Dependencies) -> Iterator[Path]:
        for folder in list(path.parents)[:-1]:
            if not self._exists(folder / ("__init__.pyi" if path.suffix == ".pyi" else "__init__.py"), probes):
                return
            yield folder

    def root_of(self, path: Path, probes: Dependencies) -> Path:
        start = [path, *self._packages(path, probes)][-1].parent
        for folder in (start, *start.parents):
            if any(self._exists(folder / marker, probes) for marker in _ROOT_MARKERS):
                return folder
        return start

    def _exists(self, path: Path, probes: Dependencies) -> bool:
        # One object for each path lets dependencies be merged without comparing paths, which is slow.
        path, found = self._existing.get(path) or self._existing.setdefault(path, (path, os.path.exists(path)))
        probes.probes[path] = found
        return found or path in self._overlay


@lru_cache(maxsize=8192)
def _files_for(stem: Path) -> tuple[Path, Path]:
    suffix = ".pyi" if str(stem).startswith(str(_OUTLINES)) else ".py"
    return stem / f"__init__{suffix}", Path(f"{stem}{suffix}")


def _start_of_imports(importer: Scope, level: int) -> Path:
    """The folder that leading dots stand for, or without any the one that holds the importer's package."""
    parents = importer.file.path.parents
    if level:
        return parents[min(level, len(parents)) - 1]
    return parents[importer.name.count(".") + (importer.file.path.stem == "__init__")]
