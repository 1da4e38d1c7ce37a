"""What a class can reach by name, read from its text at a small part of the cost of running its constructor."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from fnmatch import translate

from fxlint.analysis.classes import Class
from fxlint.analysis.hints import Hint, read_hint
from fxlint.analysis.symbols import Symbols, Variable
from fxlint.analysis.values import Function, Library, Namespace, Value
from fxlint.source.scope import flattened

Definition = Class | Function | Variable
_DOTTED_NAME = re.compile(r"[^\W\d][\w.]*")
_PROSE = re.compile(r'""".*?"""|^ *#[^\n]*', re.DOTALL | re.MULTILINE)


class References:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._mentioned: dict[Definition, list[Definition]] = {}
        self._reached: dict[Definition, frozenset[Definition]] = {}
        self._suspects: set[Definition] = set()
        """The definitions that could bring a lookup into a model."""
        names = "|".join(translate(pattern).removesuffix(r"\Z").removesuffix(r"\z") for pattern in self._patterns)
        self._lookup_name = re.compile(f"_*(?:{names or '(?!)'})s?")
        self._makers: set[Definition] = set()
        self._computing: dict[ast.AST, bool] = {}
        self._words: dict[str, bool] = {}

    @property
    def _patterns(self) -> tuple[str, ...]:
        return self._symbols.project.options.lookup_names

    def reached(self, start: Definition) -> frozenset[Definition]:
        """A definition, and every one that it names, directly or not."""
        if start not in self._reached:
            seen, pending = {start}, [start]
            while pending:
                new = [each for each in self._mentions(pending.pop()) if each not in seen]
                seen.update(new)
                pending += new
            self._reached[start] = frozenset(seen)
        return self._reached[start]

    def only_computes(self, function: Function) -> bool:
        """Whether a function names nothing that could make a module, a tensor or another function."""
        if function.node not in self._computing:
            self._computing[function.node] = self.reached(function).isdisjoint(self._makers)
        return self._computing[function.node]

    def may_hold_lookup(self, cls: Class) -> bool:
        return not self.reached(cls).isdisjoint(self._suspects)

    def _mentions(self, definition: Definition) -> list[Definition]:
        if definition not in self._mentioned:
            found = [] if definition.scope.installed else self._read(definition)
            if definition.scope.installed or any(isinstance(v, Library) and "torchrec" in v.name for v in found):
                self._suspects.add(definition)
            if definition in self._suspects or any(map(_is_maker, found)):
                self._makers.add(definition)
            self._mentioned[definition] = [value for value in found if isinstance(value, Class | Function | Variable)]
        return self._mentioned[definition]

    def _read(self, definition: Definition) -> list[Value]:
        scope = definition.scope
        node = definition.expression if isinstance(definition, Variable) else definition.node
        if node is None:
            return []
        text = _PROSE.sub("", "\n".join(scope.file.lines[node.lineno - 1 : node.end_lineno]))
        names = [name.split(".") for name in set(_DOTTED_NAME.findall(text))]
        imports_inside = "import " in text or "torchrec" in scope.name
        if imports_inside or any(self._names_lookup(word) for name in names for word in name):
            self._suspects.add(definition)
        if "lambda" in text:
            self._makers.add(definition)
        has_star = "*" in scope.bindings
        heads = [
            (self._symbols.lookup(scope, head), rest) for head, *rest in names if has_star or head in scope.bindings
        ]
        found = list(dict.fromkeys(self._member(head, rest) for head, rest in heads if head))
        if isinstance(definition, Class) and self._is_given_a_model(definition, found):
            self._suspects.add(definition)
        return found

    def _member(self, value: Value, names: list[str]) -> Value:
        for name in filter(None, names):
            if not isinstance(value, Namespace):
                break
            value = self._symbols.member(value, name) or value
        return value

    def _names_lookup(self, word: str) -> bool:
        if word not in self._words:
            self._words[word] = self._lookup_name.fullmatch(word) is not None
        return self._words[word]

    def _is_given_a_model(self, cls: Class, mentioned: list[Value]) -> bool:
        """Whether an annotation names a module class, any subclass of which could be passed in its place."""
        if not any(isinstance(value, Class) and value is not cls and value.is_module for value in mentioned):
            return False
        return any(_names_module(read_hint(self._symbols, node, cls.scope)) for node in _annotations(cls))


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


def _names_module(hint: Hint | None) -> bool:
    if hint is None or hint.name == "type":
        return False
    return bool(hint.cls and hint.cls.is_module) or any(map(_names_module, hint.args))
