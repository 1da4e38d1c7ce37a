"""Whether the steps of a chunk, reshape and concat can be taken out of their function."""

from __future__ import annotations

import ast

from fxlint.findings import Declined
from fxlint.program.classes import last_name
from fxlint.queries.fusion.patterns import Pattern, integer, stored_names
from fxlint.rewrite.draft import first_free
from fxlint.source import syntax
from fxlint.source.file import SourceFile
from fxlint.trace.record import Site

_DEFERRING = (*syntax.COMPREHENSIONS, ast.Lambda, ast.IfExp, ast.BoolOp)


def piece_dimension(size: ast.expr, piece: str) -> int | None:
    """`i` for `piece.size(i)` and `piece.shape[i]`."""
    if isinstance(size, ast.Call) and ast.unparse(size.func) == f"{piece}.size" and len(size.args) == 1:
        return integer(size.args[0])
    is_item = isinstance(size, ast.Subscript) and ast.unparse(size.value) == f"{piece}.shape"
    return integer(size.slice) if is_item and isinstance(size, ast.Subscript) else None


def spare_name(join: Site, pattern: Pattern) -> str:
    """A variable for the tensor on its way: the one that held the pieces, if that is free."""
    file = join.frame.scope.file
    holder = syntax.statement_of(file, pattern.split)
    wanted = {name.id for node in _kept_expressions(pattern) for name in syntax.names_in(node, ast.Load)}
    if isinstance(holder, ast.Assign) and holder in pattern.statements and holder.value is pattern.split:
        target = holder.targets[0]
        if isinstance(target, ast.Name) and target.id not in wanted:
            return target.id
    used = {node.id for node in syntax.walk(_function(join)) if isinstance(node, ast.Name)}
    used |= {node.arg for node in syntax.walk(_function(join)) if isinstance(node, ast.arg)}
    return first_free(["pieces", "chunks"], used.__contains__)


def needs_own_statement(join: Site, pattern: Pattern) -> bool:
    """Whether the source would be evaluated after something else, were it moved to the join."""
    file = join.frame.scope.file
    holder, anchor = syntax.statement_of(file, pattern.split), syntax.statement_of(file, join.node)
    if holder is anchor:
        return False
    return any(s not in pattern.statements for s in _between(file, holder, anchor)) or not _comes_first(join)


def check(join: Site, pattern: Pattern, *, needs_statement: bool) -> None:
    """Raises Declined."""
    file = join.frame.scope.file
    anchor = syntax.statement_of(file, join.node)
    is_simple = isinstance(anchor, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr))
    is_nested = any(
        isinstance(node, (*syntax.COMPREHENSIONS, ast.Lambda)) for node in syntax.ancestors(file, join.node)
    )
    if pattern.statements and (is_nested or not is_simple):
        raise Declined("the join is nested in another construct")
    is_inline = syntax.statement_of(file, pattern.split) is anchor
    if needs_statement and is_inline and not (is_simple and _comes_first(join)):
        raise Declined("the rewrite needs a statement of its own, and there is no place for one")
    _check_arguments(file, pattern, anchor)
    for name in sorted({name for statement in pattern.statements for name in stored_names(statement)}):
        if syntax.reads_own_frame(_function(join)) or _is_read_elsewhere(join, pattern, name):
            raise Declined(f"`{name}` is also used for something else")


def _function(join: Site) -> ast.AST:
    assert join.frame.function
    return join.frame.function.node


def _between(file: SourceFile, first: ast.stmt, last: ast.stmt) -> list[ast.stmt]:
    return [s for s in syntax.siblings(file, last) if syntax.start(first) < syntax.start(s) < syntax.start(last)]


def _comes_first(join: Site) -> bool:
    """Whether the join is always evaluated by its statement, and before any other call."""
    file = join.frame.scope.file
    anchor = syntax.statement_of(file, join.node)
    calls = (node for node in syntax.walk(anchor) if isinstance(node, (ast.Call, ast.NamedExpr)))
    is_deferred = any(isinstance(node, _DEFERRING) for node in syntax.ancestors(file, join.node))
    return not is_deferred and not any(syntax.end(call) <= syntax.start(join.node) for call in calls)


def _kept_expressions(pattern: Pattern) -> list[ast.expr]:
    """The arguments that the fused form evaluates once, at the join."""
    sizes = [
        part for a in pattern.reshaping.arguments for part in (a.elts if isinstance(a, (ast.Tuple, ast.List)) else [a])
    ]
    own = [size for size in sizes if piece_dimension(size, pattern.reshaping.piece) is None and integer(size) is None]
    return [*pattern.cut.args, *pattern.cut.keywords.values(), *own]


def _check_arguments(file: SourceFile, pattern: Pattern, anchor: ast.stmt) -> None:
    loop_variables = {name for statement in pattern.statements for name in stored_names(statement)}
    kept = _kept_expressions(pattern)
    for argument in kept:
        for node in syntax.walk(argument):
            is_impure = isinstance(node, ast.Call) and last_name(node) not in ("size", "len", "dim")
            if is_impure or isinstance(node, (*_DEFERRING, ast.NamedExpr, ast.Starred)):
                raise Declined(f"`{file.code(argument)}` would be evaluated another number of times")
            is_own = isinstance(node, ast.Name) and (node.id == pattern.reshaping.piece or _is_looped(file, node))
            if is_own or (isinstance(node, ast.Name) and node.id in loop_variables):
                raise Declined(f"`{file.code(argument)}` may differ from piece to piece")
    source = pattern.cut.subject
    if isinstance(source, ast.Name):
        kept.append(source)
    for argument in kept:
        later = [s for s in _between(file, syntax.statement_of(file, argument), anchor) if s not in pattern.statements]
        rebound = {name for statement in later for name in stored_names(statement)}
        if any(name.id in rebound for name in syntax.names_in(argument, ast.Load)):
            raise Declined(f"`{file.code(argument)}` changes before the join")


def _is_looped(file: SourceFile, name: ast.Name) -> bool:
    """Whether the innermost comprehension or lambda around a name binds it."""
    for node in syntax.ancestors(file, name):
        if isinstance(node, ast.Lambda):
            return any(parameter.arg == name.id for parameter in node.args.args)
        if isinstance(node, syntax.COMPREHENSIONS) and not syntax.encloses(node.generators[0].iter, name):
            return any(name.id == n.id for loop in node.generators for n in syntax.names_in(loop.target, ast.Store))
    return False


def _is_read_elsewhere(join: Site, pattern: Pattern, name: str) -> bool:
    file, function = join.frame.scope.file, _function(join)
    anchor = syntax.statement_of(file, join.node)
    block = syntax.siblings(file, anchor)
    first = next(statement for statement in pattern.statements if name in stored_names(statement))
    rebinding = (s for s in block[block.index(anchor) :] if isinstance(s, ast.Assign) and name in stored_names(s))
    rebound = next(rebinding, None)
    in_loop = any(isinstance(node, (ast.For, ast.While)) for node in syntax.ancestors(file, anchor))
    for node in syntax.walk(function):
        if isinstance(node, (ast.Global, ast.Nonlocal)) and name in node.names:
            return True
        if not (isinstance(node, ast.Name) and node.id == name) or _is_looped(file, node):
            continue
        if isinstance(node.ctx, ast.Store) and not isinstance(syntax.parent(file, node), ast.AugAssign):
            continue
        in_source = syntax.encloses(pattern.cut.subject, node)
        if not in_source and any(syntax.encloses(step, node) for step in (*pattern.statements, join.node)):
            continue
        if (
            next(a for a in syntax.ancestors(file, node) if isinstance(a, (ast.FunctionDef, ast.Lambda)))
            is not function
        ):
            return True
        is_before = in_source or syntax.start(node) < syntax.start(first)
        is_after = rebound is not None and syntax.end(rebound) <= syntax.start(node)
        if not ((is_before and (not in_loop or rebound is anchor)) or is_after):
            return True
    return False
