"""Tells when two definitions do the same, so that one can serve for both."""

import ast
import hashlib
from collections.abc import Iterator

from fxlint.program import dataflow
from fxlint.source import syntax


@syntax.remembered
def likeness(definition: ast.AST) -> str:
    """Equal where only the name, the docstring and a function's variables differ. Helpers are called by position."""
    assert isinstance(definition, (ast.FunctionDef, ast.ClassDef))
    own = dataflow.scope_names(definition)
    numbers: dict[str, int] = {}

    def described(node: ast.AST) -> Iterator[object]:
        yield type(node).__name__
        for field, value in ast.iter_fields(node):
            if isinstance(node, (ast.Name, ast.arg)) and field in ("id", "arg") and value in own:
                yield numbers.setdefault(value, len(numbers))
            elif isinstance(value, list):
                items = value[node is definition and field == "body" and ast.get_docstring(definition) is not None :]
                yield [list(described(each)) if isinstance(each, ast.AST) else each for each in items]
            elif not (node is definition and field == "name"):
                yield list(described(value)) if isinstance(value, ast.AST) else value

    return hashlib.sha1(repr(list(described(definition))).encode(errors="replace"), usedforsecurity=False).hexdigest()
