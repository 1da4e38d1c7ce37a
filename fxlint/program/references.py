"""What a definition can reach by name, read from its text at a small part of the cost of running it."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase

from fxlint.knowledge import libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.program.hints import Hint, read_hint
from fxlint.program.symbols import Symbols, Variable
from fxlint.source import syntax
from fxlint.source.scope import Scope, flattened

Definition = Class | Function | Variable
_DOTTED_NAME = re.compile(r"[^\W\d][\w.]*")
_PROSE = re.compile(r'""".*?"""|^ *#[^\n]*', re.DOTALL | re.MULTILINE)
_RESTRUCTURING = re.compile(
    r"(\.(?!data\b|requires_grad\b)\w+|\]) *(: [^=\n]+)?[-+|,]?= |self\.\w+(, |\()|super\(|setattr|add_module|register_"
    r"|\.(append|extend|insert|update|add|setdefault|pop|remove|clear|__init__)\("
)
_IMPORT = re.compile(r"^\s*(from \S+ )?import ", re.MULTILINE)


class References:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._mentioned: dict[Definition, list[Definition]] = {}
        self._harmless: set[Definition] = set()
        """The definitions from which no lookup can be reached."""
        self._suspects: set[Definition] = set()
        """The definitions that could bring a lookup into a model."""
        self._makers: set[Definition] = set()
        """The definitions that could make a module, a tensor or a function."""
        self._computing: dict[ast.AST, bool] = {}
        self._restructuring: dict[ast.AST, bool] = {}
        self._given: dict[Class, list[Class]] = {}
        self._words: dict[str, bool] = {}

    def only_computes(self, function: Function) -> bool:
        if function.node not in self._computing:
            self._computing[function.node] = not any(each in self._makers for each in self._nearest_first(function))
        return self._computing[function.node]

    def may_restructure(self, function: Function) -> bool:
        """Whether a function could set an attribute or fill a container, as one that initializes weights does not."""
        if function.node not in self._restructuring:
            texts = (_text(each) for each in self._nearest_first(function) if not isinstance(each, Class))
            self._restructuring[function.node] = any(map(_RESTRUCTURING.search, texts))
        return self._restructuring[function.node]

    def may_hold_lookup(self, start: Class) -> bool:
        """Whether a class could have a lookup below it. Raises Exhausted.

        Of installed packages, and of a project that never names TorchRec, only the module classes are read, with the
        functions that they name and those beside them.
        """
        is_near = self._symbols.project.mentions(start.scope, "torchrec") or start.scope.installed
        found: list[Definition] = [start]
        seen = set(found)
        for each in found:
            if each in self._harmless:
                continue
            named = self._mentions(each)
            if each in self._suspects:
                return True
            if each.scope.installed or not is_near:
                named = [other for other in named if _may_make_modules(other, each)]
            if is_near and isinstance(each, Class):
                bases = self._models_given_to(each)
                named = named + [heir for base in bases for heir in self._symbols.subclasses(base, start.scope)]
            found += [other for other in dict.fromkeys(named) if other not in seen]
            seen.update(named)
        self._harmless.update(found)
        return False

    def _nearest_first(self, start: Definition) -> Iterator[Definition]:
        """Each is read only when it is asked for, so that an early answer spares parsing what lies behind it."""
        found, seen = [start], {start}
        for definition in found:
            new = [each for each in self._mentions(definition) if each not in seen]
            yield definition
            found += new
            seen.update(new)

    def _mentions(self, definition: Definition) -> list[Definition]:
        if definition not in self._mentioned:
            scope = definition.scope
            found = self._read(definition)
            if any(map(is_lookup_class, (definition, *found))):
                self._suspects.add(definition)
            if scope.installed or any(map(_is_maker, found)):
                self._makers.add(definition)
            self._mentioned[definition] = [value for value in found if isinstance(value, Class | Function | Variable)]
        return self._mentioned[definition]

    def _read(self, definition: Definition) -> list[Value]:
        scope = definition.scope
        node = definition.expression if isinstance(definition, Variable) else definition.node
        if node is None:
            return []
        text = _text(definition)
        names = [name.split(".") for name in dict.fromkeys(_DOTTED_NAME.findall(text))]
        if any(self.names_lookup(word) for name in names for word in name):
            self._suspects.add(definition)
        if "lambda" in text:
            self._makers.add(definition)
        local = dict(self._imports_inside(node, scope)) if "import " in text and _IMPORT.search(text) else {}
        has_star = "*" in scope.bindings
        heads = [
            (local.get(head) or self._symbols.lookup(scope, head), rest)
            for head, *rest in names
            if has_star or head in scope.bindings or head in local
        ]
        return list(dict.fromkeys(self._member(head, rest) for head, rest in heads if head))

    def _imports_inside(self, node: ast.AST, scope: Scope) -> Iterator[tuple[str, Value | None]]:
        for statement in syntax.walk(node):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for alias in statement.names:
                    yield alias.asname or alias.name.partition(".")[0], self._symbols.imported(statement, alias, scope)

    def _member(self, value: Value, names: list[str]) -> Value:
        for name in filter(None, names):
            if not isinstance(value, Namespace) and not (isinstance(value, Library) and _is_torchrec_package(value)):
                break
            value = self._symbols.member(value, name) or value
        return value

    def names_lookup(self, word: str) -> bool:
        if word not in self._words:
            forms = word.lstrip("_"), word.lstrip("_").removesuffix("s")
            patterns = self._symbols.project.options.lookup_names
            self._words[word] = any(fnmatchcase(form, pattern) for pattern in patterns for form in forms)
        return self._words[word]

    def _models_given_to(self, cls: Class) -> list[Class]:
        """The module classes that its annotations name, any subclass of which could be passed in their place."""
        if cls not in self._given:
            names_a_class = any(isinstance(each, Class) and each is not cls for each in self._mentions(cls))
            hints = (read_hint(self._symbols, node, cls.scope) for node in _annotations(cls)) if names_a_class else ()
            self._given[cls] = [base for hint in hints for base in _modules_in(hint)]
        return self._given[cls]


def _may_make_modules(definition: Definition, user: Definition) -> bool:
    if isinstance(definition, Class):
        return definition.is_module
    return (
        isinstance(user, Class)
        or (definition.scope.installed and not user.scope.installed)
        or user.scope is definition.scope
    )


def _is_torchrec_package(value: Library) -> bool:
    return value.name.partition(".")[0] == "torchrec" and not libraries.is_known_by_name(value.name)


def is_lookup_class(value: Value) -> bool:
    if isinstance(value, Class):
        return not value.lineage.isdisjoint(libraries.LOOKUPS)
    return isinstance(value, Library) and value.name in libraries.LOOKUPS


def _text(definition: Definition) -> str:
    node = definition.expression if isinstance(definition, Variable) else definition.node
    lines = definition.scope.file.lines[node.lineno - 1 : node.end_lineno] if node else []
    return _PROSE.sub("", "\n".join(lines))


def _is_maker(value: Value) -> bool:
    if isinstance(value, Library):
        return value.name.partition(".")[0] not in sys.stdlib_module_names
    return isinstance(value, Class | Namespace)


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
