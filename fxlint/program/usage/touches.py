"""Finds the code that sets an object's attributes, changes its children or depends on which ones it has."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from fxlint.index.units import Unit
from fxlint.index.uses import TABLES_OF_ATTRIBUTES, dotted_name, ends_in, last_part, parts_of
from fxlint.knowledge import libraries, operations
from fxlint.program.classes import last_name
from fxlint.source import syntax
from fxlint.source.file import SourceFile

_TABLES_OF_TENSORS = frozenset({"_buffers", "_parameters"})
_CONTAINERS = ("Sequential", "ModuleList", "ModuleDict")  # A fix may turn one into another.
_SETTERS = ("add_module", "register_module", "register_buffer", "register_parameter", "set_submodule", "__setattr__")
_ALTERING = ("register_parametrization", "weight_norm", "spectral_norm")
_HOOKING_ALL = tuple(f"register_module_{when}_hook" for when in ("forward", "forward_pre", "full_backward"))
_OF_ANY_MODULE = (libraries.MODULE_METHODS | {"training", "__class__"}) - {"forward", "__call__", "apply"}
_OF_ANY_MODULE -= libraries.CHILD_VIEWS


class Act(Enum):
    SET = auto()
    DELETE = auto()
    FILL = auto()
    """What an attribute holds is changed in place."""
    ALTER = auto()
    """The layer under an attribute gets another weight, a hook or a parametrization."""
    HOOK_ALL = auto()
    """Every module of the process gets a hook."""
    RESIZE = auto()
    """The object itself is changed as a container is."""
    WALK = auto()
    """Its children are gone through, in a way that a further one could upset."""
    DEEP_WALK = auto()
    BYPASS = auto()
    """It gets its class without its constructor."""


_BY_ANY_NAME = ("setattr", "delattr", "__delattr__", *_SETTERS, *TABLES_OF_ATTRIBUTES)
_CHANGING = operations.ALL_CHANGING_METHODS.union(_BY_ANY_NAME)
_WORDS_WITHOUT_A_NAME = {
    Act.SET: _BY_ANY_NAME,
    Act.DELETE: _BY_ANY_NAME,
    Act.HOOK_ALL: _HOOKING_ALL,
    Act.WALK: ("children", "named_children", "_modules"),
    Act.DEEP_WALK: (*libraries.CHILD_VIEWS, "apply"),
    Act.BYPASS: ("__new__", "__class__"),
}


class Touch(NamedTuple):
    act: Act
    name: str | None
    """The attribute, where it is written out."""
    receiver: ast.expr
    node: ast.expr
    value: ast.expr | None = None
    """What is assigned, where that is one expression."""


class Search(NamedTuple):
    """A kind of touch of an object other than a method's own, with the test that tells from the index where to look."""

    acts: tuple[Act, ...]
    name: str | None = None
    """The attribute. With None, the touches are those that do not write one out."""

    @property
    def words(self) -> list[str]:
        """A unit that passes has one of these."""
        if self.name:
            return [self.name]
        return [word for act in self.acts for word in _WORDS_WITHOUT_A_NAME[act]]

    def may_find_in(self, unit: Unit) -> bool:
        uses = unit.uses
        if self.name and self.acts == (Act.DELETE,):  # Every moved attribute is asked about, and few are deleted.
            return self.name in uses.keys or ends_in(uses.deletes, self.name)
        if self.name:
            return self.name in uses.keys or (uses.mentions(self.name) and self.name in _attributes_changed(unit))
        if Act.BYPASS in self.acts:
            return ends_in(uses.writes, "__class__") or uses.calls_name("__new__")
        words = self.words
        return not (uses.calls.isdisjoint(words) and unit.foreign_attributes(uses.names).isdisjoint(words))

    def finds(self, touch: Touch) -> bool:
        if touch.act not in self.acts or touch.name != self.name:
            return False
        # A loop that swaps every tensor for another does no more than `.to(device)`.
        return bool(self.name) or _TABLES_OF_TENSORS.isdisjoint(parts_of(dotted_name(touch.node)))


def may_change_anything(unit: Unit) -> bool:
    """Whether a unit may write to, or resize, an object other than a method's own."""
    uses = unit.uses
    targets = [*uses.writes, *uses.deletes]
    if any(target.endswith("[]") for target in targets) or unit.foreign_attributes(targets):
        return True
    return any(last_part(callee) in _CHANGING for callee in uses.calls)


def _attributes_changed(unit: Unit) -> set[str]:
    uses = unit.uses
    changed = [*uses.writes, *uses.deletes]
    for callee in uses.calls:
        name = last_part(callee)
        if name in operations.ALL_CHANGING_METHODS or name.startswith("register_forward"):
            changed.append(callee)
        elif name in _ALTERING:
            changed += uses.reads
    return unit.foreign_attributes(changed)


def touches_in(file: SourceFile, nodes: Iterable[ast.AST]) -> Iterator[Touch]:
    for node in nodes:
        if type(node) is ast.Call:
            yield from _of_call(file, node)
        elif (type(node) is ast.Attribute or type(node) is ast.Subscript) and type(node.ctx) is not ast.Load:
            yield from _of_target(file, node)
        elif type(node) is ast.Attribute and node.attr == "_modules":
            user = syntax.parent(file, node)
            is_view = isinstance(user, ast.Attribute) and user.attr in ("items", "values", "keys")
            view = syntax.parent(file, user) if is_view and user else node
            is_by_name = isinstance(user, (ast.Subscript, ast.Compare, ast.Attribute)) and not is_view
            if not is_by_name and not _is_tolerant(file, view):
                yield Touch(Act.WALK, None, node.value, node)


def _of_target(file: SourceFile, node: ast.Attribute | ast.Subscript) -> Iterator[Touch]:
    act = Act.SET if type(node.ctx) is ast.Store else Act.DELETE
    around = syntax.parent(file, node)
    value = around.value if isinstance(around, (ast.Assign, ast.AnnAssign)) else None
    if isinstance(node, ast.Subscript):
        yield from _of_change(node.value, node, act, _text(node.slice), value)
    elif node.attr == "__class__":
        yield Touch(Act.BYPASS, None, value or node.value, node)
    else:
        yield Touch(act, None if node.attr in TABLES_OF_ATTRIBUTES else node.attr, node.value, node, value)
        layer = node.value
        while isinstance(layer, ast.Attribute):
            yield Touch(Act.ALTER, layer.attr, layer.value, node)
            layer = layer.value


def _of_call(file: SourceFile, call: ast.Call) -> Iterator[Touch]:
    name, given = last_name(call.func), call.args
    is_hook = name.startswith("register_forward")
    layer = getattr(call.func, "value", None) if is_hook else given[0] if given and name in _ALTERING else None
    if isinstance(layer, ast.Attribute):
        yield Touch(Act.ALTER, layer.attr, layer.value, call)
    elif name in _HOOKING_ALL:
        yield Touch(Act.HOOK_ALL, None, call.func, call)
    elif isinstance(call.func, ast.Attribute):
        holder = call.func.value
        is_unbound = name.startswith("__") and bool(given) and not isinstance(given[0], (ast.Constant, ast.JoinedStr))
        if name == "__new__":
            yield Touch(Act.BYPASS, None, given[0] if given else holder, call)
        elif name in (*_SETTERS, "__delattr__"):
            act = Act.DELETE if name == "__delattr__" else Act.SET
            is_unbound = is_unbound and len(given) == 2 + (act is Act.SET)
            yield _named(act, call, given if is_unbound else [holder, *given])
        elif name in operations.ALL_CHANGING_METHODS:
            act = Act.DELETE if name in ("pop", "clear", "popitem") else Act.SET
            yield from _of_change(holder, call, act, _text(given[0]) if given else None, None)
        elif name in libraries.CHILD_VIEWS and not _is_tolerant(file, call):
            yield Touch(Act.WALK if "children" in name else Act.DEEP_WALK, None, holder, call)
        elif name == "apply" and len(given) == 1 and not _applies_tolerantly(file, given[0]):
            yield Touch(Act.DEEP_WALK, None, holder, call)
    elif name in ("setattr", "delattr") and given:
        yield _named(Act.SET if name == "setattr" else Act.DELETE, call, given)


def _named(act: Act, call: ast.Call, given: Sequence[ast.expr]) -> Touch:
    return Touch(act, _text(given[1]) if len(given) > 1 else None, given[0], call, given[2] if len(given) > 2 else None)


def _of_change(changed: ast.expr, node: ast.expr, act: Act, key: str | None, value: ast.expr | None) -> Iterator[Touch]:
    if last_name(changed) in TABLES_OF_ATTRIBUTES:
        owners = changed.args[:1] if isinstance(changed, ast.Call) else [getattr(changed, "value", changed)]
        yield from (Touch(act, key, owner, node, value) for owner in owners)
        return
    yield Touch(Act.RESIZE, None, changed, node)
    while isinstance(changed, ast.Subscript):
        changed = changed.value
    if isinstance(changed, ast.Attribute):
        yield Touch(Act.FILL, changed.attr, changed.value, node)


def _text(node: ast.expr) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _is_tolerant(file: SourceFile, view: ast.AST | None) -> bool:
    """Whether a walk would do nothing with a further module that has no state and is of a new class."""
    loop = syntax.parent(file, view) if view else None
    if isinstance(loop, ast.Call) and last_name(loop) in ("list", "tuple", "reversed"):
        loop = syntax.parent(file, loop)
    if not isinstance(loop, (ast.For, ast.comprehension)):
        return False
    names = {name.id for name in syntax.names_in(loop.target, ast.Store)}
    body = loop if isinstance(loop, ast.For) else syntax.parent(file, loop) or loop
    inner_views = (each for each in syntax.walk(body) if type(each) is ast.Call and each is not view)
    if any(_is_view_of(each, names) and not _is_tolerant(file, each) for each in inner_views):
        return False
    if isinstance(loop, ast.For):
        functions = (each for each in syntax.ancestors(file, loop) if isinstance(each, ast.FunctionDef))
        return _passes_by(loop.body, names, getattr(next(functions, None), "name", ""))
    loops: list[ast.comprehension] = getattr(syntax.parent(file, loop), "generators", [])
    inner = loops[loops.index(loop) + 1 :]
    return any(_selects(test, names) for test in loop.ifs) or any(_lists_state(each.iter, names) for each in inner)


def _is_view_of(call: ast.Call, names: set[str]) -> bool:
    return last_name(call) in libraries.CHILD_VIEWS and last_name(getattr(call.func, "value", call)) in names


def _applies_tolerantly(file: SourceFile, function: ast.expr) -> bool:
    named = [each for each in syntax.walk(file.tree) if getattr(each, "name", None) == last_name(function)]
    visitors = [each for each in named if isinstance(each, ast.FunctionDef)]
    return bool(visitors) and all(_passes_by(v.body, {a.arg for a in v.args.args} - {"self"}, v.name) for v in visitors)


def _passes_by(block: Sequence[ast.stmt], names: set[str], function: str) -> bool:
    """`names` are the module and its name. `function` may call itself with them."""
    for statement in block:
        if isinstance(statement, ast.If):
            test, is_left = statement.test, isinstance(statement.body[-1], (ast.Continue, ast.Return))
            if is_left and isinstance(test, ast.UnaryOp) and _selects(test.operand, names):
                return _passes_by(statement.body, names, function)
            arms = [statement.orelse] if _selects(test, names) else [statement.body, statement.orelse]
            is_idle = all(_passes_by(arm, names, function) for arm in arms)
        elif isinstance(statement, ast.For):
            is_idle = _lists_state(statement.iter, names)
        elif isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            is_idle = last_name(call) == function or _is_own_method(call, names)
        else:
            is_prose = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            is_idle = (
                is_prose or isinstance(statement, (ast.Pass, ast.Continue)) or getattr(statement, "value", 0) is None
            )
        if not is_idle:
            return False
    return True


def _selects(test: ast.expr, names: set[str]) -> bool:
    """Whether a test is false for a module of a new class under a new name."""
    if isinstance(test, ast.BoolOp):
        return (any if isinstance(test.op, ast.And) else all)(_selects(each, names) for each in test.values)
    if not any(name.id in names for name in syntax.names_in(test, ast.Load)):
        return False
    if isinstance(test, ast.Call) and last_name(test) in ("isinstance", "hasattr") and len(test.args) == 2:
        asked = {_text(each) or last_name(each) for each in getattr(test.args[1], "elts", [test.args[1]])}
        return asked.isdisjoint({"Module", "object", "forward", *_CONTAINERS, *_OF_ANY_MODULE})
    if not (isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Eq, ast.Is, ast.In))):
        return False
    return isinstance(test.left, ast.Name) or last_name(test.left) in ("type", "__class__", "__name__", "_get_name")


def _lists_state(listed: ast.expr, names: set[str]) -> bool:
    return _is_own_method(listed, names) and last_name(listed).endswith(("parameters", "buffers"))


def _is_own_method(call: ast.expr, names: set[str]) -> bool:
    method = call.func if isinstance(call, ast.Call) else None
    is_common = isinstance(method, ast.Attribute) and method.attr in _OF_ANY_MODULE and "register" not in method.attr
    return is_common and isinstance(method, ast.Attribute) and last_name(method.value) in names
