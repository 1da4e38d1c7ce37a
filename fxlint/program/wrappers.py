"""The functions that a project's decorators put in the place of a decorated one."""

import ast
from collections.abc import Iterator

from fxlint.program.definitions import Function
from fxlint.program.symbols import Symbols


def wrappers_of(symbols: Symbols, function: Function) -> Iterator[tuple[ast.expr, Function]]:
    """Each decorator with its wrapper, where it plainly defines one and returns it."""
    for decorator in getattr(function.node, "decorator_list", ()):
        is_called = isinstance(decorator, ast.Call)
        found = symbols.resolve(decorator.func if is_called else decorator, function.scope)
        node = found.node if isinstance(found, Function) else None
        for _ in range(1 + is_called):
            node = _returned_function(node) if isinstance(node, ast.FunctionDef) else None
        if node and isinstance(found, Function):
            yield decorator, Function(node, found.scope)


def _returned_function(function: ast.FunctionDef) -> ast.FunctionDef | None:
    last = function.body[-1]
    name = last.value.id if isinstance(last, ast.Return) and isinstance(last.value, ast.Name) else None
    return next((each for each in function.body if isinstance(each, ast.FunctionDef) and each.name == name), None)
