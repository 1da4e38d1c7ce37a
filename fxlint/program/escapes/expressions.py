"""What the construct around an expression does with its value."""

from __future__ import annotations

import ast
from itertools import pairwise

from fxlint.knowledge import libraries
from fxlint.program import dataflow
from fxlint.program.binding import parameters_by_name
from fxlint.program.classes import Class, last_name
from fxlint.program.escapes import arguments, definitions, members
from fxlint.program.escapes.follower import Follower
from fxlint.program.escapes.meanings import Code
from fxlint.program.escapes.touches import CALL, ITEM, Act, Way
from fxlint.program.usage.calls import resolved
from fxlint.source import syntax
from fxlint.source.scope import Scope

_ONLY_LOOKING = (ast.Expr, ast.If, ast.While, ast.Assert, ast.UnaryOp, ast.FormattedValue, ast.Slice, ast.arg)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def follow(f: Follower, scope: Scope, node: ast.expr, way: Way) -> None:
    user = syntax.parent(scope.file, node)
    if isinstance(node, ast.Name) and not way.steps and _is_ruled_out(f, scope, node, way):
        return
    if isinstance(user, ast.Attribute):
        members.attribute(f, scope, user, user.attr, way)
    elif isinstance(user, ast.Call):
        if node is user.func:
            _call(f, scope, user, way)
        else:
            arguments.passed(f, scope, user, node, way)
    elif isinstance(user, ast.Subscript):
        if node is user.value:
            members.item(f, scope, user, way)
        elif isinstance(user.ctx, ast.Store) and f.is_module(way):
            f.alias(scope, user.value, way.behind(ITEM))
    elif isinstance(user, (ast.keyword, ast.Starred)):
        _argument_or_element(f, scope, user, node, way)
    elif isinstance(user, (ast.For, ast.AsyncFor, ast.comprehension)):
        if node is user.iter:
            members.note_iteration(f, scope, node, way)
            is_keyed = way.is_collection and isinstance(way.steps[0], str) and way.steps[0] != ITEM
            f.bind(scope, user.target, None if is_keyed else f.part(way))
    elif isinstance(user, ast.Compare):
        if node is not user.left and isinstance(user.ops[0], (ast.In, ast.NotIn)):
            members.note_iteration(f, scope, node, way)
    elif not (
        isinstance(user, _ONLY_LOOKING)
        or _is_stored(f, scope, user, node, way)
        or _is_handed_on(f, scope, user, node, way)
    ):
        f.escape(scope, node, way, "is used in a way that is not followed")


def _call(f: Follower, scope: Scope, call: ast.Call, way: Way) -> None:
    if not way.steps or (way.is_collection and f.is_module(way)):
        f.touch(Act.CALL, None, scope, call, way.holder if way.steps else way)
    elif way.steps[0] == CALL:
        f.reach(scope, call, way.rest)
        f.origins.append((scope, call, way.rest))
        if way == Way((CALL,)) and last_name(call) != "super":
            f.construction(scope, call)


def _argument_or_element(f: Follower, scope: Scope, user: ast.keyword | ast.Starred, node: ast.expr, way: Way) -> None:
    outer = syntax.parent(scope.file, user)
    if isinstance(user, ast.Starred):
        members.note_iteration(f, scope, node, way)
    if isinstance(outer, ast.Call):
        arguments.passed(f, scope, outer, user, way)
    elif isinstance(outer, ast.expr):
        f.reach(scope, outer, f.elements(way))
    elif getattr(user, "arg", "") != "metaclass":
        f.escape(scope, node, way, "is given to a class statement")


def _is_stored(f: Follower, scope: Scope, user: ast.AST | None, node: ast.expr, way: Way) -> bool:
    if isinstance(user, ast.Assign):
        for target in user.targets:
            f.bind(scope, target, way)
    elif isinstance(user, (ast.AnnAssign, ast.NamedExpr)):
        if node is user.value:
            f.bind(scope, user.target, way)
        if isinstance(user, ast.NamedExpr):
            f.reach(scope, user, way)
    elif isinstance(user, ast.AugAssign):
        if f.is_module(way) and not way.steps:
            return False
        if elements := way.is_collection and f.elements(way):
            f.alias(scope, user.target, elements)
    elif isinstance(user, ast.withitem):
        for each in (way, f.part(way)) if user.optional_vars else ():
            f.bind(scope, user.optional_vars or node, each)
    elif isinstance(user, ast.arguments):
        function = syntax.parent(scope.file, user)
        for name, parameter in parameters_by_name(user).items():
            if parameter.default is node and isinstance(function, (ast.FunctionDef, ast.Lambda)):
                f.parameter(Code(scope, function), name, way)
    elif isinstance(user, _DEFINITIONS):
        if isinstance(user, ast.ClassDef) and node in user.bases:
            definitions.derived(f, f.symbols.class_of(user, scope), way)
    else:
        return False
    return True


def _is_handed_on(f: Follower, scope: Scope, user: ast.AST | None, node: ast.expr, way: Way) -> bool:
    if isinstance(user, (ast.Return, ast.Yield, ast.YieldFrom)):
        function = next(
            each for each in syntax.ancestors(scope.file, user) if isinstance(each, (*_DEFINITIONS, ast.Lambda))
        )
        f.reach(scope, function, way.behind(CALL, ITEM) if isinstance(user, ast.Yield) else way.behind(CALL))
    elif isinstance(user, ast.Lambda):
        f.reach(scope, user, way.behind(CALL))
    elif isinstance(user, (ast.IfExp, ast.BoolOp, ast.Await)):
        f.reach(scope, user, None if node is getattr(user, "test", None) else way)
    elif isinstance(user, ast.BinOp):
        if f.is_module(way) and not way.steps and not isinstance(user.left, ast.Constant):
            return False  # The other operand may run any code with it.
        is_joined = way.is_collection and isinstance(user.op, (ast.Add, ast.Mult, ast.BitOr))
        f.reach(scope, user, f.elements(way) if is_joined else None)
    elif isinstance(user, ast.Tuple) and not any(isinstance(each, ast.Starred) for each in user.elts):
        f.reach(scope, user, way.behind(user.elts.index(node)))
    elif isinstance(user, ast.Dict) and node in user.values:
        key = user.keys[user.values.index(node)]
        f.reach(scope, user, way.behind(syntax.text_in(key) or ITEM) if key else f.elements(way))
    elif isinstance(user, (ast.Tuple, ast.List, ast.Set, ast.Dict, *syntax.COMPREHENSIONS)):
        f.reach(scope, user, way.behind(ITEM))
    else:
        return False
    return True


def _is_ruled_out(f: Follower, scope: Scope, name: ast.Name, way: Way) -> bool:
    """Whether a type test on the way shows that a variable is another kind of module."""
    if not f.is_module(way):
        return False
    for inner, outer in pairwise(syntax.ancestors(scope.file, name)):
        if isinstance(outer, (ast.FunctionDef, ast.Lambda)):
            break
        is_guarded = isinstance(outer, ast.If) and inner in outer.body and name.id not in dataflow.bound_in(outer.body)
        tests = [outer.test] if is_guarded and isinstance(outer, ast.If) else []
        if isinstance(outer, syntax.COMPREHENSIONS) and not isinstance(inner, ast.comprehension):
            tests = [test for each in outer.generators for test in each.ifs]
        for test in (part for each in tests for part in conjuncts(each)):
            tested = tested_classes(test, name.id)
            if tested and not any(_may_be(f, resolved(f.symbols, scope, each), way) for each in tested):
                return True
    return False


def conjuncts(test: ast.expr) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


def tested_classes(test: ast.expr, name: str) -> list[ast.expr]:
    """The classes in `isinstance(name, ...)`, `type(name) is ...` and their like."""
    if isinstance(test, ast.Call) and last_name(test) == "isinstance" and len(test.args) == 2:
        subject, classes = ast.unparse(test.args[0]), test.args[1]
    elif isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.Eq, ast.In)):
        written, classes = ast.unparse(test.left), test.comparators[0]
        subject = name if written in (f"type({name})", f"{name}.__class__") else ""
    else:
        return []
    return list(getattr(classes, "elts", [classes])) if subject == name else []


def _may_be(f: Follower, tested: object, way: Way) -> bool:
    library = "" if isinstance(tested, Class) else getattr(tested, "name", "")
    is_leaf = libraries.is_module_class(library) and library not in (libraries.MODULE, *libraries.CONTAINERS)
    if way.is_holder or not (is_leaf or isinstance(tested, Class) or library in libraries.CONTAINERS):
        return not is_leaf
    kinds: list[Class | str | None] = [*f.heirs] if way.depth == 0 else [f.subject.kind]
    for kind in kinds or [None]:
        if isinstance(kind, Class) and (tested in kind.mro or library in kind.lineage):
            return True
        if kind is None or (isinstance(kind, str) and (kind == library or library.rpartition(".")[2].startswith("_"))):
            return True
    return False
