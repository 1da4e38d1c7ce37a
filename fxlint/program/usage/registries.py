"""Whether a global or a class attribute comes to hold more than its definition shows."""

import ast

from fxlint.index.uses import dotted_name, last_part, uses_of
from fxlint.knowledge import operations
from fxlint.source import syntax
from fxlint.source.scope import Scope, flattened


def is_changed_in_place(scope: Scope, name: str) -> bool:
    """Whether any code of its module changes a collection, as by `name[key] = value` or `cls.name.append(value)`."""
    return name in _changed_in(scope.file.tree)


def is_used_on_import(scope: Scope, name: str) -> bool:
    """Whether an object is called or set up as its module is imported, as by `@name.register` or `name.add(value)`."""
    return name in _used_on_import(scope.file.tree)


@syntax.remembered
def _changed_in(tree: ast.AST) -> frozenset[str]:
    uses = uses_of(tree)
    changed = [name for name in (*uses.writes, *uses.deletes) if name.endswith("[]")]
    changed += [name.rpartition(".")[0] for name in uses.calls if last_part(name) in operations.ALL_CHANGING_METHODS]
    return frozenset(last_part(name).replace("[]", "") for name in changed)


@syntax.remembered
def _used_on_import(tree: ast.AST) -> frozenset[str]:
    assert isinstance(tree, ast.Module)
    nodes: list[ast.expr] = []
    for statement in flattened(tree.body):
        nodes += getattr(statement, "decorator_list", ())
        if isinstance(statement, ast.Expr):
            nodes.append(statement.value)
        elif isinstance(statement, ast.Assign):
            nodes += statement.targets
    names = map(dotted_name, nodes)
    return frozenset(name.partition(".")[0] for name in names if "." in name)
