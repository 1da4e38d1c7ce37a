"""Which of a project's files import which, read from their source."""

import ast
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path


class ImportGraph:
    """Errs towards too many edges: a name matches every file whose path ends that way."""

    def __init__(self, files: Iterable[str]) -> None:
        self.files = sorted(set(files))
        self._by_name: defaultdict[str, set[str]] = defaultdict(set)
        for file in self.files:
            parts = _module_path(file).split(os.sep)
            for start in range(1, len(parts)):
                # A file in a package is not imported by a name that starts inside that package.
                if not os.path.isfile(os.sep.join([*parts[:start], "__init__.py"])) or start == len(parts) - 1:
                    self._by_name[".".join(parts[start:])].add(file)
            self._by_name[_module_path(file)].add(file)
        self.tree = cache(_parse)
        self._imported_by = cache(self._find_imports)

    def files_named(self, module: str) -> set[str]:
        return self._by_name.get(module, set())

    def reachable_from(self, files: Iterable[str]) -> set[str]:
        """These files, and those that they import, directly or not."""
        return _closure(files, self._imported_by)

    def importers_of(self, files: Iterable[str]) -> set[str]:
        """These files, and those that import them, directly or not."""
        importers: defaultdict[str, set[str]] = defaultdict(set)
        for file in self.files:
            for imported in self._imported_by(file):
                importers[imported].add(file)
        return _closure(files, importers.__getitem__)

    def _find_imports(self, file: str) -> set[str]:
        return {found for name in _imported_names(self.tree(file), file) for found in self.files_named(name)}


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


def _parse(file: str) -> ast.Module:
    try:
        return parse_or_empty(Path(file).read_bytes())
    except OSError:
        return ast.Module([], [])


def parse_or_empty(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


def _statements(parent: ast.AST) -> Iterator[ast.AST]:
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for statement in getattr(parent, field, ()):
            yield statement
            yield from _statements(statement)


def _imported_names(tree: ast.Module, file: str) -> Iterator[str]:
    """Dotted names for absolute imports, and paths without a suffix for relative ones."""
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [".".join(filter(None, (node.module, alias.name))) for alias in node.names]
        else:
            continue
        level = getattr(node, "level", 0)
        for parts in (name.split(".") for name in names):
            if level:
                package = os.path.normpath(os.path.join(file, *[os.pardir] * level))
                yield from (os.path.join(package, *parts[:end]) for end in range(len(parts) + 1))
            else:
                yield from (".".join(parts[: end + 1]) for end in range(len(parts)))
