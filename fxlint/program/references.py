"""What a definition can reach by name, read from the index at a small part of the cost of running it.

The *reading* of a class, function or global lists the definitions that its names resolve to. Each question follows
readings until one settles it. With

    def make_tables(): return EmbeddingBagCollection(...)
    class Net(nn.Module):
        def __init__(self): self.tables = make_tables()

`may_hold_lookup(Net)` goes from `Net` to `Net.__init__` to `make_tables`, which names a lookup.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from fnmatch import translate
from typing import NamedTuple

from fxlint.index.search import project_imports
from fxlint.index.uses import LAMBDA, Uses, last_part, own_members, own_uses, uses_of
from fxlint.knowledge import libraries, operations
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.program.hints import Hint, read_hint
from fxlint.program.symbols import Symbols, Variable
from fxlint.source.scope import Scope, flattened
from fxlint.store import answer

Definition = Class | Function | Variable
_RESTRUCTURING_CALLS = operations.ALL_CHANGING_METHODS | {"super", "setattr", "delattr", "add_module", "__init__"}
_STATE_OF_A_TENSOR = ("data", "requires_grad")


class _Reading(NamedTuple):
    mentions: list[Definition]
    methods: list[Function]
    """Those that it takes from `self` or from a class."""
    is_suspect: bool
    """Whether it could bring a lookup into a model."""
    is_maker: bool
    """Whether it could make a module, a tensor or a function."""


class References:
    def __init__(self, symbols: Symbols) -> None:
        self.store = symbols.store
        self._symbols = symbols
        self._words: dict[str, bool] = {}
        self._lookup_name = re.compile("|".join(map(translate, symbols.project.options.lookup_names)) or "(?!)")

    def only_computes(self, function: Function) -> bool:
        """Whether a function makes no module, tensor or function, and nor does anything that it names."""
        return self._only_computes(function.node, function.scope)

    def may_restructure(self, function: Function) -> bool:
        """Whether a function could set an attribute or fill a container, as one that initializes weights does not."""
        return self._may_restructure(function.node, function.scope)

    @answer
    def may_hold_lookup(self, start: Class) -> bool:
        """Whether a class could have a lookup below it. Raises Exhausted.

        What only `forward` reaches is not read. Of installed packages, and of a project that never imports TorchRec,
        only the constructors of module classes are, with the functions that they name and those beside them.
        """
        is_near = start.scope.installed or project_imports(self._symbols.project, start.scope, "torchrec")
        # What one search learns of the definitions on its way spares the next, or all would take quadratic time.
        question = self, "leads to a lookup", start.scope.root, is_near
        users: dict[Definition, Definition | None] = {start: None}
        found: list[Definition] = [start]
        for each in found:
            known = self.store.recall((question, each))
            if known is False:
                continue
            if known or self._reading_by_methods(each).is_suspect:
                way: Definition | None = each
                while way:
                    self._remember((question, way), True)
                    way = users[way]
                return True
            for other in self._next_to(each, start, is_near):
                if other not in users:
                    users[other] = each
                    found.append(other)
        for each in found:
            self._remember((question, each), False)
        return False

    def names_lookup(self, word: str) -> bool:
        """Whether an identifier is one of the configured `lookup-names`, or its private form or plural."""
        if word not in self._words:
            forms = word.lstrip("_"), word.lstrip("_").removesuffix("s")
            self._words[word] = any(map(self.is_lookup_name, forms))
        return self._words[word]

    def is_lookup_name(self, name: str) -> bool:
        """Whether it fits one of the configured `lookup-names`."""
        return bool(self._lookup_name.match(name))

    def _remember(self, key: object, value: bool) -> None:
        if self.store.recall(key) is None:
            self.store.remember(key, value, self.store.current)

    @answer
    def _only_computes(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> bool:
        return not any(self._reading(each).is_maker for each in self._nearest_first(Function(node, scope)))

    @answer
    def _may_restructure(self, node: ast.FunctionDef | ast.Lambda, scope: Scope) -> bool:
        reached = (each for each in self._nearest_first(Function(node, scope)) if not isinstance(each, Class))
        return any(_restructures(_uses(each)) for each in reached)

    def _next_to(self, definition: Definition, start: Class, is_near: bool) -> list[Definition]:
        """Classes come first, since they often settle the matter before any method is read."""
        reading = self._reading_by_methods(definition)
        if definition.scope.installed or not is_near:
            named = [other for other in reading.mentions if _may_make_modules(other, definition)] + reading.methods
        else:
            named = reading.mentions + reading.methods
            if isinstance(definition, Class) and definition.is_module:
                named += _apart_from_forward(definition)
        if is_near and isinstance(definition, Class):
            bases = self._models_given_to(definition)
            named += [heir for base in bases for heir in self._symbols.subclasses(base, start.scope)]
        return sorted(named, key=lambda other: not isinstance(other, Class))

    def _nearest_first(self, start: Definition) -> Iterator[Definition]:
        """Each is read only when it is asked for, so that an early answer spares parsing what lies behind it."""
        found, seen = [start], {start}
        for definition in found:
            yield definition
            new = [each for each in self._reading(definition).mentions if each not in seen]
            found += new
            seen.update(new)

    def _reading_by_methods(self, definition: Definition) -> _Reading:
        """A module class is read without its methods, which have readings of their own."""
        if isinstance(definition, Class) and definition.is_module:
            return self._reading_of_head(definition)
        return self._reading(definition)

    @answer
    def _reading_of_head(self, cls: Class) -> _Reading:
        reading = self._read(cls, own_uses(cls.node)._replace(defines=frozenset()))
        return reading._replace(methods=_entry_points(cls) + reading.methods)

    @answer
    def _reading(self, definition: Definition) -> _Reading:
        return self._read(definition, _uses(definition))

    def _read(self, definition: Definition, uses: Uses) -> _Reading:
        scope, names = definition.scope, uses.names
        local = {each.bound: self._symbols.bound_by(each, scope) for each in sorted(uses.imports)}
        found: dict[Value, None] = dict.fromkeys(filter(None, local.values()))
        members: list[tuple[Class, str]] = []
        has_star = "*" in scope.bindings
        for name in sorted(names):
            first, _, rest = name.partition(".")
            if not (first in scope.bindings or first in local or (has_star and first.isidentifier())):
                continue
            if head := local.get(first) or self._symbols.lookup(scope, first):
                found[self._member(head, rest.split("."))] = None
                if rest and isinstance(head, Class):
                    members.append((head, rest.partition(".")[0]))
        if isinstance(definition, Function) and definition.owner:
            members += [(definition.owner, name) for name in sorted(own_members(names))]
        is_suspect = any(map(self.names_lookup, (definition.name, *uses.words)))
        return _Reading(
            mentions=[value for value in found if isinstance(value, (Class, Function, Variable))],
            methods=[method for cls, name in dict.fromkeys(members) if (method := cls.method(name))],
            is_suspect=is_suspect or any(map(is_lookup_class, (definition, *found))),
            is_maker=LAMBDA in uses.defines or scope.installed or any(map(_is_maker, found)),
        )

    def _member(self, value: Value, names: list[str]) -> Value:
        for name in names:
            is_package = isinstance(value, Namespace) or (isinstance(value, Library) and _is_torchrec_package(value))
            if not (is_package and name.isidentifier()):
                break
            value = self._symbols.member(value, name) or value
        return value

    @answer
    def _models_given_to(self, cls: Class) -> list[Class]:
        """The module classes that its annotations name, any subclass of which could be passed in their place."""
        hints = (read_hint(self._symbols, node, cls.scope) for node in _annotations(cls))
        return [base for hint in hints for base in _modules_in(hint)]


def _may_make_modules(definition: Definition, user: Definition) -> bool:
    if isinstance(definition, Class):
        return definition.is_module
    return (
        isinstance(user, Class)
        or (isinstance(user, Function) and user.owner is not None)
        or (definition.scope.installed and not user.scope.installed)
        or user.scope is definition.scope
    )


def _is_torchrec_package(value: Library) -> bool:
    return value.name.partition(".")[0] == "torchrec" and not libraries.is_known_by_name(value.name)


def is_lookup_class(value: Value) -> bool:
    if isinstance(value, Class):
        return not value.lineage.isdisjoint(libraries.LOOKUPS)
    return isinstance(value, Library) and value.name in libraries.LOOKUPS


def _uses(definition: Definition) -> Uses:
    node = definition.expression if isinstance(definition, Variable) else definition.node
    return uses_of(node or ast.Pass())


def _restructures(uses: Uses) -> bool:
    for target in (*uses.writes, *uses.deletes):
        if not target.isidentifier() and last_part(target) not in _STATE_OF_A_TENSOR:
            return True
    for callee in uses.calls:
        holder, _, name = callee.rpartition(".")
        if holder == "self" or name in _RESTRUCTURING_CALLS or name.startswith(("register_", "__setattr__")):
            return True
    return False


def _entry_points(cls: Class) -> list[Function]:
    """Its own constructor, and the methods that an inherited constructor may call."""
    names = [each.name for each in cls.methods if each.name != "forward"]
    wanted = (name for name in names if name.endswith("init__") or any(name in b.members_used for b in cls.mro[1:]))
    return [method for name in wanted if (method := cls.own_method(name))]


def _apart_from_forward(cls: Class) -> list[Function]:
    """The methods that something other than its own `forward` must be there to call."""
    methods = {each.name: method for each in cls.methods if (method := cls.own_method(each.name))}
    pending = [methods.pop("forward", None)]
    for method in pending:
        if method:
            pending += [methods.pop(name, None) for name in own_members(uses_of(method.node).names)]
    return list(methods.values())


def _is_maker(value: Value) -> bool:
    if isinstance(value, Library):
        return value.name.partition(".")[0] not in sys.stdlib_module_names
    return isinstance(value, (Class, Namespace))


def _annotations(cls: Class) -> Iterator[ast.expr | None]:
    statements = list(cls.node.body)
    for method in cls.methods:
        if method.name == "__init__":
            statements += flattened(method.body)
            yield from (parameter.annotation for parameter in (*method.args.args, *method.args.kwonlyargs))
    yield from (statement.annotation for statement in statements if isinstance(statement, ast.AnnAssign))


def _modules_in(hint: Hint | None) -> Iterator[Class]:
    if hint and hint.name != "type":
        if hint.cls and hint.cls.is_module:
            yield hint.cls
        for argument in hint.args:
            yield from _modules_in(argument)
