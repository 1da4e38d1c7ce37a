"""Resolves global names to classes, functions and library names, across files and without evaluating anything."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import TYPE_CHECKING

from fxlint.budget import MAX_UNITS_OF_HEIRS, Exhausted
from fxlint.index.search import Allowance, paths_reaching
from fxlint.index.units import Unit
from fxlint.index.uses import Import, ends_in
from fxlint.knowledge import libraries
from fxlint.program.classes import Class, decorator_names, last_name, named_tuple_definition
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.source import syntax
from fxlint.source.project import Location, Project
from fxlint.source.scope import Binding, Scope, flattened
from fxlint.store import Answer, answer, cyclic_answer

if TYPE_CHECKING:
    from fxlint.program.references import References


class Variable(Value):
    """A global that an assignment defines. Only the tracer can tell its value."""

    __slots__ = ("name", "scope")

    def __init__(self, name: str, scope: Scope) -> None:
        self.name = name
        self.scope = scope

    @property
    def origin(self) -> Answer | None:
        """What an answer about it rests on."""
        return self.scope.origin

    @property
    def expression(self) -> ast.expr | None:
        """What is assigned, if it is assigned once and never rebound."""
        bindings = self.scope.bindings[self.name]
        statement = bindings[-1].statement
        if len(bindings) > 1 or self.name in self.scope.rebound_globals:
            return None
        if isinstance(statement, ast.Assign) and all(isinstance(target, ast.Name) for target in statement.targets):
            return statement.value
        if isinstance(statement, ast.Assign):
            target = next((each for each in syntax.names_in(statement, ast.Store) if each.id == self.name), None)
            return target and syntax.assigned_to(self.scope.file, target)
        return statement.value if isinstance(statement, ast.AnnAssign) else None


class Symbols:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.store = project.store

    @cached_property
    def references(self) -> References:
        from fxlint.program.references import References

        return References(self)

    @cyclic_answer
    def lookup(self, scope: Scope, name: str) -> Value | None:
        """What a global or builtin name means in a module."""
        if bindings := scope.bindings.get(name):
            return self._bound(scope, name, bindings)
        if "*" in scope.bindings and (found := self._starred(scope, name)):
            return found
        return Library(f"builtins.{name}") if hasattr(builtins, name) else None

    def resolve(self, node: ast.expr, scope: Scope) -> Value | None:
        """What a dotted name means at the top level of a module."""
        if isinstance(node, ast.Name):
            return self.lookup(scope, node.id)
        if isinstance(node, ast.Attribute) and (base := self.resolve(node.value, scope)):
            return self.member(base, node.attr)
        if isinstance(node, ast.Call) and (definition := named_tuple_definition(node)):
            cls = self.class_of(definition, scope)
            return cls if cls.is_record else None
        return None

    def library_name(self, node: ast.expr, scope: Scope) -> str | None:
        found = self.resolve(node, scope)
        return found.name if isinstance(found, Library) else None

    def member(self, base: Value, name: str) -> Value | None:
        if isinstance(base, Library):
            return Library(libraries.canonical(f"{base.name}.{name}"))
        if isinstance(base, Class) and (definer := base.definer(name)):
            statement = definer.bindings[name][-1].statement
            return self.class_of(statement, definer.scope) if isinstance(statement, ast.ClassDef) else base.method(name)
        if not isinstance(base, Namespace):
            return None
        dotted = libraries.canonical(f"{base.name}.{name}")
        if libraries.is_known_by_name(dotted):
            return Library(dotted)
        scope = self.project.load(base.importer, base.location)
        if scope and name in scope.bindings and (found := self.lookup(scope, name)):
            return found
        location = self.project.child(base.importer, base.location, name)
        if scope and "*" in scope.bindings and not hasattr(builtins, name):
            # Of all that `import *` brings, only a submodule's own names are likely to hide it.
            source = self.project.load(base.importer, location) if location else scope
            is_offered = source and (source is scope or name in source.bindings)
            if is_offered and (found := self.lookup(scope, name)):
                return found
        return Namespace(dotted, location, base.importer) if location else Library(dotted)

    @answer
    def class_of(self, node: ast.ClassDef, scope: Scope) -> Class:
        return Class(node, scope, self.resolve)

    @answer
    def classes_in(self, scope: Scope) -> list[Class]:
        """Every class of a file, those inside functions and other classes included."""
        return [self.class_of(node, scope) for node in _classes_below(scope.file.tree.body)]

    def module_classes(self, scope: Scope) -> list[Class]:
        """The module classes of a file whose code a tracer may enter."""
        candidates = [cls for cls in self.classes_in(scope) if cls.node.bases]
        return [cls for cls in candidates if cls.is_module and not cls.lineage & libraries.OPAQUE_TO_THE_PIPELINE]

    def subclasses(self, base: Class, asker: Scope) -> list[Class]:
        """The project's classes that derive from `base`, at any depth. Raises Exhausted."""
        found = self._subclasses(base, base.scope if base.scope.root == asker.root else asker)
        if isinstance(found, str):
            raise Exhausted(found)
        return found

    @answer
    def family(self, cls: Class) -> list[Class]:
        """A class, its subclasses in the project, and the bases of all of them. Raises Exhausted."""
        return list(dict.fromkeys(member for each in (cls, *self.subclasses(cls, cls.scope)) for member in each.mro))

    @answer
    def _subclasses(self, base: Class, asker: Scope) -> list[Class] | str:
        """A limit is given by its name, so that it is remembered too."""
        project, found = self.project, [base]
        allowance = Allowance(project.files, MAX_UNITS_OF_HEIRS, "beside the subclasses of one class")
        for known in found:
            deriving = paths_reaching(project, asker, known.name, known.scope, partial(_may_derive, known.name))
            try:
                new = allowance.admitted(path for path in deriving if path not in allowance.paths)
            except Exhausted as limit:
                return str(limit)
            for scope in filter(None, map(project.module_in, new)):
                found += [cls for cls in self.classes_in(scope) if cls is not base and base in cls.mro]
        return found[1:]

    def imported(self, statement: ast.Import | ast.ImportFrom, alias: ast.alias, scope: Scope) -> Value | None:
        """What one name of an import statement binds."""
        if isinstance(statement, ast.Import):
            return self.bound_by(Import(alias.name, "", alias.asname or "", 0), scope)
        return self.bound_by(Import(statement.module or "", alias.name, alias.asname or "", statement.level), scope)

    def bound_by(self, imported: Import, scope: Scope) -> Value | None:
        """Like `imported`, for an import as the index has it."""
        if not imported.name:
            return self.module(imported.module if imported.alias else imported.bound, 0, scope)
        known = libraries.canonical(f"{imported.module}.{imported.name}")
        if libraries.is_known_by_name(known) and not imported.level:
            return Library(known)
        return self.member(self.module(imported.module, imported.level, scope), imported.name)

    def module(self, dotted: str, level: int, scope: Scope) -> Value:
        if not level and dotted.partition(".")[0] in ("torch", "numpy", "typing"):
            return Library(dotted)
        location = self.project.locate(scope, dotted, level)
        if level:
            package = scope.name.split(".")
            kept = len(package) - level + (scope.file.path.stem == "__init__")
            dotted = ".".join([*package[: max(kept, 0)], *filter(None, [dotted])])
        if location is None or (location.installed and dotted.partition(".")[0] in libraries.NEVER_READ):
            return Library(dotted)
        return Namespace(dotted, location, scope)

    @answer
    def top_level_imports(self, scope: Scope) -> list[tuple[str, str, int]]:
        """Each name that an unconditional import binds, with the dotted name that it stands for and its row."""
        found, unconditional = [], set(scope.file.tree.body)
        for name, bindings in scope.bindings.items():
            statement, alias = bindings[-1]
            if alias and statement in unconditional:
                target = alias.name if alias.asname else name
                if isinstance(statement, ast.ImportFrom):
                    target = libraries.canonical(f"{'.' * statement.level}{statement.module}.{alias.name}")
                found.append((name, target, statement.lineno))
        return found

    @answer
    def wrapped_names(self, scope: Scope) -> dict[str, ast.expr]:
        """The globals that `torch.fx.wrap` replaces, each with the expression that asks for it.

        A wrap holds only in the module that calls it: a function imported by name arrives unwrapped.
        """
        return dict(self._wraps(scope))

    def is_wrapped(self, function: Function | None) -> bool:
        """In its own module, whatever name it is called by."""
        return bool(function and not function.owner and function.name in self.wrapped_names(function.scope))

    @answer
    def wrapped_methods(self, scope: Scope) -> list[tuple[str, ast.expr]]:
        """The methods that `torch.fx.wrap` is applied to, though it can only replace a global."""
        methods = [method for cls in self.classes_in(scope) for method in cls.methods]
        found = [(method.name, d) for method in methods for d in method.decorator_list if self._is_wrap(d, scope)]
        for name, node in self.wrapped_names(scope).items():
            is_method = any(method.name == name.rpartition(".")[2] for method in methods)
            is_member = isinstance(node, ast.Call) and isinstance(node.args[0], ast.Attribute)
            if (is_method or is_member) and "*" not in scope.bindings and self.lookup(scope, name) is None:
                found.append((name, node))
        return found

    def is_declared_leaf(self, definition: Function | Class) -> bool:
        """Whether the project has told its own tracer to leave a function or module class alone."""
        scope = definition.scope
        return definition.name in self._registered_leaves(scope) or self.is_named_leaf(
            f"{scope.name}.{definition.name}"
        )

    @answer
    def _registered_leaves(self, scope: Scope) -> frozenset[str]:
        calls = [s.value for s in scope.file.tree.body if isinstance(s, ast.Expr) and isinstance(s.value, ast.Call)]
        declared = [(last_name(call), last_name(call.args[0])) for call in calls if call.args]
        declared += [
            (decorator, name)
            for name, bindings in scope.bindings.items()
            for decorator in decorator_names(bindings[-1].statement)
        ]
        patterns = self.project.options.leaf_decorators
        return frozenset(name for how, name in declared if any(fnmatchcase(how, p) for p in patterns))

    def is_named_leaf(self, dotted: str) -> bool:
        return fits(dotted, self.project.options.leaf_names)

    def _is_wrap(self, node: ast.expr, scope: Scope) -> bool:
        # Resolving a name may parse another file, so only what could be the function is resolved.
        aliases = [b.alias.name if b.alias else "wrap" for b in scope.bindings.get(last_name(node), ())]
        return "wrap" in (last_name(node), *aliases) and self.library_name(node, scope) == "torch.fx.wrap"

    def _wraps(self, scope: Scope) -> Iterator[tuple[str, ast.expr]]:
        looped: dict[str, list[ast.expr]] = {}
        for statement in flattened(scope.file.tree.body):
            if isinstance(statement, ast.For) and isinstance(statement.iter, (ast.Tuple, ast.List)):
                looped[last_name(statement.target)] = statement.iter.elts
            elif isinstance(statement, ast.FunctionDef):
                yield from ((statement.name, d) for d in statement.decorator_list if self._is_wrap(d, scope))
            elif isinstance(statement, (ast.Expr, ast.Assign)):
                call = statement.value
                if isinstance(call, ast.Call) and len(call.args) == 1 and self._is_wrap(call.func, scope):
                    for argument in looped.get(last_name(call.args[0]), call.args):
                        if isinstance(argument, ast.Constant):
                            yield str(argument.value), call
                        else:
                            function = self.resolve(argument, scope)
                            yield (function.name if isinstance(function, Function) else last_name(argument)), call

    def _starred(self, scope: Scope, name: str) -> Value | None:
        """What `import *` gives a module under a name."""
        for source in self._star_sources(scope):
            if isinstance(source, Location):
                other = self.project.load_if_mentions(scope, source, name)
                if other and name in other.bindings and (found := self.lookup(other, name)):
                    return found
            elif not hasattr(builtins, name):
                guess = libraries.canonical(f"{source.name}.{name}")
                if libraries.is_known_by_name(guess) or (source.name == "typing" and name[0].isupper()):
                    return Library(guess)
        return None

    @answer
    def _star_sources(self, scope: Scope) -> list[Location | Library]:
        """What a module takes every name from, directly or not, the latest first."""
        found: dict[object, Location | Library] = {}

        def follow(importer: Scope) -> None:
            for statement, _ in reversed(importer.bindings.get("*", ())):
                assert isinstance(statement, ast.ImportFrom)
                source = self.module(statement.module or "", statement.level, importer)
                if isinstance(source, Library):
                    found.setdefault(source.name, source)
                elif isinstance(source, Namespace) and source.location not in found:
                    found[source.location] = source.location
                    if other := self.project.load_if_starred(importer, source.location):
                        follow(other)

        follow(scope)
        return list(found.values())

    def _bound(self, scope: Scope, name: str, bindings: list[Binding]) -> Value | None:
        statement, alias = bindings[-1]
        if isinstance(statement, ast.FunctionDef):
            return Function(statement, scope)
        if isinstance(statement, ast.ClassDef):
            return self.class_of(statement, scope)
        if alias and isinstance(statement, (ast.Import, ast.ImportFrom)):
            return self.imported(statement, alias, scope)
        value = statement.value if isinstance(statement, (ast.Assign, ast.AnnAssign)) else None
        if isinstance(value, ast.Call) and len(value.args) == 1 and last_name(value) == "wrap":
            value = value.args[0]  # torch.fx.wrap returns its argument
        if isinstance(value, ast.Call) and (library := _imported_lazily(statement, value, name)):
            return library
        if isinstance(value, ast.Name) and value.id == name and len(bindings) > 1:
            return self._bound(scope, name, bindings[:-1])
        is_bound_once = len(bindings) == 1 and name not in scope.rebound_globals
        if isinstance(value, (ast.Name, ast.Attribute, ast.Call)) and is_bound_once:
            return self.resolve(value, scope) or Variable(name, scope)
        return Variable(name, scope)


def fits(dotted: str, patterns: tuple[str, ...]) -> bool:
    """Whether a glob pattern matches a name, with its module or without."""
    if not patterns:
        return False
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in (dotted, dotted.rpartition(".")[2]))


def _classes_below(body: list[ast.stmt]) -> Iterator[ast.ClassDef]:
    for statement in flattened(body):
        if type(statement) is ast.ClassDef:
            yield statement
        if type(statement) is ast.ClassDef or type(statement) is ast.FunctionDef:
            yield from _classes_below(statement.body)


def _imported_lazily(statement: ast.stmt, call: ast.Call, name: str) -> Library | None:
    """What `importlib.import_module("einops")` gives, or a project's own helper for optional imports."""
    if "import" not in last_name(call) or not isinstance(statement, ast.Assign):
        return None
    target = statement.targets[0]
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    parts = [node.value for node in given if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    is_first = last_name(target.elts[0] if isinstance(target, ast.Tuple) else target) == name
    if not (is_first and parts and parts[0].partition(".")[0] in libraries.NEVER_READ):
        return None
    return Library(libraries.canonical(".".join([parts[0], *(part for part in parts[1:] if part.isidentifier())])))


def _may_derive(base: str, unit: Unit) -> bool:
    """Whether a unit derives from a class, or gives it another name from which the file may."""
    uses = unit.uses
    if uses.derives and ends_in(uses.bases, base):
        return True
    if unit.top_level_name:
        return False
    return ends_in(uses.reads, base) or any(each.name == base and each.alias for each in uses.imports)
