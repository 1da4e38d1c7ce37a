"""Imports the user's files and finds the objects that references name."""

import ast
import functools
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from fxlint.verify.modules import import_location
from fxlint.verify.protocol import Project


def import_file(file: str, project: Project) -> ModuleType:
    folder, name = import_location(file, project.root)
    if sys.path[0] != folder:
        sys.path.insert(0, folder)
    if "." in name or os.path.basename(file) == "__init__.py":
        module = importlib.import_module(name)
        if source_of(module) != file:
            raise ImportError(f"`{name}` is imported from {source_of(module)} and not from {file}")
        return module
    if name in sys.modules and source_of(sys.modules[name]) != file:
        name = f"{name}_of_project"  # a script may be called code.py or test.py
    return sys.modules.get(name) or _execute(name, file)


def _execute(name: str, file: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{file} is not a Python module")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def source_of(module: ModuleType | None) -> str:
    file = getattr(module, "__dict__", {}).get("__file__")
    return _real_path(file) if isinstance(file, str) and os.path.isabs(file) else ""


def defining_file(definition: Any) -> str:
    """The file of a class or function."""
    if file := source_of(sys.modules.get(getattr(definition, "__module__", None) or "")):
        return file
    # Some test runners import a file without entering it in `sys.modules`.
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    return next((_real_path(member.__code__.co_filename) for member in members if hasattr(member, "__code__")), "")


def classes_of(model: Any, project: Project) -> list[tuple[str, str]]:
    """The model's own class, then those of the project that it or its modules are instances of."""
    others = (cls for module in model.modules() for cls in type(module).__mro__ if project.owns(defining_file(cls)))
    return list(dict.fromkeys((defining_file(cls), cls.__qualname__) for cls in (type(model), *others)))


_real_path = functools.cache(lambda file: str(os.path.realpath(file)))


def resolve(reference: str, project: Project) -> Any:
    """The object that `package.module:name` or `/path/file.py:name` stands for."""
    where, _, name = reference.rpartition(":")
    module = import_file(where, project) if where.endswith(".py") else importlib.import_module(where)
    return functools.reduce(getattr, name.split("."), module)


def resolve_factory(reference: str, project: Project) -> Any:
    """Like `resolve`, but a factory that an older version of its file lacks is taken from the file on disk."""
    where, _, name = reference.rpartition(":")
    if where.endswith(".py") and not hasattr(module := import_file(where, project), name.partition(".")[0]):
        with os.fdopen(os.open(where, os.O_RDONLY), "rb") as on_disk:  # a descriptor passes the overlay by
            statements = ast.parse(on_disk.read()).body
        for statement in statements:
            if (names := _bound_names(statement)) and not names <= vars(module).keys():
                added = dict(vars(module))
                is_import = isinstance(statement, (ast.Import, ast.ImportFrom))
                exec(compile(ast.Module([statement], []), "<factory>", "exec"), added if is_import else vars(module))
                vars(module).update({key: added[key] for key in added.keys() - vars(module).keys()})
    return resolve(reference, project)


def _bound_names(statement: ast.stmt) -> set[str]:
    """Classes are left out: with a new class, the older version would run the newer model."""
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Assign):
        return {target.id for target in statement.targets if isinstance(target, ast.Name)}
    return set()


def imported_files(project: Project) -> set[str]:
    return {file for module in list(sys.modules.values()) if project.owns(file := source_of(module))}
