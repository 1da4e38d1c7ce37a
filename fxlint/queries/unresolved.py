"""The traced calls into imports that look like the project's own and were not found."""

from __future__ import annotations

import ast
import os

from fxlint.index.imports import graph_around
from fxlint.index.uses import dotted_name
from fxlint.knowledge import libraries
from fxlint.source import syntax
from fxlint.source.project import Project
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.trace.record import Frame, Trace
from fxlint.trace.values import Module


def unresolved_calls(trace: Trace) -> list[tuple[str, str]]:
    """Each with the module that is missing. The constructor of a traced module counts, since it makes the children."""
    frames = trace.all(Frame)
    classes = {each.owner.cls for each in frames if each.entered and isinstance(each.owner, Module)}
    functions = {each.function for each in frames} | {cls.method("__init__") for cls in classes if cls}
    found = []
    for function in functions:
        missing = function and not function.scope.installed and _missing_imports(trace.symbols.project, function.scope)
        if not (function and missing):
            continue
        for call in (node for node in syntax.walk(function.node) if isinstance(node, ast.Call)):
            if module := missing.get(dotted_name(call.func).partition(".")[0]):
                found.append((module, f"{function.scope.file.path}:{call.lineno}:{call.col_offset}"))
    return found


@answer
def _missing_imports(project: Project, scope: Scope) -> dict[str, str]:
    """For each name that such an import binds, its module."""
    missing = {}
    for statement in scope.imports:
        level = getattr(statement, "level", 0)
        for alias in statement.names:
            module = alias.name if isinstance(statement, ast.Import) else statement.module or ""
            is_library = not level and module.partition(".")[0] in libraries.NEVER_READ
            if not (is_library or project.locate(scope, module, level)) and _is_own(project, scope, module, level):
                missing[alias.asname or alias.name.partition(".")[0]] = "." * level + module
    return missing


def _is_own(project: Project, scope: Scope, module: str, level: int) -> bool:
    top = module.partition(".")[0]
    if level or ("." in scope.name and scope.name.partition(".")[0] == top):
        return True
    files = (file.removesuffix(f"{os.sep}__init__.py") for file in graph_around(project, scope).files_named(module))
    # A package's submodule may share its name with a library.
    return any(
        "." in module or not project.files.exists(os.path.join(os.path.dirname(file), "__init__.py")) for file in files
    )
