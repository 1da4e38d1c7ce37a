"""The one answer to "who writes this attribute, or changes these children?", for the whole project.

A *touch* is a piece of code that acts on an object, its *receiver*. A *use* is a touch with the classes that its
receiver can be followed to. A class's *family* is the class, its subclasses and all their bases. To ask who writes
`top` on a `Net`, the index picks the functions to read, and they give:

    Net().top = 2                   # counts: the receiver is of the family
    Other().top = 2                 # does not
    load().top = 2                  # counts: the receiver may be anything, and the attribute is named
    setattr(load(), name, 2)        # does not: neither the class nor the attribute is known
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fxlint.budget import Exhausted
from fxlint.index.search import passing_paths, paths_where, scopes_where
from fxlint.index.units import Test, Unit, nodes_where
from fxlint.index.uses import has_part, uses_of
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, decorator_names, last_name, self_name
from fxlint.program.definitions import Function, Library
from fxlint.program.symbols import Symbols
from fxlint.program.usage.receivers import Receivers
from fxlint.program.usage.touches import Act, Search, Touch, may_change_anything, touches_in
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.store import answer, fact

_TOO_MUCH = "code past the limit of one search"
WRITES = (Act.SET, Act.DELETE)
_CHANGES = (*WRITES, Act.RESIZE)
_WALKS = (Act.WALK, Act.DEEP_WALK)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Harmless = Callable[[Scope, ast.expr], bool]


class AttributeUse(NamedTuple):
    """A touch, in data that keep no module open."""

    act: Act
    name: str | None
    place: str
    classes: frozenset[tuple[Path, str]] = frozenset()
    may_be_any: bool = False
    gives: str = ""
    """What is assigned: the type of a literal or a cast, `module`, or nothing if it is not known."""
    method: str = ""
    """`Class.method`, where a method touches its own object."""


class AttributeIndex:
    def __init__(self, symbols: Symbols) -> None:
        self.store = symbols.store
        self._symbols = symbols
        self._files = symbols.project.files

    @answer
    def family(self, cls: Class) -> list[Class]:
        """A class, its subclasses in the project, and the bases of all of them."""
        below = self._symbols.subclasses(cls, cls.scope)
        return list(dict.fromkeys(member for each in (cls, *below) for member in each.mro))

    def writes(self, cls: Class, name: str, acts: Sequence[Act] = WRITES) -> list[AttributeUse]:
        """Everything that may set or delete an attribute, constructors included."""
        named = self._found_by(cls.scope.root, Search(tuple(acts), name))
        found = [each for each in named if each.may_be_any or self._concerns(each, cls)] + self._own(cls)
        if list(acts) != [Act.DELETE]:
            found += self._concerning(cls, Search(WRITES))
        return [each for each in found if each.act in acts and each.name in (name, None)]

    def later_writes(self, cls: Class, name: str, acts: Sequence[Act] = WRITES) -> list[AttributeUse]:
        """Those that may come after the end of `cls.__init__`."""
        return self._after_construction(cls, self.writes(cls, name, acts))

    def later_changes(self, cls: Class) -> list[AttributeUse]:
        """What may change any attribute or member of an object after its constructors have run."""
        found, root = [], cls.scope.root
        # The narrower search may stay within its limit where the other does not.
        for each in dict.fromkeys([*self._found_by(root, Search(WRITES)), *self._changes(root)]):
            if self._concerns(each, cls):
                found.append(each)
            elif each.may_be_any and each.name and each.gives == "module":
                # A new layer counts on any object that cannot be followed. What else that may be is beside the point.
                found.append(each._replace(classes=frozenset()))
        own = self._after_construction(cls, self._own(cls), of_subclasses=True)
        return found + [each for each in own if each.act in _CHANGES]

    def walks(self, cls: Class, holders: Iterable[Class]) -> list[AttributeUse]:
        """What could be upset by a child that is added at the end of `cls.__init__`."""
        outside = self._found_by(cls.scope.root, Search(_WALKS))
        found = [each for each in outside if self._concerns(each, cls)] + self._after_construction(cls, self._own(cls))
        for holder in holders:
            own = [each for base in holder.mro for each in self._of_class(base)]
            keys = set(map(_key, holder.mro))
            found += [each for each in (*own, *(o for o in outside if o.classes & keys)) if each.act is Act.DEEP_WALK]
        hooks = self._found_by(cls.scope.root, Search((Act.HOOK_ALL,)))
        return [each for each in found if each.act in _WALKS] + hooks

    def reads(self, cls: Class, name: str, is_harmless: Harmless | None = None) -> list[AttributeUse]:
        """Where code outside the class's family reads an attribute. The answer is kept for each `is_harmless`."""
        found = self._reads(cls.scope.root, name, is_harmless)
        return [each for each in found if each.may_be_any or self._concerns(each, cls)]

    def bypasses(self, cls: Class) -> list[AttributeUse]:
        """Where an object may come to run the class's methods without having run its `__init__`."""
        own = [each for each in self._own(cls) if each.act is Act.BYPASS and not each.method.endswith(".__new__")]
        return self._concerning(cls, Search((Act.BYPASS,))) + own + self._borrowings(cls)

    def _concerns(self, use: AttributeUse, cls: Class) -> bool:
        if use.place == _TOO_MUCH:
            return True
        return bool(use.classes) and not use.classes.isdisjoint(self._keys_of_family(cls))

    @answer
    def _keys_of_family(self, cls: Class) -> frozenset[tuple[Path, str]]:
        return frozenset(map(_key, self.family(cls)))

    def _concerning(self, cls: Class, search: Search) -> list[AttributeUse]:
        return [each for each in self._found_by(cls.scope.root, search) if self._concerns(each, cls)]

    @fact
    def _found_by(self, root: Path, search: Search) -> list[AttributeUse]:
        def touches(scope: Scope) -> Iterable[Touch]:
            return filter(search.finds, _touches(scope, search.may_find_in))

        return self._followed(root, paths_where(self._files, root, search.words, search.may_find_in), touches)

    @fact
    def _changes(self, root: Path) -> list[AttributeUse]:
        def changes(scope: Scope) -> Iterable[Touch]:
            return (touch for touch in _touches(scope, may_change_anything) if touch.act in _CHANGES)

        paths = passing_paths(self._files, self._files.project_files(root), may_change_anything)
        return self._followed(root, paths, changes)

    @fact
    def _reads(self, root: Path, name: str, is_harmless: Harmless | None) -> list[AttributeUse]:
        def may_read(unit: Unit) -> bool:
            uses = unit.uses
            return name in uses.keys or (uses.mentions(name) and name in unit.foreign_attributes(uses.names))

        def reads(scope: Scope) -> Iterator[Touch]:
            for node in nodes_where(scope.file.tree, may_read):
                if (read := _read_of(node, name)) and not (is_harmless and is_harmless(scope, read.node)):
                    yield read

        return self._followed(root, paths_where(self._files, root, [name], may_read), reads)

    def _followed(
        self, root: Path, paths: Iterable[Path], touches: Callable[[Scope], Iterable[Touch]]
    ) -> list[AttributeUse]:
        """The touches in some files that are not of a method's own object, each with the classes of its receiver."""
        receivers, found = Receivers(self._symbols, root), []
        try:
            for scope in filter(None, map(self._symbols.project.module_in, receivers.allowance.admitted(paths))):
                for touch in (each for each in touches(scope) if not _own_method(scope, each)):
                    classes = receivers.of(scope, touch.receiver)
                    keys = frozenset(map(_key, filter(None, classes)))
                    found.append(self._use(scope, touch)._replace(classes=keys, may_be_any=None in classes))
        except Exhausted:
            return [AttributeUse(act, None, _TOO_MUCH, may_be_any=True) for act in Act]
        return found

    @answer
    def _own(self, cls: Class) -> list[AttributeUse]:
        return [each for member in self.family(cls) for each in self._of_class(member)]

    @answer
    def _of_class(self, cls: Class) -> list[AttributeUse]:
        """What its methods do to their own object."""
        found = []
        for touch in touches_in(cls.scope.file, syntax.walk(cls.node)):
            if (method := _own_method(cls.scope, touch)) and method in cls.methods:
                found.append(self._use(cls.scope, touch)._replace(method=f"{cls.name}.{method.name}"))
        return found

    def _use(self, scope: Scope, touch: Touch) -> AttributeUse:
        value, gives = touch.value, ""
        value = value.operand if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.USub) else value
        if isinstance(value, ast.Constant):
            gives = type(value.value).__name__
        elif isinstance(value, ast.Call) and last_name(value) in ("int", "float", "bool", "str", "len"):
            gives = last_name(value).replace("len", "int")
        elif isinstance(value, ast.Call) and touch.act is Act.SET and last_name(value)[:1].isupper():
            made = self._symbols.resolve(value.func, scope)
            is_layer = isinstance(made, Library) and libraries.is_module_class(made.name)
            gives = "module" if is_layer or (isinstance(made, Class) and made.is_module) else ""
        return AttributeUse(touch.act, touch.name, f"{scope.file.path.name}:{touch.node.lineno}", gives=gives)

    def _after_construction(
        self, cls: Class, found: list[AttributeUse], *, of_subclasses: bool = False
    ) -> list[AttributeUse]:
        """Without what only constructors do: those of the class and its bases, or those of its subclasses too."""
        members = self.family(cls) if of_subclasses else cls.mro
        methods = {each.method for each in found if each.method.partition(".")[0] in {m.name for m in members}}
        early = {each for each in methods if self._only_builds(cls, members, each.partition(".")[2], set())}
        return [each for each in found if each.method not in early]

    def _only_builds(self, cls: Class, members: Sequence[Class], name: str, seen: set[str]) -> bool:
        """Whether a method is a constructor, or is named by nothing but such methods of `members`."""
        if name in ("__init__", "__post_init__") or name in seen:
            return True
        users = [
            (member, method)
            for member in self.family(cls)
            if name in member.members_used
            for method in member.methods
            if uses_of(method).mentions(name)
        ]
        is_early = all(m in members and self._only_builds(cls, members, f.name, seen | {name}) for m, f in users)
        return bool(users) and is_early and not self.reads(cls, name)

    @answer
    def _borrowings(self, cls: Class) -> list[AttributeUse]:
        """`forward = Model.forward` in another class, and a class that a function derives from."""

        def may_borrow(unit: Unit) -> bool:
            holders = (callee.rpartition(".")[0] for callee in unit.uses.calls)
            return has_part(unit.uses.reads, cls.name) or has_part(holders, cls.name)

        found = []
        try:
            for scope in scopes_where(self._symbols.project, cls.scope, [cls.name], may_borrow):
                for node in nodes_where(scope.file.tree, may_borrow):
                    is_named = isinstance(node, (ast.Name, ast.Attribute)) and last_name(node) == cls.name
                    if isinstance(node, ast.expr) and is_named and self._is_borrowed(scope, node, cls):
                        found.append(AttributeUse(Act.BYPASS, None, f"{scope.file.path.name}:{node.lineno}"))
        except Exhausted:
            return [AttributeUse(Act.BYPASS, None, _TOO_MUCH)]
        return found

    def _is_borrowed(self, scope: Scope, node: ast.expr, cls: Class) -> bool:
        user = syntax.parent(scope.file, node)
        if self._symbols.resolve(node, scope) not in (cls, None):
            return False
        if isinstance(user, ast.Attribute) and (method := cls.method(user.attr)):
            classes = (each for each in syntax.ancestors(scope.file, node) if isinstance(each, ast.ClassDef))
            is_heir = any(cls in self._symbols.class_of(each, scope).mro for each in classes)
            return not is_heir and self_name(method.node) == "self" and user.attr != "__init__"
        user = syntax.parent(scope.file, user) if isinstance(user, (ast.Tuple, ast.keyword)) else user
        if not isinstance(user, ast.Call) or user.func is node:
            return False
        callee = self._symbols.resolve(user.func, scope)
        makes_class = isinstance(callee, Function) and any(type(n) is ast.ClassDef for n in syntax.walk(callee.node))
        return makes_class or (last_name(user) in ("type", "new_class") and len(user.args) > 1)


def _touches(scope: Scope, test: Test) -> Iterable[Touch]:
    return touches_in(scope.file, nodes_where(scope.file.tree, test))


def _read_of(node: ast.AST, name: str) -> Touch | None:
    if type(node) is ast.Attribute:
        return Touch(Act.WALK, name, node.value, node) if node.attr == name else None
    if type(node) is ast.Call and last_name(node) in ("getattr", "hasattr") and len(node.args) > 1:
        return Touch(Act.WALK, name, node.args[0], node) if getattr(node.args[1], "value", None) == name else None
    return None


def _key(cls: Class) -> tuple[Path, str]:
    return cls.scope.file.path, cls.name


def _own_method(scope: Scope, touch: Touch) -> ast.FunctionDef | None:
    """The method around a touch of its own object."""
    receiver = touch.receiver
    definitions = (each for each in syntax.ancestors(scope.file, receiver) if isinstance(each, _DEFINITIONS))
    for method, holder in pairwise(definitions):
        if isinstance(method, ast.FunctionDef) and isinstance(holder, ast.ClassDef):
            is_self = isinstance(receiver, ast.Name) and receiver.id == self_name(method)
            is_static = "staticmethod" in decorator_names(method)
            return method if (is_self and not is_static) or last_name(receiver) == "super" else None
    return None
