"""The names that a piece of code uses, and how. The package's docstring has the terms and an example."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any, NamedTuple

from fxlint.source import syntax
from fxlint.source.scope import flattened

LAMBDA = "<lambda>"
TABLES_OF_ATTRIBUTES = ("_modules", "__dict__", "_buffers", "_parameters", "vars")
_OWN_OBJECT = ("self.", "cls.", "super().")
_TAKING_A_NAME = frozenset(
    {"getattr", "hasattr", "setattr", "delattr", "__getattr__", "__setattr__", "__delattr__", "wrap"}
    | {"add_module", "register_module", "register_buffer", "register_parameter", "get_submodule", "set_submodule"}
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_WORD = re.compile(r"\w+")
_ATTRIBUTE = re.compile(r"\.(\w+)")
_QUOTED_NAME = re.compile(r"[^\W\d][\w.]*")
_NOTHING: frozenset[Any] = frozenset()


class Import(NamedTuple):
    """One name of an import statement. `from ..a import b as c` is `("a", "b", "c", 2)`."""

    module: str
    name: str
    """Empty for `import a.b`."""
    alias: str
    """Empty without `as`."""
    level: int

    @property
    def bound(self) -> str:
        """The variable that it binds."""
        return self.alias or self.name or self.module.partition(".")[0]

    @property
    def parts(self) -> list[str]:
        """The packages, the module and the name that it goes through."""
        return [part for part in (*self.module.split("."), self.name) if part]


class Uses(NamedTuple):
    """What some code does with dotted names. Sort a set before its order can show in a result."""

    reads: frozenset[str]
    """Those whose value is taken, other than to be called, derived from or used as an annotation."""
    calls: frozenset[str]
    """Decorators count."""
    writes: frozenset[str]
    """The targets of assignments and loops, and parameters."""
    deletes: frozenset[str]
    annotations: frozenset[str]
    """Those in quotes too."""
    derives: frozenset[tuple[str, str]]
    """The name of each class with each of its bases."""
    defines: frozenset[str]
    """The functions and classes inside it, and `LAMBDA`."""
    keywords: frozenset[str]
    """The keywords of its calls."""
    keys: frozenset[str]
    """The strings that name an attribute or a global, as in `getattr(a, "b")`, `a.__dict__["b"]` or `wrap("b")`."""
    imports: frozenset[Import]

    @property
    def bases(self) -> frozenset[str]:
        return frozenset(base for _, base in self.derives) if self.derives else _NOTHING

    @property
    def names(self) -> frozenset[str]:
        """Every dotted name, however it is used. Import statements do not count."""
        return self.reads.union(self.calls, self.writes, self.deletes, self.annotations, self.bases)

    @property
    def words(self) -> frozenset[str]:
        """Every identifier, those of import statements and `keys` included."""
        imported = [f"{each.module} {each.name} {each.alias}" for each in self.imports]
        found = _WORD.findall(" ".join([*self.names, *self.keywords, *self.keys, *imported]))
        return (self.defines - {LAMBDA}).union(found)

    def mentions(self, word: str) -> bool:
        """Whether a word is a part of any dotted name."""
        return has_part(chain(self.reads, self.calls, self.writes, self.deletes, self.annotations, self.bases), word)

    def calls_name(self, word: str) -> bool:
        """Whether it calls `word` or `a.word`."""
        return ends_in(self.calls, word)

    def imports_package(self, package: str) -> bool:
        return any(not each.level and each.module.partition(".")[0] == package for each in self.imports)


def last_part(name: str) -> str:
    """`c` for `a.b.c`."""
    return name.rpartition(".")[2]


def parts_of(name: str) -> list[str]:
    """`a`, `b` and `c` for `a.b[].c`."""
    return _WORD.findall(name)


# These join the names, since one search of a string is far faster than a loop over them.


def ends_in(names: Iterable[str], word: str) -> bool:
    """Whether one of some dotted names is `word` or `a.word`."""
    return f".{word} " in f".{' .'.join(names)} "


def has_part(names: Iterable[str], word: str) -> bool:
    joined = " ".join(names)
    return word in joined and word in parts_of(joined)


def attributes_in(names: Iterable[str], skipped: Iterable[str] = ()) -> set[str]:
    """`b` and `c` for `a.b.c`, or only `c` if `a` is skipped."""
    joined = " ".join(["", *names])
    for holder in skipped:
        joined = joined.replace(f" {holder}.", " ")
    return set(_ATTRIBUTE.findall(joined))


def own_members(names: Iterable[str]) -> frozenset[str]:
    """What some dotted names take from `self`, `cls` or `super()`: `a` for `self.a.b`."""
    return frozenset(parts_of(name)[1] for name in names if name.startswith(_OWN_OBJECT))


def dotted_name(node: ast.expr) -> str:
    suffix = ""
    while type(node) is not ast.Name:
        if type(node) is ast.Attribute:
            suffix, node = f".{node.attr}{suffix}", node.value
        elif type(node) is ast.Call:
            suffix, node = f"(){suffix}", node.func
        elif type(node) is ast.Subscript:
            suffix, node = f"[]{suffix}", node.value
        else:
            return suffix
    return node.id + suffix


def merged(parts: Collection[Uses]) -> Uses:
    """What several pieces of code use together. There must be at least one."""
    if len(parts) == 1:
        return next(iter(parts))
    return Uses._make(_NOTHING.union(*sets) for sets in zip(*parts, strict=True))


@syntax.remembered
def uses_of(node: ast.AST) -> Uses:
    """What a module, class, function, statement or expression uses, with all that is inside it."""
    inner = inner_units(node)
    return merged([own_uses(node), *map(uses_of, inner)]) if inner else own_uses(node)


@syntax.remembered
def own_uses(node: ast.AST) -> Uses:
    """Like `uses_of`, for a class without its methods, and for a module without its functions and classes."""
    return _Walk(node).finished()


@syntax.remembered
def inner_units(node: ast.AST) -> list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    """The functions and classes of a module, or the methods of a class. Those under an `if` or a `try` count."""
    if isinstance(node, ast.Module):
        return [each for each in flattened(node.body) if isinstance(each, (*_FUNCTIONS, ast.ClassDef))]
    if isinstance(node, ast.ClassDef):
        return [each for each in flattened(node.body) if isinstance(each, _FUNCTIONS)]
    return []


class _Walk:
    """Every file that holds a word is walked, so the commonest nodes are tested first and cost no call."""

    def __init__(self, top: ast.AST) -> None:
        self._top = top
        self._left_out = set(inner_units(top))
        self._pending: list[Any] = [top]
        self._reads: set[str] = set()
        self._calls: set[str] = set()
        self._writes: set[str] = set()
        self._deletes: set[str] = set()
        self._annotations: set[str] = set()
        self._derives: set[tuple[str, str]] = set()
        self._defines: set[str] = set()
        self._keywords: set[str] = set()
        self._keys: set[str] = set()
        self._imports: set[Import] = set()

    def finished(self) -> Uses:
        self._run()
        used = self._reads, self._calls, self._writes, self._deletes, self._annotations
        others = self._derives, self._defines, self._keywords, self._keys, self._imports
        # A large project has the same dotted names in thousands of functions.
        shared = [frozenset(map(sys.intern, each)) if each else _NOTHING for each in used]
        return Uses._make([*shared, *(frozenset(each) if each else _NOTHING for each in others)])

    def _run(self) -> None:
        pending = self._pending
        by_context = {ast.Load: self._reads, ast.Store: self._writes, ast.Del: self._deletes}
        for node in pending:
            kind = type(node)
            if kind is ast.Name:
                by_context[type(node.ctx)].add(node.id)
            elif kind is ast.Constant:
                continue
            elif kind is ast.Call:
                self._call(node)
            elif kind is ast.Attribute:
                by_context[type(node.ctx)].add(self._name(node))
            elif kind is ast.Assign:
                pending += node.targets
                pending.append(node.value)
            elif kind is ast.Subscript:
                self._subscript(node)
                if type(node.ctx) is not ast.Load:
                    by_context[type(node.ctx)].add(dotted_name(node))
            elif kind is ast.Tuple or kind is ast.List:
                pending += node.elts
            elif kind is ast.BinOp:
                pending += node.left, node.right
            elif kind is ast.Expr:
                pending.append(node.value)
            elif kind is ast.UnaryOp:
                pending.append(node.operand)
            elif kind is ast.Compare:
                pending.append(node.left)
                pending += node.comparators
            elif kind in _BINDING:
                _BINDING[kind](self, node)
            else:
                pending += syntax.children(node)

    def _name(self, node: ast.expr) -> str:
        """The dotted name of an expression. What its attributes are taken from is walked, unless that is a variable."""
        suffix = ""
        while type(node) is ast.Attribute:
            suffix, node = f".{node.attr}{suffix}", node.value
        if type(node) is ast.Name:
            return node.id + suffix
        self._pending.append(node)
        return dotted_name(node) + suffix

    def _call(self, call: ast.Call) -> None:
        name = self._name(call.func)
        self._calls.add(name)
        self._pending += call.args
        for keyword in call.keywords:
            self._pending.append(keyword.value)
            if keyword.arg:
                self._keywords.add(keyword.arg)
        for argument in call.args[:2]:
            if type(argument) is ast.Constant and type(argument.value) is str:
                holder, _, last = name.rpartition(".")
                if last in _TAKING_A_NAME or _is_table(holder):
                    self._keys.add(argument.value)

    def _subscript(self, node: ast.Subscript) -> None:
        key = node.slice
        self._pending += node.value, key
        if type(key) is ast.Constant and type(key.value) is str and _is_table(dotted_name(node.value)):
            self._keys.add(key.value)

    def _annotation(self, annotation: ast.expr | None) -> None:
        pending: list[ast.AST] = [annotation] if annotation else []
        for node in pending:
            if type(node) is ast.Name or type(node) is ast.Attribute:
                self._annotations.add(self._name(node))
            elif type(node) is ast.Constant:
                if type(node.value) is str:
                    self._annotations.update(_QUOTED_NAME.findall(node.value))
            elif type(node) is ast.Subscript and last_part(dotted_name(node.value)) == "Literal":
                pending.append(node.value)
            elif type(node) is ast.Call:
                self._pending.append(node)
            else:
                pending += syntax.children(node)

    def _annotated(self, node: ast.AnnAssign) -> None:
        self._annotation(node.annotation)
        self._pending.append(node.target)
        if node.value:
            self._pending.append(node.value)

    def _parameter(self, node: ast.arg) -> None:
        self._writes.add(node.arg)
        self._annotation(node.annotation)

    def _definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> None:
        if node is not self._top:
            self._defines.add(node.name)
        if node in self._left_out:
            return
        self._calls.update(map(self._name, node.decorator_list))
        self._pending += node.body
        if isinstance(node, ast.ClassDef):
            self._pending += node.keywords
            for base in node.bases:
                if isinstance(base, ast.Subscript):
                    self._annotation(base.slice)
                self._derives.add((node.name, self._name(base.value if isinstance(base, ast.Subscript) else base)))
        else:
            self._annotation(node.returns)
            self._pending.append(node.args)

    def _lambda(self, node: ast.Lambda) -> None:
        self._defines.add(LAMBDA)
        self._pending += node.args, node.body

    def _import(self, node: ast.Import) -> None:
        self._imports.update(Import(each.name, "", each.asname or "", 0) for each in node.names)

    def _import_from(self, node: ast.ImportFrom) -> None:
        self._imports.update(Import(node.module or "", each.name, each.asname or "", node.level) for each in node.names)

    def _capture(self, node: ast.ExceptHandler | ast.MatchAs | ast.MatchStar | ast.MatchMapping) -> None:
        if name := node.rest if isinstance(node, ast.MatchMapping) else node.name:
            self._writes.add(name)
        self._pending += syntax.children(node)


_BINDING: dict[type, Any] = {
    ast.arg: _Walk._parameter,
    ast.AnnAssign: _Walk._annotated,
    ast.Lambda: _Walk._lambda,
    ast.Import: _Walk._import,
    ast.ImportFrom: _Walk._import_from,
    **dict.fromkeys((*_FUNCTIONS, ast.ClassDef), _Walk._definition),
    **dict.fromkeys((ast.ExceptHandler, ast.MatchAs, ast.MatchStar, ast.MatchMapping), _Walk._capture),
}


def _is_table(name: str) -> bool:
    return last_part(name).removesuffix("()") in TABLES_OF_ATTRIBUTES
