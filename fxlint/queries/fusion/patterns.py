"""Reads back from a `cat` or `stack` to the call that cut its pieces, through the statements of one block."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import NamedTuple

from fxlint.program.classes import last_name
from fxlint.source import syntax
from fxlint.source.file import SourceFile

SPLITTERS = ("chunk", "split")
_RESHAPERS = ("unsqueeze", "reshape", "view", "flatten")


class NoMatch(Exception):
    """The code is not a chunk, a reshape and a join."""


class Invocation(NamedTuple):
    """`subject.name(...)`, or `torch.name(subject, ...)`."""

    subject: ast.expr
    name: str
    args: list[ast.expr]
    keywords: dict[str, ast.expr]

    def get(self, index: int, *names: str) -> ast.expr | None:
        named = (self.keywords[name] for name in names if name in self.keywords)
        return self.args[index] if index < len(self.args) else next(named, None)


class Reshaping(NamedTuple):
    """What is done to each piece. `piece` is the name by which the arguments may refer to it."""

    name: str
    arguments: list[ast.expr]
    piece: str


@dataclass
class Pattern:
    split: ast.Call
    cut: Invocation
    reshaping: Reshaping
    iterated: ast.expr | None = None
    """The expression that Python loops over, if it does."""
    count: ast.expr | None = None
    """The number of pieces, where the code would raise on any other."""
    statements: list[ast.stmt] = field(default_factory=list)
    """The earlier statements that are steps of the pattern."""


def integer(node: ast.expr | None) -> int | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return None if (value := integer(node.operand)) is None else -value
    return node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def stored_names(node: ast.AST) -> set[str]:
    """The variables that a statement binds in its function."""
    inner = {n for c in syntax.walk(node) if isinstance(c, ast.comprehension) for n in syntax.walk(c.target)}
    return {name.id for name in syntax.names_in(node, ast.Store) if name not in inner}


class Reader:
    """`functions` are the calls of torch's own functions, as opposed to methods."""

    def __init__(self, file: SourceFile, join: ast.Call, functions: set[ast.AST]) -> None:
        self._functions = functions
        self._anchor = syntax.statement_of(file, join)
        self._block = syntax.siblings(file, self._anchor)
        self._steps: list[ast.stmt] = []

    def read(self, pieces: ast.expr) -> Pattern:
        """Raises NoMatch."""
        pattern = self._collection(pieces, self._anchor)
        pattern.statements = sorted(set(self._steps), key=self._block.index)
        return pattern

    def _collection(self, node: ast.expr, at: ast.stmt) -> Pattern:
        node = _unwrapped(node)
        if isinstance(node, (ast.ListComp, ast.GeneratorExp)) and len(node.generators) == 1:
            loop = node.generators[0]
            if not loop.ifs:
                return self._loop(loop.target, loop.iter, node.elt, at)
        if isinstance(node, ast.Call) and last_name(node) == "map" and len(node.args) == 2:
            function = node.args[0]
            if isinstance(function, ast.Lambda) and len(function.args.args) == 1:
                return self._loop(ast.Name(function.args.args[0].arg), node.args[1], function.body, at)
        if isinstance(node, (ast.List, ast.Tuple)) and node.elts:
            return self._listed(node.elts, at)
        if isinstance(node, ast.Name):
            user = self._earlier(node.id, at, mentioning=True)
            if isinstance(user, ast.For):
                return self._appended(node.id, user)
            if isinstance(user, ast.Expr):  # such as `pieces.reverse()`
                raise NoMatch
            value, statement = self._definition(node.id, at)
            return self._collection(value, statement)
        raise NoMatch

    def _appended(self, name: str, loop: ast.For) -> Pattern:
        empty, creation = self._definition(name, loop)
        *leading, last = loop.body
        element = _appended_element(last, name)
        is_empty = ast.unparse(empty) in ("[]", "list()")
        if not is_empty or loop.orelse or len(leading) > 1 or creation is not self._earlier(name, loop, True):
            raise NoMatch
        if leading:
            target, element_value = _assignment(leading[0])
            if not (isinstance(element, ast.Name) and isinstance(target, ast.Name) and target.id == element.id):
                raise NoMatch
            element = element_value
        self._steps.append(loop)
        return self._loop(loop.target, loop.iter, element, loop)

    def _loop(self, target: ast.expr, source: ast.expr, element: ast.expr, at: ast.stmt) -> Pattern:
        piece, reshaping = self._reshaping(element)
        if not isinstance(target, ast.Name):
            raise NoMatch
        if isinstance(piece, ast.Name) and piece.id == target.id:
            if isinstance(source, (ast.Tuple, ast.List)):
                return self._unpacked([(name, at) for name in source.elts], reshaping)
            return self._split(source, at, reshaping, iterated=True)
        is_range = isinstance(source, ast.Call) and last_name(source) == "range" and len(source.args) == 1
        if is_range and isinstance(piece, ast.Subscript) and ast.unparse(piece.slice) == target.id:
            assert isinstance(source, ast.Call)
            pattern = self._split(piece.value, at, reshaping, iterated=False)
            amount = pattern.cut.get(0, "chunks")
            if pattern.cut.name == "chunk" and amount and ast.dump(amount) == ast.dump(source.args[0]):
                pattern.count = amount
                return pattern
        raise NoMatch

    def _listed(self, elements: list[ast.expr], at: ast.stmt) -> Pattern:
        defined = [self._definition(e.id, at) if isinstance(e, ast.Name) else (e, at) for e in elements]
        steps = [(*self._reshaping(value), statement) for value, statement in defined]
        if len({(r.name, *(_anonymous(a, r.piece) for a in r.arguments)) for _, r, _ in steps}) > 1:
            raise NoMatch
        # Names in the arguments must mean the same in each step.
        if len({statement for _, _, statement in steps}) > 1 and any(
            name.id != steps[0][1].piece
            for argument in steps[0][1].arguments
            for name in syntax.names_in(argument, ast.Load)
        ):
            first = min(self._block.index(statement) for _, _, statement in steps)
            if any(s not in self._steps for s in self._block[first : self._block.index(at)]):
                raise NoMatch
        return self._unpacked([(piece, statement) for piece, _, statement in steps], steps[0][1])

    def _unpacked(self, uses: list[tuple[ast.expr, ast.stmt]], reshaping: Reshaping) -> Pattern:
        names = [ast.unparse(name) for name, _ in uses]
        statements = {self._earlier(name, at) for name, (_, at) in zip(names, uses, strict=True)}
        if len(statements) > 1 or len(set(names)) < len(names):
            raise NoMatch
        (statement,) = statements
        target, value = _assignment(statement)
        if not isinstance(target, (ast.Tuple, ast.List)) or [ast.unparse(each) for each in target.elts] != names:
            raise NoMatch
        self._steps.append(statement)
        pattern = self._split(value, statement, reshaping, iterated=False)
        pattern.count = ast.Constant(len(names))
        return pattern

    def _split(self, node: ast.expr, at: ast.stmt, reshaping: Reshaping, *, iterated: bool) -> Pattern:
        inner = _unwrapped(node)
        if isinstance(inner, ast.Name):
            pattern = self._split(*self._definition(inner.id, at), reshaping, iterated=False)
        elif isinstance(inner, ast.Call) and last_name(inner) in SPLITTERS:
            pattern = Pattern(inner, self._invocation(inner), reshaping)
        else:
            raise NoMatch
        pattern.iterated = pattern.iterated or (inner if iterated or inner is not node else None)
        return pattern

    def _reshaping(self, node: ast.expr) -> tuple[ast.expr, Reshaping]:
        node = _without_contiguous(node)
        if isinstance(node, ast.Subscript):
            return node.value, Reshaping("unsqueeze", [ast.Constant(_new_axis(node.slice))], ast.unparse(node.value))
        if not (isinstance(node, ast.Call) and last_name(node) in _RESHAPERS):
            raise NoMatch
        call = self._invocation(node)
        if call.keywords.keys() - {"dim", "shape", "size", "start_dim"}:
            raise NoMatch
        piece, name = _without_contiguous(call.subject), "reshape" if call.name == "view" else call.name
        return piece, Reshaping(name, [*call.args, *call.keywords.values()], ast.unparse(piece))

    def _invocation(self, node: ast.Call) -> Invocation:
        keywords = {keyword.arg or "**": keyword.value for keyword in node.keywords}
        if "**" in keywords or any(isinstance(argument, ast.Starred) for argument in node.args):
            raise NoMatch
        if node in self._functions and node.args:
            return Invocation(node.args[0], last_name(node), node.args[1:], keywords)
        if node not in self._functions and isinstance(node.func, ast.Attribute):
            return Invocation(node.func.value, node.func.attr, node.args, keywords)
        raise NoMatch

    def _earlier(self, name: str, at: ast.stmt, mentioning: bool = False) -> ast.stmt:
        """The nearest statement above that binds a name, or that so much as mentions it."""
        for statement in reversed(self._block[: self._block.index(at)]):
            is_read = mentioning and any(each.id == name for each in syntax.names_in(statement, ast.Load))
            if is_read or name in stored_names(statement):
                return statement
        raise NoMatch

    def _definition(self, name: str, at: ast.stmt) -> tuple[ast.expr, ast.stmt]:
        statement = self._earlier(name, at)
        target, value = _assignment(statement)
        if not isinstance(target, ast.Name):
            raise NoMatch
        self._steps.append(statement)
        return value, statement


def _assignment(statement: ast.stmt) -> tuple[ast.expr, ast.expr]:
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        return statement.targets[0], statement.value
    if isinstance(statement, ast.AnnAssign) and statement.value:
        return statement.target, statement.value
    raise NoMatch


def _appended_element(statement: ast.stmt, name: str) -> ast.expr:
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        if ast.unparse(call.func) == f"{name}.append" and len(call.args) == 1:
            return call.args[0]
    elif isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Add):
        added = statement.value
        if ast.unparse(statement.target) == name and isinstance(added, ast.List) and len(added.elts) == 1:
            return added.elts[0]
    raise NoMatch


def _unwrapped(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Call) and ast.unparse(node.func) in ("list", "tuple") and len(node.args) == 1:
        node = node.args[0]
    return node


def _without_contiguous(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "contiguous":
        return node if node.args or node.keywords else node.func.value
    return node


def _new_axis(index: ast.expr) -> int:
    """The dimension that an index such as `[:, None]` adds."""
    parts = [ast.unparse(part) for part in (index.elts if isinstance(index, ast.Tuple) else [index])]
    if parts.count("None") != 1 or set(parts) - {"None", ":", "..."}:
        raise NoMatch
    position = parts.index("None")
    return position - len(parts) if "..." in parts[:position] else position


def _anonymous(argument: ast.expr, piece: str) -> str:
    return ast.dump(argument).replace(f"Name(id='{piece}',", "Name(id='',")
