"""Tells when two definitions do the same, so that one can serve for both."""

import ast
import hashlib

from fxlint.program import dataflow
from fxlint.source import syntax


@syntax.remembered
def likeness(definition: ast.AST) -> str:
    """Equal where only the name, the docstring and a function's variables differ. Helpers are called by position."""
    assert isinstance(definition, (ast.FunctionDef, ast.ClassDef))
    own = dataflow.scope_names(definition)
    numbers: dict[object, int] = {}

    described: list[object] = []
    nodes: list[object] = [definition]
    for node in nodes:  # Level by level. The lengths of the lists keep the shape of the tree.
        if not isinstance(node, ast.AST):
            described.append(node)
            continue
        described.append(type(node))
        for field in node._fields:
            value = getattr(node, field, None)
            if type(value) is list:
                has_docstring = node is definition and field == "body" and ast.get_docstring(definition) is not None
                items = value[1:] if has_docstring else value
                described.append(len(items))
                nodes += items
            elif field in ("id", "arg") and value in own and isinstance(node, (ast.Name, ast.arg)):
                described.append(numbers.setdefault(value, len(numbers)))
            elif not (node is definition and field == "name"):
                nodes.append(value)
    return hashlib.sha1(repr(described).encode(errors="replace"), usedforsecurity=False).hexdigest()
