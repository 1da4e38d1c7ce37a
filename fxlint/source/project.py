"""Resolves imports to the modules of a project and of its environment."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.options import AnalysisOptions
from fxlint.source.discovery import PACKAGING_FILES, repository_of
from fxlint.source.environment import Environment
from fxlint.source.file import SourceError, read_source
from fxlint.source.files import Files
from fxlint.source.scope import Scope, flattened
from fxlint.source.search import mentions
from fxlint.store import answer, fact

_OUTLINES = Path(__file__).with_name("outlines")
_ROOT_MARKERS = (*PACKAGING_FILES, "fxlint.toml", ".git")
_STAR_IMPORT = re.compile(rb"import[\s\\]*\*")
_EXTENDING_THE_PATH = ("extend_path", "declare_namespace")
_IMPORTS_THAT_SHOW_A_NAME = 3
_INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})


class Location(NamedTuple):
    """A module or package: the path that it has without a suffix."""

    stem: Path
    installed: bool


class _Importer(NamedTuple):
    """All of a module that decides where its absolute imports lead."""

    start: Path
    """The folder that holds its top package."""
    root: Path
    installed: bool


class Project:
    def __init__(self, options: AnalysisOptions, files: Files) -> None:
        self.options = options
        self.files = files
        self.store = files.store
        self._environments: dict[Path, Environment] = {}

    def scope(self, path: Path, installed_for: Path | None = None) -> Scope:
        """The module in a file. `installed_for` is the root of the project that has it as a dependency.

        Raises SourceError.
        """
        return self._scope(path, installed_for)

    def module_in(self, path: Path, installed_for: Path | None = None) -> Scope | None:
        """Like `scope`, with None for a file that does not parse."""
        try:
            return self.scope(path, installed_for)
        except SourceError:
            return None

    @answer
    def anchor(self, folder: Path) -> Scope:
        """An empty module in a folder, from which the names in a configuration are resolved."""
        path = folder / "fxlint configuration.py"
        return Scope(read_source(path, b""), self.module_name(path), self.root_of(path), False, self.store)

    def module_name(self, path: Path) -> str:
        packages = [folder.name for folder in reversed(self._packages(path.parent, path.suffix == ".pyi"))]
        return ".".join(packages if path.stem == "__init__" else [*packages, path.stem])

    def root_of(self, path: Path) -> Path:
        """The folder of the project that a file belongs to."""
        return self._root_above([path, *self._packages(path.parent, path.suffix == ".pyi")][-1].parent)

    def environment(self, scope: Scope | _Importer) -> Environment:
        if scope.root not in self._environments:
            self._environments[scope.root] = Environment(self.files, scope.root, self.options)
        return self._environments[scope.root]

    @fact
    def repository(self, folder: Path) -> Path:
        """The top of the repository that holds a folder's files."""
        return repository_of(folder / "file", self.files.exists)

    def locate(self, importer: Scope, dotted: str, level: int = 0) -> Location | None:
        """Where an import statement leads. `level` counts its leading dots."""
        parts = tuple(dotted.split(".")) if dotted else ()
        if not level:
            return self._locate(_importer(importer), parts)
        parents = importer.file.path.parents
        return self._child(
            _importer(importer), Location(parents[min(level, len(parents)) - 1], importer.installed), parts
        )

    def child(self, importer: Scope, package: Location, name: str) -> Location | None:
        return self._child(_importer(importer), package, (name,))

    def file_of(self, location: Location) -> Path | None:
        """None for a bare folder."""
        return self._file_of(location.stem)

    def load(self, importer: Scope, location: Location) -> Scope | None:
        """The module at a location, unless it is a bare folder or does not parse."""
        path = self.file_of(location)
        return self.module_in(path, importer.root if location.installed else None) if path else None

    def load_if_starred(self, importer: Scope, location: Location) -> Scope | None:
        """Like `load`, without parsing a module that cannot have an `import *`."""
        path = self.file_of(location)
        return self.load(importer, location) if path and _STAR_IMPORT.search(self.files.searchable(path)) else None

    def load_if_mentions(self, importer: Scope, location: Location, name: str) -> Scope | None:
        """Like `load`, without parsing a module that lacks a word. A package may take names from thousands of files."""
        path = self.file_of(location)
        if path is None:
            return None
        if not location.installed and path in self._own_files(importer.root):
            is_mentioned = path in self.files.files_with(importer.root, name)
        else:
            is_mentioned = mentions(self.files.searchable(path), name)
        return self.load(importer, location) if is_mentioned else None

    @answer
    def _scope(self, path: Path, installed_for: Path | None) -> Scope:
        file, root = self.files.source(path), installed_for or self.root_of(path)
        return Scope(file, self.module_name(path), root, installed_for is not None, self.store)

    @answer
    def _own_files(self, root: Path) -> frozenset[Path]:
        return frozenset(self.files.project_files(root))

    @fact
    def _packages(self, folder: Path, is_stub: bool) -> tuple[Path, ...]:
        """The packages that a folder's files lie in, the innermost first."""
        initializer = os.path.join(folder, "__init__.pyi" if is_stub else "__init__.py")
        if folder == folder.parent or not self.files.exists(initializer):
            return ()
        return folder, *self._packages(folder.parent, is_stub)

    @fact
    def _root_above(self, start: Path) -> Path:
        for folder in (start, *start.parents):
            if any(self.files.exists(os.path.join(folder, marker)) for marker in _ROOT_MARKERS):
                return folder
        return start

    @fact
    def _locate(self, importer: _Importer, parts: tuple[str, ...]) -> Location | None:
        # As in Python, a folder without __init__.py only counts when no real package has the name.
        for folders in (self._search_path, self._siblings):
            for regular in (True, False):
                for folder in folders(importer):
                    top = folder.stem / parts[0]
                    exists = self._file_of(top) if regular else self.files.exists(str(top))
                    if exists and (found := self._child(importer, folder, parts)):
                        return found
        if importer.installed or len(parts) < 2:
            return None
        found = self._child(importer, Location(importer.root, False), parts[1:])
        return found if found and self._is_name_of_root(importer.root, parts[0]) else None

    @fact
    def _child(self, importer: _Importer, package: Location, names: tuple[str, ...]) -> Location | None:
        for portion in self._portions(importer, package):
            stem = portion.stem.joinpath(*names)
            if self._file_of(stem) or self.files.is_folder(str(stem)):
                return Location(stem, portion.installed)
        return None

    def _portions(self, importer: _Importer, package: Location) -> Iterator[Location]:
        """A package, and if it is a namespace its other parts, which lie under other roots."""
        yield package
        path = self._file_of(package.stem)
        if path is None or (path.stem == "__init__" and self._extends_its_path(path)):
            roots = [*self._search_path(importer), *self._siblings(importer)]
            names = (package.stem.relative_to(root.stem) for root in roots if root.stem in package.stem.parents)
            for name in dict.fromkeys(names):
                yield from (Location(root.stem / name, root.installed) for root in roots)

    @fact
    def _extends_its_path(self, path: Path) -> bool:
        text = self.files.searchable(path)
        if not any(mentions(text, word) for word in _EXTENDING_THE_PATH):
            return False
        called = (node.func for node in ast.walk(self._tree(path)) if isinstance(node, ast.Call))
        return any(getattr(each, "attr", getattr(each, "id", "")) in _EXTENDING_THE_PATH for each in called)

    @fact
    def _is_name_of_root(self, root: Path, name: str) -> bool:
        """Whether the project imports its root folder under a name, as one does that is linked into place.

        A library's `models` or `utils` may share its name with a folder here, so nearly all such imports must fit.
        """
        imported = set[str]()
        for path in self.files.files_with(root, name):
            for statement in flattened(self._tree(path).body):
                if isinstance(statement, ast.Import):
                    imported.update(alias.name for alias in statement.names)
                elif isinstance(statement, ast.ImportFrom) and not statement.level:
                    imported.add(statement.module or "")
        inside = [tuple(each.split(".")[1:]) for each in imported if each.startswith(f"{name}.")]
        fitting = [each for each in inside if self._child(_Importer(root, root, False), Location(root, False), each)]
        return len(fitting) >= max(_IMPORTS_THAT_SHOW_A_NAME, 0.9 * len(inside))

    def _tree(self, path: Path) -> ast.Module:
        scope = self.module_in(path)
        return scope.file.tree if scope else ast.Module([], [])

    @fact
    def _search_path(self, importer: _Importer) -> tuple[Location, ...]:
        environment = self.environment(importer)
        between = [folder for folder in importer.start.parents if folder.is_relative_to(environment.repository)]
        local = [importer.start, *self.options.source_roots, *between, importer.root / "src"]
        found = [] if importer.installed else [Location(folder, False) for folder in dict.fromkeys(local)]
        for folder in environment.package_folders:
            is_installed = folder.name in _INSTALL_FOLDERS or not folder.is_relative_to(environment.repository)
            found.append(Location(folder, is_installed))
        return *found, Location(_OUTLINES, True)

    @fact
    def _siblings(self, importer: _Importer) -> tuple[Location, ...]:
        """The other projects of a monorepo."""
        if importer.installed:
            return ()
        members = sorted(self.files.members(self.environment(importer).repository) - {importer.root})
        return tuple(Location(folder, False) for member in members for folder in (member / "src", member))

    @fact
    def _file_of(self, stem: Path) -> Path | None:
        suffix = ".pyi" if str(stem).startswith(str(_OUTLINES)) else ".py"
        candidates = os.path.join(stem, f"__init__{suffix}"), f"{stem}{suffix}"
        return next((Path(each) for each in candidates if self.files.exists(each)), None)


def _importer(scope: Scope) -> _Importer:
    depth = scope.name.count(".") + (scope.file.path.stem == "__init__")
    return _Importer(scope.file.path.parents[depth], scope.root, scope.installed)
