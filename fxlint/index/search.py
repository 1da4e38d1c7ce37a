"""Finds the files of a project whose index passes a test.

A search for a whole word picks the files to index, and the index alone decides. So a test must fail for a unit that
has none of the words: then a word in a comment changes nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from fxlint.budget import MAX_SEARCHED_UNITS, Exhausted
from fxlint.index.units import Index, Test, Unit, index_of_tree
from fxlint.source.discovery import is_test_file
from fxlint.source.project import Project
from fxlint.source.scope import Scope


def _index(project: Project, asker: Scope, path: Path) -> Index:
    scope = project.used_by(asker, path)
    return index_of_tree(scope.file.tree) if scope else Index()


def scopes_where(
    project: Project, asker: Scope, words: Iterable[str], test: Test, *, with_tests: bool = True
) -> Iterator[Scope]:
    """The modules of the asker's project that hold one of some words, and have a unit that passes a test.

    Each is read when it is asked for. Raises Exhausted.
    """
    count = 0
    for path in sorted({path for word in words for path in project._files_with(asker, word)}):
        if with_tests or not is_test_file(path, asker.root):
            passing = _count_passing(_index(project, asker, path), test)
            _check_count(count := count + passing)
            if passing and (scope := project.used_by(asker, path)):
                yield scope


def scopes_reaching(
    project: Project, asker: Scope, name: str, home: Scope, test: Test | None = None, *, with_tests: bool = True
) -> Iterator[Scope]:
    """Like `scopes_where`, for the modules that can get at a name which `home` defines.

    Those lie in its package, or import from that or from a package that imports the name. The asker and `home` come
    first, without a test. By default, the test is that a unit mentions or imports the name.
    """

    def names_it(unit: Unit) -> bool:
        return unit.uses.mentions(name) or any(each.name == name for each in unit.uses.imports)

    first = list(dict.fromkeys([asker, home]))
    yield from (scope for scope in first if not scope.installed)
    candidates = sorted(project._files_with(asker, name) - {scope.file.path for scope in first})
    candidates = [path for path in candidates if with_tests or not is_test_file(path, asker.root)]
    packages = [_package_of(scope) for scope in first if scope is home or name in scope.bindings]
    count = 0
    for package in packages:
        unreached = []
        for path in candidates:
            is_inside = package in path.parent.parts
            may_import = is_inside or path in project._files_with(asker, package)
            index = _index(project, asker, path) if may_import else Index()
            if not is_inside and not any(package in each.parts for each in index.imports):
                unreached.append(path)
                continue
            passing = _count_passing(index, test or names_it)
            _check_count(count := count + passing)
            hands_on = not is_inside and _binds(index, name)
            if (passing or hands_on) and (scope := project.used_by(asker, path)):
                if hands_on and _package_of(scope) not in packages:
                    packages.append(_package_of(scope))
                if passing:
                    yield scope
        candidates = unreached


def project_imports(project: Project, asker: Scope, package: str, *, with_tests: bool = True) -> bool:
    """Whether any file of the asker's project imports a package."""
    found = scopes_where(project, asker, [package], lambda u: u.uses.imports_package(package), with_tests=with_tests)
    return any(found)


def imports_importer_of(project: Project, importer: Scope, package: str, known: frozenset[str]) -> bool:
    """Whether a module imports one of the project's that imports a package. `known` packages are not looked for."""
    for dotted, level in importer.imported_names():
        if not level and dotted.partition(".")[0] in known:
            continue
        location = project.locate(importer, dotted, level)
        scope = project.load_if_mentions(importer, location, package) if location and not location.installed else None
        if scope and index_of_tree(scope.file.tree).passes(lambda unit: unit.uses.imports_package(package)):
            return True
    return False


def _package_of(scope: Scope) -> str:
    return scope.name.partition(".")[0]


def _binds(index: Index, name: str) -> bool:
    uses = index.units[0].uses
    return name in uses.writes or name in uses.defines or any(each.bound == name for each in uses.imports)


def _count_passing(index: Index, test: Test) -> int:
    return sum(1 for unit in index.units if test(unit))


def _check_count(units: int) -> None:
    if units > MAX_SEARCHED_UNITS:
        raise Exhausted(f"the limit of {MAX_SEARCHED_UNITS} functions and classes that use one name")
