"""Finds code that goes through the global names of its own file."""

import ast

from fxlint.program.classes import last_name
from fxlint.source import syntax
from fxlint.source.file import SourceFile


def row_that_lists_globals(file: SourceFile) -> int | None:
    """A statement that tests for an underscore is taken to leave private names out."""
    for call in _listings(file.tree):
        user = syntax.parent(file, call)
        is_by_name = isinstance(user, (ast.Subscript, ast.Compare)) or getattr(user, "attr", "") in ("get", "update")
        parts = syntax.walk(syntax.statement_of(file, call))
        if not is_by_name and not any(isinstance(each, ast.Constant) and each.value == "_" for each in parts):
            return call.lineno
    return None


@syntax.remembered
def _listings(tree: ast.AST) -> list[ast.Call]:
    return [node for node in syntax.walk(tree) if type(node) is ast.Call and _lists(node)]


def _lists(call: ast.Call) -> bool:
    if not call.args:
        return getattr(call.func, "id", "") in ("globals", "dir")
    return last_name(call) in ("getmembers", "dir", "vars") and ast.unparse(call.args[0]) == "sys.modules[__name__]"
