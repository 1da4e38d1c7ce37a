"""Finds the files that own a project's targets, by asking the index. One file too many costs only time.

An *entry* is a file that may hand a model to a tracer. It names one, or uses a function or class of another entry that
does:

    export.py   def export(model): return symbolic_trace(model)      names a tracer
    main.py     from export import export; export(Net())             uses `export`, so it is an entry too

Tests are no entries. Nothing here resolves a name or imports the tracer, so a run that the cache answers stays quick.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from fxlint.index.search import files_with_any
from fxlint.index.units import Index, index_of
from fxlint.index.uses import dotted_name, inner_units, last_part, uses_of
from fxlint.knowledge import entry_points, exporting, libraries, pipelining
from fxlint.options import Target
from fxlint.source.discovery import is_test_file
from fxlint.source.errors import SourceError
from fxlint.source.files import Files
from fxlint.source.imports import possible_imports
from fxlint.source.scope import flattened
from fxlint.store import fact
from fxlint.targets.relatives import homes


class _Start(NamedTuple):
    """The names of some library functions and classes that take a model."""

    names: frozenset[str]
    packages: tuple[str, ...] = ()
    """For names that others use too, those of which a file has to mention one."""
    homes: frozenset[str] = frozenset()
    """For names that are common words, the modules of torch of which a file has to use one."""


_PIPELINES = _Start(frozenset(map(last_part, libraries.PIPELINES)))
_TRACERS = (
    _Start(frozenset(map(last_part, entry_points.TAKING_A_MODEL - entry_points.TRACERS))),
    _Start(frozenset(map(last_part, entry_points.TRACERS)), ("fx", "torchrec")),
    _Start(frozenset({last_part(pipelining.PIPELINE)}), ("pipelining",)),
    _Start(exporting.NAMES, ("torch",), exporting.HOMES),
)


class _Area(NamedTuple):
    """The files that are searched."""

    files: Files
    top: Path
    with_tests: bool = False

    def files_with(self, words: Iterable[str]) -> set[Path]:
        return files_with_any(self.files, self.top, words, with_tests=self.with_tests)


class Wrapper(NamedTuple):
    """A module class that takes any module for `parameter`, and calls `methods` of it that nn.Module lacks."""

    file: Path
    name: str
    parameter: str
    methods: tuple[str, ...]
    is_traced: bool = False
    """Whether one of `tracing_files` uses it."""


def owners(files: Files, top: Path, declared: Collection[Target]) -> set[Path]:
    """The files whose checks trace the discovered and the declared targets."""
    return {*entries(files, top), *declaring(files, top, declared)}


@fact
def entries(files: Files, top: Path) -> tuple[Path, ...]:
    """All of them, notebooks too."""
    words = [name.encode() for start in (_PIPELINES, *_TRACERS) for name in start.names]
    near = (path for path in files.notebooks(top) if any(map(files.searchable(path).__contains__, words)))
    notebooks = (path for path in near if is_entry(files, top, path))
    return tuple(sorted({*pipeline_files(files, top), *tracing_files(files, top), *notebooks}))


def declaring(files: Files, top: Path, declared: Collection[Target]) -> set[Path]:
    """The files whose checks trace some declared targets."""
    found: set[Path] = set()
    for target in declared:
        for reference in (target.root, *target.references()):
            names = reference.rpartition(":")[2].split(".")
            found |= homes(files, top, names[0], with_heirs=False)
            if reference != target.root or target.with_subclasses:
                found |= homes(files, top, names[-1], with_heirs=True)
    return found


@fact
def pipeline_files(files: Files, top: Path) -> tuple[Path, ...]:
    """The entries that may hand a model to a train pipeline, or to the project's own copy of one."""
    return _pipeline_users(_Area(files, top))


@fact
def pipeline_tests(files: Files, top: Path) -> tuple[Path, ...]:
    """The tests that may."""
    return tuple(path for path in _pipeline_users(_Area(files, top, with_tests=True)) if is_test_file(path, top))


def _pipeline_users(area: _Area) -> tuple[Path, ...]:
    files, found = area.files, _entries(area, _PIPELINES)
    for path in area.files_with(["ShardedModule"]) & area.files_with(["progress"]):
        index = index_of(files, path)
        if index.passes(lambda unit: unit.function == "progress") and _has_word(index, "ShardedModule"):
            found |= _followed(area, {path: {unit.cls for unit in index.units if unit.cls}}, are_defined=True)
    return tuple(sorted(found))


@fact
def tracing_files(files: Files, top: Path) -> tuple[Path, ...]:
    """The entries that may hand a model to an fx tracer, export one, or cut one into stages."""
    return tuple(sorted({path for start in _TRACERS for path in _entries(_Area(files, top), start)}))


@fact
def is_entry(files: Files, top: Path, path: Path) -> bool:
    """A notebook, or another file that no search of the project finds, is one if it names a tracer itself."""
    if path in pipeline_files(files, top) or path in tracing_files(files, top):
        return True
    if path in searched(files, top) or is_test_file(path, top):
        return False
    index = index_of(files, path)
    return any(_users_in(index, _local_names(index, start)) for start in (_PIPELINES, *_TRACERS))


@fact
def uses_torchrec(files: Files, top: Path) -> bool:
    naming = _Area(files, top).files_with(["torchrec"])
    return any(index_of(files, path).imports_package("torchrec") for path in sorted(naming))


@fact
def wrappers(files: Files, top: Path) -> tuple[Wrapper, ...]:
    """Without TorchRec, only those that a file which traces uses."""
    tracing = tracing_files(files, top)
    named = {word for path in tracing for unit in index_of(files, path).units for word in unit.uses.words}
    takes_all = uses_torchrec(files, top)
    if not (takes_all or tracing):
        return ()
    found = []
    for path in sorted(_Area(files, top).files_with(["forward"])):
        if takes_all or path in tracing or path.stem in named:
            for wrapper in _wrappers_in(files, path):
                is_traced = any(_users_in(index_of(files, each), {wrapper.name}) for each in tracing)
                if takes_all or is_traced:
                    found.append(wrapper._replace(is_traced=is_traced))
    return tuple(found)


def _entries(area: _Area, start: _Start) -> set[Path]:
    near = area.files_with(start.names)
    if start.packages:
        near &= area.files_with(start.packages)
    return _followed(area, {path: _local_names(index_of(area.files, path), start) for path in near})


def _local_names(index: Index, start: _Start) -> set[str]:
    """What a file calls the names of a library."""
    if start.packages and not any(_has_word(index, package) for package in start.packages):
        return set()
    if start.homes and not _uses_torchs(index, start.homes):
        return set()
    return _with_aliases(index, start.names)


def _uses_torchs(index: Index, modules: frozenset[str]) -> bool:
    imports = ((*each.parts, each.name) for each in index.imports)
    used = (tuple(name.split(".")[:-1]) for unit in index.units for name in unit.uses.names if name.count(".") > 1)
    return any("torch" in parts and not modules.isdisjoint(parts) for parts in imports) or any(
        parts[1] in modules for parts in used if parts[0] != "self"
    )


def _followed(area: _Area, first: dict[Path, set[str]], *, are_defined: bool = False) -> set[Path]:
    """The files that use some names, each given with the file that has them, or use what does so."""
    found: set[Path] = set()
    offered: set[tuple[Path, str]] = set()
    pending = [(path, names, are_defined) for path, names in first.items()]
    for path, names, offers_all in pending:
        index = index_of(area.files, path)
        users = _users_in(index, names)
        if users:
            found.add(path)
        # A model is built lazily, so a tracer in its constructor is no reason to run its builders.
        new = users - {"", *(unit.cls for unit in index.units if unit.function == "forward")}
        new.update(name for name, uses in index.variables.items() if _names_any(uses.reads, names))
        new |= names if offers_all else names & {each.bound for each in index.imports}
        new = {name for name in new if (path, name) not in offered}
        offered.update((path, name) for name in new)
        if new:
            pending += [(path, new, False), *_takers(area, path, new)]
    return found


def _takers(area: _Area, home: Path, names: set[str]) -> Iterator[tuple[Path, set[str], bool]]:
    """The files that may take some names from another, what each calls them, and whether it does so by `import *`."""
    is_package = home.stem == "__init__"
    module = home.parent.name if is_package else home.stem
    files, naming = area.files, area.files_with([module])
    starred = {path for path in naming if any(name == "*" for _, _, name in possible_imports(files, path))}
    for path in sorted((area.files_with(names) | starred) - {home}):
        is_inside = is_package and home.parent in path.parents  # It may reach its package by dots alone.
        if is_inside or (path in naming and _uses_module(index_of(files, path), module)):
            index = index_of(files, path)
            takes_all = any(each.name == "*" and module in each.parts for each in index.imports)
            yield path, _with_aliases(index, names), takes_all


def _uses_module(index: Index, module: str) -> bool:
    is_imported = any(module in each.parts for each in index.imports)
    return is_imported or index.passes(lambda unit: any(f".{module}." in name for name in unit.uses.names))


def _users_in(index: Index, names: Collection[str]) -> set[str]:
    """The top-level definitions of a file that call one of some names, derive from it or pass it on."""
    used = ((unit, (*unit.uses.reads, *unit.uses.calls, *unit.uses.bases)) for unit in index.units)
    return {unit.top_level_name for unit, own in used if _names_any(own, names)}


def _names_any(used: Collection[str], names: Collection[str]) -> bool:
    """Whether one of some dotted names stands for one of `names`, or for a member of it."""

    def is_wanted(dotted: str) -> bool:
        head, _, last = dotted.removesuffix("()").removesuffix("[]").rpartition(".")
        return (last in names and "(" not in head) or last_part(head) in names

    return any(map(" ".join(used).__contains__, names)) and any(map(is_wanted, used))


def _with_aliases(index: Index, names: Collection[str]) -> set[str]:
    return {*names, *(each.alias for each in index.imports if each.alias and each.name in names)}


def _has_word(index: Index, word: str) -> bool:
    return index.passes(lambda unit: unit.uses.mentions(word)) or any(word in each.parts for each in index.imports)


@fact
def searched(files: Files, top: Path) -> frozenset[Path]:
    return frozenset(files.project_files(top))


@fact
def _wrappers_in(files: Files, path: Path) -> tuple[Wrapper, ...]:
    try:
        classes = [each for each in files.source(path).tree.body if isinstance(each, ast.ClassDef)]
    except SourceError:
        return ()
    return tuple(Wrapper(path, cls.name, *found) for cls in classes for found in _any_modules(cls))


def _any_modules(cls: ast.ClassDef) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each parameter that may be any module, with the methods of its own that the class calls while it runs."""
    methods = {each.name: each for each in inner_units(cls)}
    initializer = methods.pop("__init__", None)
    if not isinstance(initializer, ast.FunctionDef) or "forward" not in methods:
        return
    for attribute, parameter in _kept_parameters(initializer).items():
        calls = (name.rpartition(".") for each in methods.values() for name in uses_of(each).calls)
        called = {method for holder, _, method in calls if holder == attribute} - libraries.MODULE_METHODS - {"forward"}
        if called:
            yield parameter, tuple(sorted(called))


def _kept_parameters(initializer: ast.FunctionDef) -> dict[str, str]:
    """The attributes that are set to a parameter which has no default, and no annotation but `Module`."""
    signature = initializer.args
    positional = [*signature.posonlyargs, *signature.args]
    required = positional[1 : len(positional) - len(signature.defaults)]
    required += [each for each, default in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if not default]
    names = {each.arg for each in required if each.annotation is None or _is_any_module(each.annotation)}
    found: dict[str, str] = {}
    for node in flattened(initializer.body):
        if (
            isinstance(node, (ast.Assign, ast.AnnAssign))
            and isinstance(node.value, ast.Name)
            and node.value.id in names
        ):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Attribute):
                    found.setdefault(dotted_name(target), node.value.id)
    return found


def _is_any_module(annotation: ast.expr) -> bool:
    written = annotation.value if isinstance(annotation, ast.Constant) else dotted_name(annotation)
    return isinstance(written, str) and last_part(written) == "Module"
