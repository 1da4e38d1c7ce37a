"""Follows a model whose class the tracer does not know back to where it comes from.

    MODELS[name]()              the classes that are registered in `MODELS`
    Base.create(name)           any subclass of `Base`, and so for a parameter or a result that is annotated with it
    vendor.load(name)           a package that is missing
    torch.load(path)            a call in which the route is lost
    def export(model): ...      an outside caller, if the project has none

It goes by the syntax, and takes every assignment of a variable, so it serves guesses and messages and never a proof.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from fxlint.budget import Exhausted
from fxlint.index.search import Allowance, scopes_where
from fxlint.index.uses import uses_of
from fxlint.knowledge import entry_points, libraries
from fxlint.program.binding import bind_call
from fxlint.program.classes import Class, decorator_names, last_name, self_name
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.program.hints import read_hint
from fxlint.program.symbols import Symbols, Variable
from fxlint.program.usage.calls import calls_of, resolved
from fxlint.program.usage.receivers import Classes, Receivers, classes_in
from fxlint.source import syntax
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope

_NAMES_A_MODEL = re.compile(r"model|module|net|root|^g?m$", re.I)
_HANDING_ON = libraries.SHARDING_WRAPPERS | {"copy.copy", "copy.deepcopy", "functools.partial", "torch.compile"}
_NOTHING: Classes = frozenset()
Callers = dict[ast.AST, tuple[Scope, ast.Call]]
"""For some functions, the one call of each that matters."""


@dataclass
class Origin:
    classes: set[Class] = field(default_factory=set)
    """The project's module classes that it may be."""
    bases: set[Class] = field(default_factory=set)
    """Those for which any subclass may stand."""
    missing: str = ""
    """A module that it comes from, and that was not found."""
    lost: str = ""
    """The code of a call that it comes from, and that could not be followed."""
    is_from_outside: bool = False
    is_of_torch: bool = False
    """Whether it may be one of torch's layers or functions, or a graph that is traced again."""
    calls: set[ast.Call] = field(default_factory=set)
    """The calls that pass it on as an argument."""

    @property
    def cause(self) -> str:
        """Why its class cannot be known, as a clause. It is empty where nothing in the project could change that."""
        if self.missing:
            return f"it comes from `{self.missing}`, which was not found"
        return f"it comes from {self.lost}, which cannot be followed" if self.lost and not self.is_of_torch else ""


def origin_of(symbols: Symbols, scope: Scope, node: ast.expr, callers: Callers) -> Origin:
    search = _Search(symbols, callers)
    with suppress(Exhausted):
        search.note(search.of(scope, node))
    found = search.origin
    if not (found.classes or found.bases or found.is_from_outside):
        found.lost = found.lost or syntax.quoted(node)
    return found


def origin_of_child(symbols: Symbols, parent: Class, name: str, callers: Callers) -> Origin:
    search = _Search(symbols, callers)
    with suppress(Exhausted):
        search.note(search.held_by(parent, name))
    return search.origin


def missing_module(symbols: Symbols, scope: Scope, name: str) -> str:
    """The shortest part of a library's dotted name that cannot be imported, or nothing."""
    parts = name.split(".")
    if parts[0] in libraries.NEVER_READ or libraries.is_known_by_name(name):
        return ""
    for end in range(1, max(len(parts), 2)):
        location = symbols.project.locate(scope, ".".join(parts[:end]))
        if location is None or (symbols.project.file_of(location) and not symbols.project.load(scope, location)):
            return ".".join(parts[:end])
        if location.installed:
            break
    return ""


def missing_base(symbols: Symbols, cls: Class) -> str:
    """The module that one of its bases comes from, if that cannot be imported."""
    bases = ((each.scope, base.name) for each in cls.mro for base in each.bases if isinstance(base, Library))
    return next(filter(None, (missing_module(symbols, *base) for base in bases)), "")


class _Search(Receivers):
    def __init__(self, symbols: Symbols, callers: Callers) -> None:
        super().__init__(symbols)
        self.origin = Origin()
        self._callers = dict(callers)
        self._allowance = Allowance(symbols.project.files)
        self._read: set[object] = set()
        self._is_indirect = False
        """Whether it follows an argument of a library's function, which may or may not be what that returns."""

    def note(self, found: Classes) -> None:
        self.origin.classes.update(filter(_is_own_model, filter(None, found)))
        unread = (missing_base(self._symbols, cls) for cls in found if cls and not cls.has_forward)
        self.origin.missing = self.origin.missing or max(unread, default="")

    def held_by(self, parent: Class, name: str) -> Classes:
        """What a class assigns to an attribute, or adds to it."""
        calls = ((cls.scope, each) for cls in parent.mro if name in cls.members_used for each in syntax.walk(cls.node))
        added = [
            self._all(scope, call.args[-1:])
            for scope, call in calls
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
            if call.func.attr in ("append", "add_module", "extend") and last_name(call.func.value) == name
        ]
        return self._held(frozenset([parent]), name).union(*added)

    def _of_parameter(self, scope: Scope, function: ast.FunctionDef | ast.Lambda, parameter: ast.arg) -> Classes:
        is_method = isinstance(syntax.parent(scope.file, function), ast.ClassDef)
        is_bound = is_method and "staticmethod" not in decorator_names(function)
        if is_bound and parameter.arg == self_name(function):
            return super()._of_parameter(scope, function, parameter)
        written = ast.unparse(parameter.annotation) if parameter.annotation else ""
        if self._is_indirect and not _NAMES_A_MODEL.search(written or parameter.arg.rpartition("_")[2]):
            return _NOTHING
        found, calls = _NOTHING, [self._callers[function]] if function in self._callers else []
        if not calls and isinstance(function, ast.FunctionDef):
            every = calls_of(self._symbols, scope.root, scope, function)
            calls = [(home, call) for home, call in every if not is_test_file(home.file.path, home.root)]
        for home, call in calls:
            self.origin.calls.add(call)
            bound = bind_call(function.args, call, skipped=int(is_bound))
            found |= self._all(home, [bound.given[parameter.arg]] if parameter.arg in bound.given else bound.extra)
        self.origin.is_from_outside |= not calls
        if not (found and all(found)):
            self._annotated(scope, parameter.annotation)
        return found

    def _of_definition(self, value: Value | None) -> Classes:
        if isinstance(value, Function):
            return self.returned_by(value)
        if isinstance(value, Namespace):
            scope = self._symbols.project.load(value.importer, value.location)
            return self._members(scope) if scope and not scope.installed else frozenset([None])
        if isinstance(value, Library):
            self.origin.is_of_torch |= value.name.startswith(("torch.nn", *entry_points.MAKING_A_GRAPH))
        if isinstance(value, Variable) and (key := (value.scope, value.name)) not in self._read:
            self._read.add(key)
            for scope, entry in self._registered(value):
                self.note(self.of(scope, entry) if isinstance(entry, ast.expr) else self._of_definition(entry))
        return super()._of_definition(value)

    def _of_attribute(self, scope: Scope, node: ast.Attribute) -> Classes:
        value = None if node.attr == "__dict__" else resolved(self._symbols, scope, node)
        if isinstance(value, Library):
            self._note_missing(scope, value)
        return self._of_definition(value) if value else super()._of_attribute(scope, node)

    def _of_call(self, scope: Scope, call: ast.Call) -> Classes:
        callee = resolved(self._symbols, scope, call.func)
        owner = resolved(self._symbols, scope, call.func.value) if isinstance(call.func, ast.Attribute) else None
        if isinstance(owner, Class) and _is_own_model(owner):
            self.origin.bases.add(owner)
        if isinstance(callee, Function) and not callee.scope.installed:
            self._callers.setdefault(callee.node, (scope, call))
            found = self.returned_by(callee)
            if not (found and all(found)):
                self._annotated(callee.scope, getattr(callee.node, "returns", None))
            return found
        if isinstance(callee, Class) and callee.lineage & libraries.SHARDING_WRAPPERS:
            return self._all(scope, [*call.args, *(each.value for each in call.keywords)][:1])
        if isinstance(callee, (Library, Function)):
            return self._of_foreign_call(scope, call, callee.name if isinstance(callee, Library) else "")
        return super()._of_call(scope, call)

    def _of_foreign_call(self, scope: Scope, call: ast.Call, name: str) -> Classes:
        given = [*call.args, *(each.value for each in call.keywords)]
        if name in ("builtins.getattr", "builtins.vars"):
            return self._all(scope, given[:1])
        if name in ("builtins.globals", "builtins.locals", "builtins.eval"):
            return self._members(scope)
        if name == "importlib.import_module" and given and (found := self._imported(scope, given[0])):
            return found
        if name in _HANDING_ON or name.endswith("Parallel"):
            return self._all(scope, given[:1])
        if libraries.is_module_class(name) or name in entry_points.MAKING_A_GRAPH:
            self.origin.is_of_torch = True
            return self._all(scope, given) if name in libraries.CONTAINERS else _NOTHING
        before, outer, self._is_indirect = self._findings(), self._is_indirect, True
        found = frozenset(each for each in self._all(scope, given) if each and each.is_module)
        self._is_indirect = outer
        if not (found or outer) and self._findings() == before:
            self._note_missing(scope, Library(name))
            self.origin.lost = self.origin.lost or syntax.quoted(call)
        return found or frozenset([None])

    def _findings(self) -> tuple[object, ...]:
        known = self.origin
        return len(known.classes), len(known.bases), known.is_from_outside, known.is_of_torch, known.missing

    def _note_missing(self, scope: Scope, value: Library) -> None:
        if value.name and not self._is_indirect:
            self.origin.missing = self.origin.missing or missing_module(self._symbols, scope, value.name)

    def _annotated(self, scope: Scope, annotation: ast.expr | None) -> None:
        self.origin.bases.update(filter(_is_own_model, classes_in(read_hint(self._symbols, annotation, scope))))

    def _members(self, scope: Scope) -> Classes:
        """What may be taken from a module by name."""
        if scope in self._read:
            return _NOTHING
        self._read.add(scope)
        found = _NOTHING
        for name, bindings in scope.bindings.items():
            for statement, _ in bindings if name == "*" else ():
                assert isinstance(statement, ast.ImportFrom)
                found |= self._of_definition(self._symbols.module(statement.module or "", statement.level, scope))
            if isinstance(value := self._symbols.lookup(scope, name), Class):
                found |= {value}
            elif isinstance(value, Function) and not value.scope.installed:
                found |= _made_by(self._symbols, value)
        return found

    def _imported(self, scope: Scope, name: ast.expr) -> Classes:
        """The classes of the modules whose names begin as an expression does, as `f"models.{name}"`."""
        start = next((each.value for each in syntax.walk(name) if isinstance(each, ast.Constant)), None)
        dotted = re.sub(r"\.?\w*[%{].*|\.$", "", start) if isinstance(start, str) else ""
        project = self._symbols.project
        location = project.locate(scope, dotted.lstrip("."), len(dotted) - len(dotted.lstrip("."))) if dotted else None
        if location is None or location.installed:
            return _NOTHING
        paths = (each for each in project.files.project_files(scope.root) if each.is_relative_to(location.stem))
        scopes = map(project.module_in, self._allowance.admitted([*paths, *filter(None, [project.file_of(location)])]))
        return frozenset(cls for each in scopes if each for cls in self._symbols.module_classes(each))

    def _registered(self, table: Variable) -> Iterator[tuple[Scope, Value | ast.expr]]:
        """What is put into a global, directly or by the functions and classes of its module that name it."""
        home, words = table.scope, {table.name}
        if home.installed or not isinstance(table.expression, (ast.Dict, ast.List, ast.Call)):
            return
        for name, bindings in home.bindings.items():
            definition = bindings[-1].statement
            if isinstance(definition, (ast.FunctionDef, ast.ClassDef)) and _writes(definition, table.name):
                words.add(name)
        project = self._symbols.project
        for scope in scopes_where(project, home, words, lambda u: any(map(u.uses.mentions, words)), with_tests=False):
            for node in syntax.walk(scope.file.tree):
                yield from ((scope, each) for each in self._entries(scope, node, words))

    def _entries(self, scope: Scope, node: ast.AST, words: set[str]) -> list[Value | ast.expr]:
        """What one statement registers, if it goes through one of some names."""

        def is_named(nodes: Iterable[ast.expr]) -> bool:
            return any(words & _names_in(each) for each in nodes)

        given: list[ast.expr] = []
        if isinstance(node, ast.FunctionDef) and is_named(node.decorator_list):
            return [Function(node, scope)]
        if isinstance(node, ast.ClassDef) and is_named(node.decorator_list):
            return [self._symbols.class_of(node, scope)]
        if isinstance(node, ast.ClassDef) and is_named([*node.bases, *(each.value for each in node.keywords)]):
            self.origin.bases.update(filter(_is_own_model, [self._symbols.class_of(node, scope)]))
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and is_named([node.value]):
            given = [*node.value.args, *(each.value for each in node.value.keywords)]
        elif isinstance(node, ast.Assign) and is_named(t.value for t in node.targets if isinstance(t, ast.Subscript)):
            given = [node.value]
        return [each for each in given if self._names_a_definition(scope, each)]

    def _names_a_definition(self, scope: Scope, node: ast.expr) -> bool:
        """A parameter does not: it belongs to the function that registers."""
        names = (each for each in syntax.walk(node) if isinstance(each, (ast.Name, ast.Attribute)))
        return any(isinstance(resolved(self._symbols, scope, each), (Class, Function)) for each in names)


def _is_own_model(cls: Class) -> bool:
    return cls.is_module and not cls.scope.installed and not is_test_file(cls.scope.file.path, cls.scope.root)


def _made_by(symbols: Symbols, function: Function) -> Classes:
    return frozenset(filter(None, Receivers(symbols).returned_by(function)))


def _writes(definition: ast.AST, table: str) -> bool:
    uses = uses_of(definition)
    is_set = any(name.endswith(f"{table}[]") for name in uses.writes)
    return is_set or any(uses.calls_name(f"{table}.{each}") for each in ("append", "setdefault", "update", "register"))


def _names_in(node: ast.expr) -> set[str]:
    """The parts of a dotted name, or of the one that is called."""
    if isinstance(node, ast.Call):
        return _names_in(node.func)
    return {node.attr, *_names_in(node.value)} if isinstance(node, ast.Attribute) else {last_name(node)}
