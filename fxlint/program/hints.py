"""Reads type annotations."""

from __future__ import annotations

import ast
from typing import NamedTuple

from fxlint.budget import MAX_HINT_DEPTH
from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class, decorator_names
from fxlint.program.definitions import Library
from fxlint.program.symbols import Symbols, Variable
from fxlint.source.scope import Scope
from fxlint.store import answer

_GENERIC = {
    **dict.fromkeys(("list", "List", "Sequence", "Iterable", "MutableSequence", "Collection"), "list"),
    **dict.fromkeys(("tuple", "Tuple"), "tuple"),
    **dict.fromkeys(("dict", "Dict", "Mapping", "MutableMapping", "OrderedDict"), "dict"),
    **{name: name for name in ("int", "float", "bool", "str", "set", "Callable", "Optional", "Union", "Annotated")},
    **{"Type": "type", "type": "type", "Literal": "str", "Final": "Annotated", "Set": "set"},
}
_SCALARS = frozenset({"int", "float", "bool", "str", "torch.dtype", "torch.device"})


class Hint(NamedTuple):
    """`name` is a library class, a builtin such as `list`, `union`, or empty when `cls` says it or nothing does."""

    name: str
    written: tuple[ast.expr, Scope] | None
    cls: Class | None = None
    args: tuple[Hint, ...] = ()
    optional: bool = False

    @property
    def unwritten(self) -> Hint:
        """What the annotation means, wherever and however it is spelled."""
        return Hint(self.name, None, self.cls, tuple(each.unwritten for each in self.args), self.optional)

    @property
    def is_container(self) -> bool:
        return self.name in ("list", "tuple", "dict")

    @property
    def is_plain(self) -> bool:
        """Whether it describes only data that fx can keep in a graph as it is."""
        if self.is_container or self.name == "union":
            return bool(self.args) and all(argument.is_plain for argument in self.args)
        return self.name in _SCALARS

    @property
    def is_message(self) -> bool:
        """Whether it is a protobuf message, none of whose fields is ever None."""
        return "_pb2." in self.name

    @property
    def kind(self) -> Kind:
        if self.name.startswith("torch.") and self.name.endswith("Tensor"):
            return Kind.TENSOR
        if self.name in libraries.JAGGED or (self.cls and self.cls.lineage & libraries.JAGGED):
            return Kind.JAGGED
        return Kind.UNKNOWN

    @property
    def element(self) -> Hint | None:
        """What subscripting gives."""
        if self.name == "dict":
            return self.args[1] if len(self.args) == 2 else None
        same = len({(argument.name, argument.cls) for argument in self.args}) == 1
        return self.args[0] if self.is_container and same else None


def read_hint(symbols: Symbols, node: ast.expr | None, scope: Scope, depth: int = 0) -> Hint | None:
    if node is None or depth > MAX_HINT_DEPTH:
        return None
    return _read(symbols, node, scope, depth) if depth else _read_whole(symbols, node, scope)


@answer
def _read_whole(symbols: Symbols, node: ast.expr, scope: Scope) -> Hint | None:
    return _read(symbols, node, scope, 0)


def _read(symbols: Symbols, node: ast.expr, scope: Scope, depth: int) -> Hint | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        try:
            return read_hint(symbols, ast.parse(node.value.strip(), mode="eval").body, scope, depth + 1)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None
    if isinstance(node, ast.BinOp):
        return _union(symbols, node, [node.left, node.right], scope, depth)
    target = symbols.resolve(node.value if isinstance(node, ast.Subscript) else node, scope)
    if isinstance(target, Class):
        return Hint("", (node, scope), target)
    if isinstance(target, Variable):
        aliased = target.expression
        if isinstance(aliased, ast.Call):  # a TypeVar
            aliased = next((keyword.value for keyword in aliased.keywords if keyword.arg == "bound"), None)
        return read_hint(symbols, aliased, target.scope, depth + 1)
    if not isinstance(target, Library):
        return Hint("", (node, scope))
    package, _, last = target.name.rpartition(".")
    name = _GENERIC.get(last, "") if package.startswith(("builtins", "typing", "collections")) else target.name
    if not isinstance(node, ast.Subscript) or name in ("str", "Callable"):
        return Hint(name, (node, scope))
    written = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if name == "Optional":
        return _union(symbols, node, [*written, ast.Constant(None)], scope, depth)
    if name == "Union":
        return _union(symbols, node, written, scope, depth)
    if name == "Annotated":
        return read_hint(symbols, written[0], scope, depth + 1)
    parts = [part for part in written if not (isinstance(part, ast.Constant) and part.value is ...)]
    return Hint(name, (node, scope), args=tuple(_or_blank(symbols, part, scope, depth) for part in parts))


def field_hint(symbols: Symbols, hint: Hint | None, name: str) -> Hint | None:
    """The declared type of an attribute or property of an object."""
    if hint is None or hint.cls is None:
        return hint._replace(optional=False) if hint and hint.is_message else None
    if name in hint.cls.fields:
        statement, definer = hint.cls.fields[name]
        return read_hint(symbols, statement.annotation, definer.scope)
    method = hint.cls.method(name)
    if method and isinstance(method.node, ast.FunctionDef) and "property" in decorator_names(method.node):
        return read_hint(symbols, method.node.returns, method.scope)
    return None


def _or_blank(symbols: Symbols, node: ast.expr, scope: Scope, depth: int) -> Hint:
    return read_hint(symbols, node, scope, depth + 1) or Hint("", (node, scope))


def _union(symbols: Symbols, node: ast.expr, parts: list[ast.expr], scope: Scope, depth: int) -> Hint | None:
    real = [part for part in parts if not (isinstance(part, ast.Constant) and part.value is None)]
    hints = [_or_blank(symbols, part, scope, depth) for part in real]
    optional = len(real) < len(parts) or any(hint.optional for hint in hints)
    if len(hints) == 1:
        return hints[0]._replace(optional=optional, written=(node, scope))
    members = tuple(member for hint in hints for member in (hint.args if hint.name == "union" else (hint,)))
    return Hint("union", (node, scope), args=members, optional=optional)
