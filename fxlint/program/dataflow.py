"""Which local variables a piece of a function reads, binds and leaves for the code after it."""

import ast
from collections.abc import Sequence
from itertools import chain

from fxlint.knowledge import gradients
from fxlint.program.classes import last_name
from fxlint.source import syntax
from fxlint.source.file import SourceFile

_SCOPES = (ast.FunctionDef, ast.Lambda, *syntax.COMPREHENSIONS)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_NAMED = (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)
_BINDING_NOTHING = frozenset({ast.Constant, ast.Attribute, ast.Call, ast.keyword, ast.BinOp, ast.Subscript})
_WITH_NOTHING_OF_OURS = frozenset({*_DEFINITIONS, ast.Lambda, ast.Name, ast.Constant})


def parameters_of(function: ast.FunctionDef | ast.Lambda) -> list[ast.arg]:
    arguments = function.args
    starred = [each for each in (arguments.vararg, arguments.kwarg) if each]
    return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred]


def own_nodes(node: ast.AST) -> tuple[ast.AST, ...]:
    """A node and those below it, short of the insides of nested functions and classes."""
    return node, *_own_nodes_below(node)


@syntax.remembered
def _own_nodes_below(node: ast.AST) -> list[ast.AST]:
    found, pending = [], [node]
    while pending:
        found.append(each := pending.pop())
        if type(each) not in _WITH_NOTHING_OF_OURS:
            pending += reversed(syntax.children(each))
    return found[1:]


def in_order_of_evaluation(node: ast.AST) -> list[ast.AST]:
    """The nodes of `own_nodes`, each after its parts."""
    found, pending = [], [node]
    while pending:
        found.append(each := pending.pop())
        if type(each) not in _WITH_NOTHING_OF_OURS:
            pending += _parts_in_order(each)
    return found[::-1]


def _parts_in_order(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Dict):
        return [part for pair in zip(node.keys, node.values, strict=True) for part in pair if part]
    if isinstance(node, (ast.Assign, ast.AnnAssign)):
        early: Sequence[ast.AST | None] = [node.value]
    elif isinstance(node, (ast.For, ast.AsyncFor, ast.comprehension)):
        early = [node.iter]
    elif isinstance(node, syntax.COMPREHENSIONS):
        early = node.generators
    else:
        return syntax.children(node)
    return sorted(syntax.children(node), key=lambda part: part not in early)


def bound_in(nodes: Sequence[ast.AST]) -> list[str]:
    """The variables of the surrounding function that some code may bind, in order."""
    return list(dict.fromkeys(chain.from_iterable(map(_bound_by, nodes))))


@syntax.remembered
def scope_names(node: ast.AST) -> frozenset[str]:
    """The variables that belong to a function or comprehension."""
    if isinstance(node, (ast.FunctionDef, ast.Lambda)):
        body = node.body if isinstance(node, ast.FunctionDef) else [node.body]
        return frozenset([*(parameter.arg for parameter in parameters_of(node)), *bound_in(body)])
    if isinstance(node, syntax.COMPREHENSIONS):
        return frozenset(bound_in([generator.target for generator in node.generators]))
    return frozenset()


def visible_locals(file: SourceFile, node: ast.AST) -> set[str]:
    return set[str]().union(*[scope_names(each) for each in syntax.ancestors(file, node)[1:] if type(each) in _SCOPES])


def reads(node: ast.AST) -> Sequence[ast.Name]:
    """The reads of variables from outside an expression or statement, in source order."""
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Store) else [node]
    return _reads_below(node)


@syntax.remembered
def _reads_below(node: ast.AST) -> list[ast.Name]:
    nodes = syntax.walk(node)
    # `del` counts, since it needs a value.
    found = [each for each in nodes if type(each) is ast.Name and type(each.ctx) is not ast.Store]
    for each in nodes:
        if type(each) is ast.AugAssign and isinstance(each.target, ast.Name):
            found.append(each.target)
    for scope in [each for each in nodes if type(each) in _SCOPES]:
        own, inside, outside = scope_names(scope), set(syntax.walk(scope)), _evaluated_outside(scope)
        found = [n for n in found if n.id not in own or n not in inside or any(syntax.encloses(o, n) for o in outside)]
    return sorted(found, key=syntax.start)


def ends_flow(block: Sequence[ast.stmt]) -> bool:
    """Whether every path through a block returns or raises."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return ends_flow(last.body) and ends_flow(last.orelse)
    if isinstance(last, ast.With):
        return ends_flow(last.body) and not may_catch(last)
    return isinstance(last, (ast.Return, ast.Raise))


def may_catch(node: ast.AST) -> bool:
    """Whether code can go on after an error inside a statement, and see what it had done until then."""
    if isinstance(node, ast.With):
        return not all(last_name(item.context_expr) in gradients.PASSING_ERRORS_ON for item in node.items)
    return type(node).__name__ in ("Try", "TryStar")


def catcher_of(file: SourceFile, node: ast.AST) -> ast.AST | None:
    """The innermost `try` or `with` around a node that may catch its errors."""
    return next(filter(may_catch, syntax.ancestors(file, node)[1:]), None)


def exposed_reads(block: Sequence[ast.AST], bound: set[str]) -> list[ast.Name]:
    """The reads that may see a value from before a block. `bound` gains what the block is sure to bind."""
    found: list[ast.Name] = []
    for node in block:
        exposed, binds = (
            _exposed_and_bound(node) if isinstance(node, ast.stmt) else (reads(node), set(_surely_bound(node)))
        )
        found += [name for name in exposed if name.id not in bound]
        bound |= binds
    return found


@syntax.remembered
def _exposed_and_bound(node: ast.AST) -> tuple[Sequence[ast.Name], set[str]]:
    bound: set[str] = set()
    if isinstance(node, ast.If):
        found = exposed_reads([node.test], bound)
        arms = [(arm, set(bound)) for arm in (node.body, node.orelse)]
        found += [name for arm, names in arms for name in exposed_reads(arm, names)]
        going_on = [names for arm, names in arms if not ends_flow(arm)]
        return found, set.intersection(*going_on) if going_on else bound
    if isinstance(node, (ast.For, ast.While)):
        found = exposed_reads([node.iter if isinstance(node, ast.For) else node.test], bound)
        found += exposed_reads([node.target, *node.body] if isinstance(node, ast.For) else node.body, set(bound))
        return found + exposed_reads(node.orelse, set(bound)), bound
    if isinstance(node, ast.With):
        found = exposed_reads(node.items, bound)
        return found + exposed_reads(node.body, set(bound) if may_catch(node) else bound), bound
    return reads(node), set(_surely_bound(node))


def bound_before(file: SourceFile, node: ast.AST) -> set[str]:
    """The variables that are sure to have a value where a node starts."""
    bound: set[str] = set()
    child = node
    for around in syntax.ancestors(file, node)[1:]:
        if isinstance(around, (ast.Module, ast.ClassDef)):
            break
        if isinstance(child, ast.stmt):
            block = syntax.siblings(file, child)
            exposed_reads(block[: block.index(child)], bound)
        if isinstance(around, (ast.FunctionDef, ast.Lambda)):
            bound.update(parameter.arg for parameter in parameters_of(around))
        elif isinstance(around, ast.For) and child in around.body:
            bound.update(bound_in([around.target]))
        elif isinstance(around, ast.With) and child in around.body:
            bound.update(bound_in(around.items))
        elif isinstance(around, syntax.COMPREHENSIONS):
            bound |= scope_names(around)
        child = around
    return bound - _deleted(next((a for a in syntax.ancestors(file, node) if isinstance(a, ast.FunctionDef)), node))


@syntax.remembered
def _deleted(function: ast.AST) -> frozenset[str]:
    return frozenset(name.id for name in syntax.names_in(function, ast.Del))


def reads_after(file: SourceFile, last: ast.stmt) -> list[ast.Name]:
    """The reads in a function that may see what a variable holds when a statement has run."""
    found: list[ast.Name] = []
    bound: set[str] = set()
    child: ast.AST = last
    for around in syntax.ancestors(file, last)[1:]:
        if isinstance(child, ast.stmt):
            block = syntax.siblings(file, child)
            found += exposed_reads(block[block.index(child) + 1 :], bound)
        if isinstance(around, ast.FunctionDef):
            # A closure reads a variable whenever it is called, or a generator whenever it is advanced.
            kept = [closure for closure in _closures(around) if syntax.start(closure) < syntax.start(last)]
            return found + [name for closure in kept for name in reads(closure)]
        if may_catch(around) or not isinstance(around, (ast.If, ast.With)):
            # A jump can skip the bindings seen so far, and lead to any part of a loop or `try`.
            bound = set()
            found += exposed_reads([around], set())
        child = around
    return found


def is_unconditional(file: SourceFile, node: ast.AST, root: ast.AST) -> bool:
    """Whether running `root` evaluates a node inside it, exactly once."""
    child = node
    for around in syntax.ancestors(file, node)[1:]:
        if child is root:
            break
        if isinstance(around, (ast.If, ast.IfExp, ast.Assert)):
            runs = child is around.test
        elif isinstance(around, (ast.For, ast.comprehension)):
            runs = child is around.iter
        elif isinstance(around, ast.BoolOp):
            runs = child is around.values[0]
        elif isinstance(around, ast.Compare):
            runs = child in (around.left, around.comparators[0])
        elif isinstance(around, syntax.COMPREHENSIONS):
            runs = child is around.generators[0]
        else:
            runs = not isinstance(around, (ast.Lambda, ast.While, ast.Try, ast.Match, ast.With))
        if not runs:
            return False
        child = around
    return child is root


@syntax.remembered
def _bound_by(node: ast.AST) -> tuple[str, ...]:
    nodes = own_nodes(node)
    private = {each for loop in nodes if type(loop) is ast.comprehension for each in syntax.walk(loop.target)}
    names = []
    for each in nodes:
        if type(each) is ast.Name:
            if type(each.ctx) is not ast.Load and each not in private:
                names.append(each.id)
        elif type(each) in _BINDING_NOTHING:
            continue
        elif isinstance(each, _NAMED) and each.name:
            names.append(each.name)
        elif isinstance(each, ast.alias):
            names.append(each.asname or each.name.partition(".")[0])
    return tuple(names)


def _evaluated_outside(scope: ast.AST) -> list[ast.expr]:
    if isinstance(scope, (ast.FunctionDef, ast.Lambda)):
        return [default for default in (*scope.args.defaults, *scope.args.kw_defaults) if default]
    return [scope.generators[0].iter] if isinstance(scope, syntax.COMPREHENSIONS) else []


def _surely_bound(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Assign):
        return bound_in(node.targets)
    if isinstance(node, ast.AugAssign) or (isinstance(node, ast.AnnAssign) and node.value):
        return bound_in([node.target])
    if isinstance(node, ast.withitem):
        return bound_in([node.optional_vars] if node.optional_vars else [])
    is_target = isinstance(node, (ast.Name, ast.Tuple, ast.List)) and isinstance(node.ctx, ast.Store)
    return bound_in([node]) if is_target or isinstance(node, (*_DEFINITIONS, ast.Import, ast.ImportFrom)) else []


@syntax.remembered
def _closures(function: ast.AST) -> list[ast.FunctionDef | ast.Lambda | ast.GeneratorExp]:
    assert isinstance(function, ast.FunctionDef)
    nodes = (node for statement in function.body for node in own_nodes(statement))
    return [node for node in nodes if isinstance(node, (ast.FunctionDef, ast.Lambda, ast.GeneratorExp))]
