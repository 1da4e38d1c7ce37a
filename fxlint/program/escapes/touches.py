"""The terms of the escape analysis, which the package's docstring explains."""

from __future__ import annotations

import ast
from enum import Enum, auto
from typing import NamedTuple

from fxlint.index.uses import TABLES_OF_ATTRIBUTES, dotted_name, parts_of
from fxlint.program.classes import Class, decorator_names, self_name
from fxlint.source import syntax
from fxlint.source.scope import Scope

ITEM, CALL = "[]", "()"
Step = int | str
"""`ITEM` is any element. A number is a position in a tuple, and any other string a key."""
ANY_NAME = "*"
_TAKING_THE_OBJECT = ("getattr", "setattr", "delattr", "hasattr", "vars", "len", "object.__setattr__")


class Way(NamedTuple):
    """The steps that lead from an expression to the subject, or to a holder of it."""

    steps: tuple[Step, ...] = ()
    is_holder: bool = False
    depth: int = 0
    """How many parts of the address lie behind it."""

    def behind(self, *steps: Step) -> Way:
        return self._replace(steps=(*steps, *self.steps))

    @property
    def holder(self) -> Way:
        return Way((), True, self.depth)

    @property
    def is_collection(self) -> bool:
        return bool(self.steps) and self.steps[0] != CALL

    @property
    def rest(self) -> Way:
        return self._replace(steps=self.steps[1:])


class Subject(NamedTuple):
    address: tuple[str, ...] = ()
    modules: int = 0
    """The depth down to which the values are modules. Below it they are data, whose parts are followed too."""
    kind: Class | str | None = None
    """The class of the module at that depth, where that is below the start."""
    watched: int | None = None
    """The depth down to which an escape counts, if not everywhere."""
    is_state: bool = False
    """Whether the first attribute below the modules is a buffer or a parameter, which lists of their state have."""


class Act(Enum):
    READ = auto()
    SET = auto()
    DELETE = auto()
    FILL = auto()
    """It is changed in place, under no name."""
    CALL = auto()
    WALK = auto()
    """Its children or attributes are gone through."""
    DEEP_WALK = auto()
    HOOK = auto()
    COMPILE = auto()
    PIPELINE = auto()
    SAVE = auto()
    """It is saved or loaded whole."""
    BYPASS = auto()
    """Its methods come to run without its constructor."""
    ESCAPE = auto()


WRITES = (Act.SET, Act.DELETE)
CHANGES = (*WRITES, Act.FILL)


class Touch(NamedTuple):
    act: Act
    name: str | None
    """The attribute or key, where it is written out. For an escape, what happens there, as a clause."""
    scope: Scope
    node: ast.expr | ast.stmt
    way: Way = Way()
    value: ast.expr | None = None
    """What is assigned, where that is one expression."""

    @property
    def place(self) -> str:
        return f"{self.scope.file.path.name}:{self.node.lineno}"

    @property
    def function(self) -> ast.AST | None:
        """The innermost one around it."""
        around = syntax.ancestors(self.scope.file, self.node)[1:]
        return next((e for e in around if isinstance(e, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))), None)

    @property
    def method(self) -> tuple[ast.ClassDef, ast.FunctionDef] | None:
        """The method that it lies in, if that touches its own object or a part of one."""
        function = self.function
        cls = class_around(self.scope, function) if function else None
        if not (cls and isinstance(function, ast.FunctionDef)) or "staticmethod" in decorator_names(function):
            return None
        node = self.node
        if isinstance(node, ast.Call) and node.args and dotted_name(node.func) in _TAKING_THE_OBJECT:
            node = node.args[0]
        parts = parts_of(dotted_name(node)) if isinstance(node, ast.expr) else []
        is_shallow = len(parts) < 3 or parts[1] in TABLES_OF_ATTRIBUTES
        is_own = parts[:1] in ([self_name(function)], ["super"]) and (
            is_shallow and (node is self.node or len(parts) < 2)
        )
        return (cls, function) if self.way.depth or is_own else None


def class_around(scope: Scope, node: ast.AST) -> ast.ClassDef | None:
    """The class in whose body a node lies, with no function in between."""
    for each in syntax.ancestors(scope.file, node)[1:]:
        if isinstance(each, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            return each if isinstance(each, ast.ClassDef) else None
    return None


def pattern_of(node: ast.AST | None) -> str:
    """A glob for the strings that an expression may give."""
    if isinstance(node, ast.JoinedStr):
        return "".join(map(pattern_of, node.values))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return pattern_of(node.left) + pattern_of(node.right)
    return (syntax.text_in(node) or ANY_NAME).replace("[", "[[]")
