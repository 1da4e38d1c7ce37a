"""What a definition can reach by name, read from its text at a small part of the cost of running it."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from fnmatch import translate

from fxlint.knowledge import libraries
from fxlint.program.classes import OWN_MEMBER, Class, without_prose
from fxlint.program.definitions import Function, Library, Namespace, Value
from fxlint.program.hints import Hint, read_hint
from fxlint.program.symbols import Symbols, Variable
from fxlint.source import syntax
from fxlint.source.file import Located
from fxlint.source.scope import Mention, PerScope, Scope, flattened

Definition = Class | Function | Variable
_DOTTED_NAME = re.compile(r"[^\W\d][\w.]*")
_RESTRUCTURING = re.compile(
    r"(\.(?!data\b|requires_grad\b)\w+|\]) *(: [^=\n]+)?[-+|,]?= |self\.\w+(, |\()|super\(|setattr|add_module|register_"
    r"|\.(append|extend|insert|update|add|setdefault|pop|remove|clear|__init__)\("
)
_IMPORT = re.compile(r"^\s*(from \S+ )?import ", re.MULTILINE)


class _Reading:
    """What the text of one definition shows."""

    def __init__(self) -> None:
        self.mentions: list[Definition] = []
        self.methods: list[Function] = []
        """Those that it calls on `self` or on a class, and for a class those that its construction starts from."""
        self.is_suspect = False
        """Whether it could bring a lookup into a model."""
        self.is_maker = False
        """Whether it could make a module, a tensor or a function."""
        self.models_given: list[Class] | None = None
        self.mention: Mention | None = None


class References:
    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        self._readings = PerScope[dict[object, _Reading]](lambda _: {})
        # These answers outlive the readings that they come from, which go with any module that they mention.
        self._leads_to_lookup = PerScope[dict[Definition, bool]](lambda _: {})
        self._computing = PerScope[dict[ast.AST, bool]](lambda _: {})
        self._restructuring = PerScope[dict[ast.AST, bool]](lambda _: {})
        self._words: dict[str, bool] = {}
        self._lookup_name = re.compile("|".join(map(translate, symbols.project.options.lookup_names)) or "(?!)")

    def only_computes(self, function: Function) -> bool:
        known = self._computing[function.scope]
        if function.node not in known:
            known[function.node] = not any(self._reading(each).is_maker for each in self._nearest_first(function))
        return known[function.node]

    def may_restructure(self, function: Function) -> bool:
        """Whether a function could set an attribute or fill a container, as one that initializes weights does not."""
        known = self._restructuring[function.scope]
        if function.node not in known:
            texts = (_text(each) for each in self._nearest_first(function) if not isinstance(each, Class))
            known[function.node] = any(map(_RESTRUCTURING.search, texts))
        return known[function.node]

    def may_hold_lookup(self, start: Class) -> bool:
        """Whether a class could have a lookup below it. Raises Exhausted.

        What only `forward` reaches is not read. Of installed packages, and of a project that never names TorchRec, only
        the constructors of module classes are, with the methods and functions that they name and those beside them.
        """
        is_near = self._symbols.project.mentions(start.scope, "torchrec") or start.scope.installed
        users: dict[Definition, Definition | None] = {start: None}
        found: list[Definition] = [start]
        for each in found:
            known = self._leads_to_lookup[each.scope].get(each)
            if known is False:
                continue
            if known or self._reading(each, by_methods=True).is_suspect:
                way: Definition | None = each
                while way:
                    self._leads_to_lookup[way.scope][way], way = True, users[way]
                return True
            for other in self._next_to(each, start, is_near):
                if other not in users:
                    users[other] = each
                    found.append(other)
        for each in found:
            self._leads_to_lookup[each.scope][each] = False
        return False

    def _next_to(self, definition: Definition, start: Class, is_near: bool) -> list[Definition]:
        """Classes come first, since they often settle the matter before any method is read."""
        reading = self._reading(definition, by_methods=True)
        if definition.scope.installed or not is_near:
            named = [other for other in reading.mentions if _may_make_modules(other, definition)] + reading.methods
        else:
            named = reading.mentions + reading.methods
            named += _apart_from_forward(definition) if isinstance(definition, Class) and definition.is_module else ()
        if is_near and isinstance(definition, Class):
            bases = self._models_given_to(definition)
            named += [heir for base in bases for heir in self._symbols.subclasses(base, start.scope)]
        return sorted(named, key=lambda other: not isinstance(other, Class))

    def _nearest_first(self, start: Definition) -> Iterator[Definition]:
        """Each is read only when it is asked for, so that an early answer spares parsing what lies behind it."""
        found, seen = [start], {start}
        for definition in found:
            new = [each for each in self._reading(definition).mentions if each not in seen]
            yield definition
            found += new
            seen.update(new)

    def _reading(self, definition: Definition, *, by_methods: bool = False) -> _Reading:
        """With `by_methods`, a module class is read without its methods, which have readings of their own."""
        known = self._readings[definition.scope]
        is_head = by_methods and isinstance(definition, Class) and definition.is_module
        key = definition if isinstance(definition, Variable) or is_head else definition.node
        if key not in known:
            reading = _Reading()
            if isinstance(definition, Class) and is_head:
                text, reading.methods = _head(definition), _entry_points(definition)
            else:
                text = _text(definition)
            found = self._read(definition, text, reading)
            reading.is_suspect |= any(map(is_lookup_class, (definition, *found)))
            reading.is_maker |= definition.scope.installed or any(map(_is_maker, found))
            reading.mentions = [value for value in found if isinstance(value, (Class, Function, Variable))]
            homes = {each.scope for each in (*reading.mentions, *reading.methods)} - {definition.scope}
            known[key], reading.mention = reading, Mention(known, key, homes) if homes else None
        return known[key]

    def _read(self, definition: Definition, text: str, reading: _Reading) -> list[Value]:
        scope = definition.scope
        node = definition.expression if isinstance(definition, Variable) else definition.node
        if node is None:
            return []
        names = [name.split(".") for name in dict.fromkeys(_DOTTED_NAME.findall(text))]
        reading.is_suspect = any(self.names_lookup(word) for name in names for word in name)
        reading.is_maker = "lambda" in text
        local = dict(self._imports_inside(node, scope)) if "import " in text and _IMPORT.search(text) else {}
        has_star = "*" in scope.bindings
        heads = [
            (local.get(head) or self._symbols.peek(scope, head), rest)
            for head, *rest in names
            if has_star or head in scope.bindings or head in local
        ]
        members = [(head, rest[0]) for head, rest in heads if rest and isinstance(head, Class)]
        if isinstance(definition, Function) and definition.owner:
            members += [(definition.owner, name) for name in OWN_MEMBER.findall(text)]
        reading.methods += [method for cls, name in dict.fromkeys(members) if (method := cls.method(name))]
        return list(dict.fromkeys(self._member(head, rest) for head, rest in heads if head))

    def _imports_inside(self, node: ast.AST, scope: Scope) -> Iterator[tuple[str, Value | None]]:
        for statement in syntax.walk(node):
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                for alias in statement.names:
                    yield (
                        alias.asname or alias.name.partition(".")[0],
                        self._symbols.peek_imported(statement, alias, scope),
                    )

    def _member(self, value: Value, names: list[str]) -> Value:
        for name in filter(None, names):
            if not isinstance(value, Namespace) and not (isinstance(value, Library) and _is_torchrec_package(value)):
                break
            value = self._symbols.peek_member(value, name) or value
        return value

    def names_lookup(self, word: str) -> bool:
        if word not in self._words:
            forms = word.lstrip("_"), word.lstrip("_").removesuffix("s")
            self._words[word] = any(map(self.is_lookup_name, forms))
        return self._words[word]

    def is_lookup_name(self, name: str) -> bool:
        """Whether it fits one of the configured `lookup-names`."""
        return bool(self._lookup_name.match(name))

    def _models_given_to(self, cls: Class) -> list[Class]:
        """The module classes that its annotations name, any subclass of which could be passed in their place."""
        reading = self._reading(cls, by_methods=True)
        if reading.models_given is None:
            hints = (read_hint(self._symbols, node, cls.scope) for node in _annotations(cls))
            reading.models_given = [base for hint in hints for base in _modules_in(hint)]
        return reading.models_given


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


def _text(definition: Definition) -> str:
    node = definition.expression if isinstance(definition, Variable) else definition.node
    lines = definition.scope.file.lines[node.lineno - 1 : node.end_lineno] if node else []
    return without_prose("\n".join(lines))


def _head(cls: Class) -> str:
    """The bases of a class and its statements other than methods."""
    others: list[Located] = [each for each in cls.node.body if not isinstance(each, (ast.FunctionDef, ast.Expr))]
    return "\n".join(cls.scope.file.code(each) for each in [*others, *cls.node.bases])


def _entry_points(cls: Class) -> list[Function]:
    """Its own constructor, and the methods that an inherited constructor may call."""
    inherited = [base.members_used for base in cls.mro[1:]]
    names = [each.name for each in cls.methods if each.name != "forward"]
    wanted = (name for name in names if name.endswith("init__") or any(name in used for used in inherited))
    return [method for name in wanted if (method := cls.own_method(name))]


def _apart_from_forward(cls: Class) -> list[Function]:
    """The methods that something other than its own `forward` must be there to call."""
    methods = {each.name: method for each in cls.methods if (method := cls.own_method(each.name))}
    pending = [methods.pop("forward", None)]
    for method in pending:
        pending += [methods.pop(name, None) for name in OWN_MEMBER.findall(_text(method))] if method else ()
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
