"""Puts expressions in the place of others, with the parentheses that LibCST leaves to its users."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cache
from operator import is_not

import libcst as cst

_BARE, _LAMBDA, _CHOICE, _OR, _AND, _NOT, _COMPARISON = range(7)
_BINARY = (
    (cst.BitOr,),
    (cst.BitXor,),
    (cst.BitAnd,),
    (cst.LeftShift, cst.RightShift),
    (cst.Add, cst.Subtract),
    (cst.Multiply, cst.Divide, cst.FloorDivide, cst.Modulo, cst.MatrixMultiply),
)
_STRENGTH: dict[type, int] = {kind: _COMPARISON + 1 + i for i, kinds in enumerate(_BINARY) for kind in kinds}
_UNARY, _POWER, _ATOM = range(_COMPARISON + 1 + len(_BINARY), _COMPARISON + 4 + len(_BINARY))
_STRENGTH |= {cst.Or: _OR, cst.And: _AND, cst.Not: _NOT, cst.Power: _POWER, cst.Await: _POWER}
_STRENGTH |= {cst.Tuple: _BARE, cst.Lambda: _LAMBDA, cst.IfExp: _CHOICE, cst.Comparison: _COMPARISON}
_STRENGTH |= dict.fromkeys((cst.NamedExpr, cst.Yield, cst.GeneratorExp), -1)
_NEEDED: dict[type, int] = {
    **dict.fromkeys((cst.Attribute, cst.Subscript, cst.Call, cst.Await), _ATOM),
    **dict.fromkeys((cst.Comparison, cst.ComparisonTarget, cst.StarredElement), _COMPARISON + 1),
    **dict.fromkeys((cst.IfExp, cst.CompIf, cst.FormattedStringExpression), _OR),
    **dict.fromkeys((cst.Assign, cst.AssignTarget, cst.AugAssign, cst.Return, cst.Expr, cst.For), _BARE),
}
_BRACKETS = (cst.Arg, cst.Index, cst.List, cst.Set, cst.Dict, cst.ListComp, cst.SetComp, cst.DictComp)
_BLANK = cst.Module([])
_WITHOUT_EXPRESSIONS = re.compile(
    r".*whitespace.*|[lr](par|brace|bracket)|.*(comma|colon)|operator|equal|dot|attr|keyword|star|asynchronous"
    r"|header|footer|indent|leading_lines|lines_after_decorators"
)
"""The names of fields."""

Change = Callable[[cst.CSTNode], cst.CSTNode]


class Substitution:
    """Each change is given its node with the changes inside it made. `results` has the outermost new nodes."""

    def __init__(self, changes: Mapping[cst.CSTNode, Change]) -> None:
        self.results: dict[cst.CSTNode, cst.CSTNode] = {}
        self._changes = changes
        self._path: list[cst.CSTNode] = []

    def applied(self, node: cst.CSTNode) -> cst.CSTNode:
        new = with_children(node, self.applied, self._path)
        if node not in self._changes:
            return new
        new = self._changes[node](new)
        if isinstance(new, cst.BaseExpression) and self._path:
            new = placed(new, node, self._path)
        if not any(each in self._changes for each in self._path):
            self.results[node] = new
        return new


def with_children(
    node: cst.CSTNodeT, change: Callable[[cst.CSTNode], cst.CSTNode | list[cst.CSTNode]], path: list[cst.CSTNode]
) -> cst.CSTNodeT:
    """A node with what `change` makes of each child that can hold an expression. It ends `path` in the meantime.

    A transformer of LibCST would copy and validate every node, changed or not. A list stands for several children.
    """
    changed: dict[str, object] = {}
    path.append(node)
    for name in _fields_to_enter(type(node)):
        old = getattr(node, name)
        if type(old) is tuple or type(old) is list:
            items: list[cst.CSTNode] = []
            for each in map(change, old):
                items += each if isinstance(each, list) else [each]
            if len(items) != len(old) or any(map(is_not, items, old)):
                changed[name] = items
        elif hasattr(old, "with_changes") and (new := change(old)) is not old:
            changed[name] = new
    path.pop()
    return node.with_changes(**changed) if changed else node


@cache
def _fields_to_enter(kind: type[cst.CSTNode]) -> Sequence[str]:
    if issubclass(kind, (cst.Name, cst.BaseNumber, cst.SimpleString)):
        return ()
    return [each.name for each in fields(kind) if not _WITHOUT_EXPRESSIONS.fullmatch(each.name)]


def placed(new: cst.BaseExpression, old: cst.CSTNode, path: list[cst.CSTNode]) -> cst.BaseExpression:
    """`path` leads to the parent of `old`."""
    parent = path[-1]
    if new.lpar or type(new) is cst.Name:
        return new
    is_sole = isinstance(parent, cst.Arg) and not (parent.keyword or parent.star) and len(_arguments(path)) == 1
    if isinstance(new, cst.GeneratorExp) and is_sole:
        return new
    is_weak = _strength(new) < _needed(parent, old) or (isinstance(new, cst.Integer) and type(parent) is cst.Attribute)
    is_inside = any(isinstance(each, _BRACKETS) or getattr(each, "lpar", None) for each in path)
    return parenthesized(new) if is_weak or (not is_inside and _relies_on_brackets(new)) else new


def parenthesized(node: cst.BaseExpression) -> cst.BaseExpression:
    return node if node.lpar else node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def unparenthesized(node: cst.BaseExpression) -> cst.BaseExpression:
    """A tuple keeps its parentheses, and so does anything that has comments or lines of its own in them."""
    is_plain = all(type(each.whitespace_after) is cst.SimpleWhitespace for each in node.lpar) and all(
        type(each.whitespace_before) is cst.SimpleWhitespace for each in node.rpar
    )
    return node.with_changes(lpar=[], rpar=[]) if node.lpar and is_plain and type(node) is not cst.Tuple else node


def _arguments(path: list[cst.CSTNode]) -> list[cst.Arg]:
    return list(path[-2].args) if len(path) > 1 and isinstance(path[-2], cst.Call) else []


def _strength(node: cst.CSTNode) -> int:
    if isinstance(node, (cst.BinaryOperation, cst.BooleanOperation, cst.UnaryOperation)):
        return _STRENGTH.get(type(node.operator), _UNARY)
    return _STRENGTH.get(type(node), _ATOM)


def _needed(parent: cst.CSTNode, child: cst.CSTNode) -> int:
    if isinstance(parent, (cst.BinaryOperation, cst.BooleanOperation)):
        return _strength(parent) + (child is parent.right or isinstance(parent.operator, cst.Power))
    if isinstance(parent, cst.UnaryOperation):
        return _strength(parent)
    if isinstance(parent, cst.CompFor):
        return _BARE if child is parent.target else _OR
    if isinstance(parent, cst.Arg) and parent.star:
        return _UNARY
    return _NEEDED.get(type(parent), _LAMBDA)


def _relies_on_brackets(node: cst.BaseExpression) -> bool:
    """Whether it has a line break that only brackets around it allow."""
    if "\n" not in (code := _BLANK.code_for_node(node)):
        return False
    try:
        return len(ast.parse(code).body) != 1
    except SyntaxError:
        return True
