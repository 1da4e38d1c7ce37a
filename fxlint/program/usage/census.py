"""The one answer to "who writes this attribute, or changes these children?", for the whole project.

A search of the text only picks the files to parse. Code that works on any object counts where it names the attribute,
or where an object of the class can be followed to it.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from fxlint.budget import Exhausted
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, last_name, self_name
from fxlint.program.definitions import Function, Library
from fxlint.program.symbols import Symbols
from fxlint.program.usage.receivers import Receivers
from fxlint.program.usage.touches import ALTERING, HOOKING_ALL, Act, Touch, touches_in
from fxlint.source import syntax
from fxlint.source.dependencies import Dependencies
from fxlint.source.project import Filter
from fxlint.source.scope import Scope
from fxlint.source.search import occurrences

T = TypeVar("T")
_TOO_MUCH = "code past the limit of one search"
WRITES = (Act.SET, Act.DELETE)
_OTHER = rb"(?<!\bself)\."
_REST_OF_A_WRITE = re.compile(rb"(?:\[.*\])*(?:\.\w+\(|[^=\n(]*(?<![<>!])=(?!=)| in )")
_DELETION = re.compile(rb"\bdel |delattr|\.pop\(")
_BY_ANY_NAME = Filter(
    re.compile(rb"(?:set|del)attr\((?!self,)|vars\(|" + _OTHER + rb"(?:__dict__|_modules|\w+_module\(|set_sub)").search
)
_WALKS = Filter(
    re.compile(_OTHER + rb"(?:(?:named_)?(?:children|modules)\(|apply\([\w.]+\)|apply\(lambda|_modules\b)").search
)
_HOOKS = Filter(re.compile(rb"register_module_\w+_hook\(").search)
_ALTERING = re.compile("|".join(ALTERING).encode())
_BYPASSES = Filter(re.compile(rb"\.__new__\(|\.__class__ *=[^=]").search)
_CHANGES = Filter(
    re.compile(
        _OTHER + rb"\w+(?: *:.*)? *=(?!=)|[\w\]]\[.*\] *=(?!=)|\.(?:append|extend|insert|pop|update)\(|\bdel "
    ).search
)


class Sighting(NamedTuple):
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


class Census:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._answers: dict[object, tuple[object, Dependencies]] = {}

    def family(self, cls: Class) -> list[Class]:
        """A class, its subclasses in the project, and the bases of all of them."""
        below = self._symbols.subclasses(cls, cls.scope)
        return list(dict.fromkeys(member for each in (cls, *below) for member in each.mro))

    def writes(self, cls: Class, name: str, acts: Sequence[Act] = WRITES) -> list[Sighting]:
        """Everything that may set or delete an attribute, constructors included."""
        is_deletion = list(acts) == [Act.DELETE]
        words = [[name], *[["del", "delattr", "__delattr__", "pop"]] * is_deletion]
        usage = Filter(partial(_may_delete if is_deletion else _may_write, name.encode()))
        found = self._outside(cls.scope, (name, is_deletion), words, usage, lambda touch: touch.name == name)
        found = [each for each in found if each.may_be_any or self._concerns(each, cls)] + self._own(cls)
        found += [] if is_deletion else self._by_any_name(cls)
        return [each for each in found if each.act in acts and each.name in (name, None)]

    def later_writes(self, cls: Class, name: str, acts: Sequence[Act] = WRITES) -> list[Sighting]:
        """Those that may come after the end of `cls.__init__`."""
        return self._after_construction(cls, self.writes(cls, name, acts))

    def later_changes(self, cls: Class) -> list[Sighting]:
        """What may change any attribute or member of an object after its constructors have run."""
        acts = (*WRITES, Act.RESIZE)
        found = self._outside(cls.scope, "changes", [["import", "def"]], _CHANGES, lambda touch: touch.act in acts)
        # A new layer under a name counts on any object that cannot be followed to its class.
        found = [
            each
            for each in (*found, *self._by_any_name(cls, on_any=True))
            if self._concerns(each, cls) or (each.may_be_any and each.name and each.gives == "module")
        ]
        own = self._after_construction(cls, self._own(cls), of_subclasses=True)
        return found + [each for each in own if each.act in acts]

    def walks(self, cls: Class, holders: Iterable[Class]) -> list[Sighting]:
        """What could be upset by a child that is added at the end of `cls.__init__`."""
        words = [["children", "named_children", "modules", "named_modules", "apply", "_modules"]]
        acts = (Act.WALK, Act.DEEP_WALK)
        outside = self._outside(cls.scope, "walks", words, _WALKS, lambda touch: touch.act in acts)
        found = [each for each in outside if self._concerns(each, cls)] + self._after_construction(cls, self._own(cls))
        for holder in holders:
            own = [each for base in holder.mro for each in self._of_class(base)]
            keys = set(map(_key, holder.mro))
            found += [each for each in (*own, *(o for o in outside if o.classes & keys)) if each.act is Act.DEEP_WALK]
        hooks = self._outside(cls.scope, "hooks", [list(HOOKING_ALL)], _HOOKS, lambda t: t.act is Act.HOOK_ALL)
        return [each for each in found if each.act in acts] + hooks

    def reads(
        self, cls: Class, name: str, is_harmless: Callable[[Scope, ast.expr], bool] | None = None
    ) -> list[Sighting]:
        """Where code outside the class's family reads an attribute. The answer is kept for each `is_harmless`."""

        def find(asker: Scope) -> Iterator[tuple[Scope, Touch]]:
            for scope in self._symbols.project.scopes_with(
                asker, [[name]], Filter(partial(_is_foreign, name.encode()))
            ):
                for node in syntax.walk(scope.file.tree):
                    if (read := _read_of(node, name)) and not (is_harmless and is_harmless(scope, read.node)):
                        yield scope, read

        found = self.remembered(cls.scope, (name, is_harmless), partial(self._sighted, find))
        return [each for each in found if each.may_be_any or self._concerns(each, cls)]

    def bypasses(self, cls: Class) -> list[Sighting]:
        """Where an object may come to run the class's methods without having run its `__init__`."""
        found = self._outside(cls.scope, "new", [["__new__", "__class__"]], _BYPASSES, lambda t: t.act is Act.BYPASS)
        found = [each for each in found if self._concerns(each, cls)]
        found += [each for each in self._own(cls) if each.act is Act.BYPASS and not each.method.endswith(".__new__")]
        return found + self.remembered(cls.scope, _key(cls), partial(self._borrowings, cls))

    def remembered(self, asker: Scope, question: object, answer: Callable[[Scope], T]) -> T:
        """Asks once for a project. `answer` is given a stand-in for the asker, which notes what is read."""
        key = asker.root, question
        if key not in self._answers:
            clerk = Scope(asker.file, asker.name, asker.root, asker.installed, Dependencies())
            self._answers[key] = answer(clerk), clerk.dependencies
        found, read = self._answers[key]
        asker.dependencies.uses.add(read)
        return cast(T, found)

    def _concerns(self, sighting: Sighting, cls: Class) -> bool:
        return sighting.place == _TOO_MUCH or not sighting.classes.isdisjoint(map(_key, self.family(cls)))

    def _by_any_name(self, cls: Class, *, on_any: bool = False) -> list[Sighting]:
        words = [
            ["setattr", "delattr", "vars", "__dict__", "_modules", "add_module", "register_module", "set_submodule"]
        ]
        found = self._outside(cls.scope, "any name", words, _BY_ANY_NAME, lambda touch: touch.act in WRITES)
        return [each for each in found if on_any or self._concerns(each, cls)]

    def _outside(
        self, asker: Scope, question: object, words: list[list[str]], usage: Filter, wanted: Callable[[Touch], bool]
    ) -> list[Sighting]:
        def find(clerk: Scope) -> Iterator[tuple[Scope, Touch]]:
            for scope in self._symbols.project.scopes_with(clerk, words, usage):
                yield from ((scope, touch) for touch in touches_in(scope.file, scope.file.tree) if wanted(touch))

        return self.remembered(asker, question, partial(self._sighted, find))

    def _sighted(self, find: Callable[[Scope], Iterator[tuple[Scope, Touch]]], clerk: Scope) -> list[Sighting]:
        receivers, found = Receivers(self._symbols, clerk), []
        try:
            touches = [(scope, touch) for scope, touch in find(clerk) if not _own_method(scope, touch)]
        except Exhausted:
            return [Sighting(act, None, _TOO_MUCH, may_be_any=True) for act in Act]
        for scope, touch in touches:
            classes = receivers.of(scope, touch.receiver)
            sighting = self._sighting(scope, touch)
            found.append(
                sighting._replace(classes=frozenset(map(_key, filter(None, classes))), may_be_any=None in classes)
            )
        return found

    def _own(self, cls: Class) -> list[Sighting]:
        return [each for member in self.family(cls) for each in self._of_class(member)]

    def _of_class(self, cls: Class) -> list[Sighting]:
        def find(_: Scope) -> list[Sighting]:
            touches = ((touch, _own_method(cls.scope, touch)) for touch in touches_in(cls.scope.file, cls.node))
            own = [(touch, method) for touch, method in touches if method in cls.methods and method]
            return [self._sighting(cls.scope, t)._replace(method=f"{cls.name}.{method.name}") for t, method in own]

        return self.remembered(cls.scope, (_key(cls), cls.node.lineno), find)

    def _sighting(self, scope: Scope, touch: Touch) -> Sighting:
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
        return Sighting(touch.act, touch.name, f"{scope.file.path.name}:{touch.node.lineno}", gives=gives)

    def _after_construction(self, cls: Class, found: list[Sighting], *, of_subclasses: bool = False) -> list[Sighting]:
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
            if name in _attributes_in(method)
        ]
        is_early = all(m in members and self._only_builds(cls, members, f.name, seen | {name}) for m, f in users)
        return bool(users) and is_early and not self.reads(cls, name)

    def _borrowings(self, cls: Class, clerk: Scope) -> list[Sighting]:
        """`forward = Model.forward` in another class, and a class that a function derives from."""
        found = []
        usage = Filter(partial(_is_handled, cls.name.encode()))
        try:
            for scope in self._symbols.project.scopes_with(clerk, [[cls.name]], usage):
                for node in syntax.walk(scope.file.tree):
                    if isinstance(node, (ast.Name, ast.Attribute)) and last_name(node) == cls.name:
                        place = f"{scope.file.path.name}:{node.lineno}"
                        found += [Sighting(Act.BYPASS, None, place)] * self._is_borrowed(scope, node, cls)
        except Exhausted:
            return [Sighting(Act.BYPASS, None, _TOO_MUCH)]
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


@syntax.remembered
def _attributes_in(method: ast.AST) -> frozenset[str]:
    return frozenset(node.attr for node in syntax.walk(method) if type(node) is ast.Attribute)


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
    around = syntax.ancestors(scope.file, receiver)
    for method, holder in pairwise(around):
        if isinstance(method, ast.FunctionDef) and isinstance(holder, ast.ClassDef):
            is_self = isinstance(receiver, ast.Name) and receiver.id == self_name(method)
            is_static = any(last_name(each) == "staticmethod" for each in method.decorator_list)
            return method if (is_self and not is_static) or last_name(receiver) == "super" else None
    return None


def _foreign_uses(name: bytes, source: bytes) -> Iterator[tuple[int, int]]:
    """Where a word is a string, or an attribute of something other than `self`."""
    for start, end in occurrences(source, name):
        before = source[max(start - 6, 0) : start]
        if before.endswith((b".", b'"', b"'")) and not re.search(rb"(?<![\w.])self\.$", before):
            yield start, end


def _is_foreign(name: bytes, source: bytes) -> bool:
    ahead = (source[max(start - 80, 0) : start] for start, _ in _foreign_uses(name, source))
    return any(text.endswith(b".") or b"attr(" in text for text in ahead)


def _may_write(name: bytes, source: bytes) -> bool:
    for start, end in _foreign_uses(name, source):
        if source[start - 1 : start] == b"." and _REST_OF_A_WRITE.match(source, end):
            return True
        if _ALTERING.search(source, max(start - 200, 0), start):
            return True
        if source[start - 1 : start] != b"." and re.search(
            rb"attr|_module|register_|__dict__|vars\(", source[max(start - 200, 0) : start]
        ):
            return True
    return _may_delete(name, source)


def _may_delete(name: bytes, source: bytes) -> bool:
    return any(_DELETION.search(source, source.rfind(b"\n", 0, at) + 1, at) for at, _ in _foreign_uses(name, source))


def _is_handled(name: bytes, source: bytes) -> bool:
    """Whether a class is named other than to be called, imported on one line or defined."""
    places = ((source[source.rfind(b"\n", 0, start) + 1 : start], end) for start, end in occurrences(source, name))
    return any(not source.startswith(b"(", end) and b"import " not in line for line, end in places)
