"""Collects the edits of one fix, and hands out names that clash with nothing."""

import ast
import builtins
import itertools
import keyword
import re
from collections.abc import Callable, Iterable, Sequence

from fxlint.findings import Edit, Fix, Position
from fxlint.knowledge import libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Library
from fxlint.program.hints import Hint
from fxlint.program.symbols import Symbols
from fxlint.rewrite import text
from fxlint.source import syntax
from fxlint.source.scope import Scope

_TORCHSCRIPT = re.compile(r"\bjit\.(script|export|ignore|unused|Final|is_scripting|annotate|_overload)")


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", words).strip("_").lower()


def camel_case(name: str) -> str:
    return "".join(word.capitalize() for word in snake_case(name).split("_"))


def first_free(candidates: Iterable[str], is_taken: Callable[[str], bool], separator: str = "_") -> str:
    """The first candidate that is a free identifier, or else the first with a number."""
    usable = [name for name in candidates if name.isidentifier()] or ["value"]
    numbered = (f"{usable[0]}{separator}{number}" for number in itertools.count(2))
    return next(n for n in itertools.chain(usable, numbered) if not keyword.iskeyword(n) and not is_taken(n))


def uses_torchscript(scope: Scope) -> bool:
    return _TORCHSCRIPT.search(scope.file.text) is not None


class Draft:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.edits: list[Edit] = []
        self.claims: set[str] = set()
        self.risks: list[str] = []
        self._defined: dict[tuple[Scope, str], str] = {}

    def fix(self, message: str) -> Fix:
        return Fix(message, tuple(dict.fromkeys(self.edits)), next(iter(self.risks), None), frozenset(self.claims))

    def claim(self, scope: Scope, name: str) -> bool:
        """Reserve a name in a file. False if this fix has it already."""
        claim = f"{scope.file.path}:{name}"
        is_new = claim not in self.claims
        self.claims.add(claim)
        return is_new

    def global_name(self, scope: Scope, candidates: Sequence[str], separator: str = "_") -> str:
        def is_taken(name: str) -> bool:
            return scope.mentions(name) or bool(self.symbols.lookup(scope, name)) or not self.claim(scope, name)

        return first_free(candidates, is_taken, separator)

    def attribute_name(self, family: Sequence[Class], candidates: Sequence[str], suffix: str = r"\b") -> str:
        """A name that no class of a family uses. `suffix` is a pattern for what may follow it in a clash."""

        def is_taken(name: str) -> bool:
            used = re.compile(rf"""(\.|["']){re.escape(name)}{suffix}""")
            if name in libraries.MODULE_METHODS or name == "training":
                return True
            if any(name in cls.bindings or name in cls.fields or used.search(cls.text) for cls in family):
                return True
            return not self.claim(family[0].scope, f"{family[0].name}.{name}")

        return first_free(candidates, is_taken)

    def define(self, scope: Scope, user: ast.AST, names: Sequence[str], render: Callable[[str], str]) -> str:
        """Put a class or function above the top-level statement around `user`, unless the file has its like."""
        for name in filter(str.isidentifier, names):
            source = render(name)
            existing = [binding.statement for binding in scope.bindings.get(name, ())]
            if self._defined.get((scope, name)) == source or (
                len(existing) == 1 and ast.dump(existing[0]) == ast.dump(ast.parse(source).body[0])
            ):
                return name
        name = self.global_name(scope, names, "" if names[0].lstrip("_")[:1].isupper() else "_")
        self._defined[scope, name] = source = render(name)
        above = syntax.top_level_statement(scope.file, user)
        self.edits.append(text.lines_before(scope.file, above, [*source.rstrip("\n").split("\n"), "", ""]))
        return name

    def spelling(self, scope: Scope, dotted: str, before: ast.AST | None = None) -> str | None:
        """The shortest way in which a file can name something of a library, with the imports that it has."""
        found = []
        row = syntax.top_level_statement(scope.file, before).lineno if before else None
        for name, target, line in self.symbols.top_level_imports(scope):
            if (dotted == target or dotted.startswith(f"{target}.")) and not (row and line >= row):
                found.append(name + dotted[len(target) :])
        return min(found, key=len, default=None)

    def imported(self, scope: Scope, dotted: str, user: ast.AST) -> str:
        """Like `spelling`, and adds an import where the file has none that serves."""
        if spelled := self.spelling(scope, dotted, user):
            return spelled
        package, _, last = dotted.rpartition(".")
        if package == "torch.nn":
            name, statement, rest = "nn", "from torch import nn", f".{last}"
        elif package == "collections":
            name, statement, rest = last, f"from {package} import {last}", ""
        else:
            name = package.partition(".")[0]
            statement, rest = f"import {name}", dotted[len(name) :]
        local = first_free([name, f"_{name}"], lambda n: scope.mentions(n) and (n != "torch" or n in scope.bindings))
        self.add_import(scope, statement if local == name else f"{statement} as {local}", user)
        return local + rest

    def add_import(self, scope: Scope, line: str, user: ast.AST) -> None:
        file = scope.file
        above = syntax.top_level_statement(file, user)
        earlier = [s for s in file.tree.body if isinstance(s, (ast.Import, ast.ImportFrom)) and s.lineno < above.lineno]
        ordinary = [s for s in earlier if getattr(s, "module", None) != "__future__" and syntax.starts_line(file, s)]
        if ordinary and line.split()[1] in libraries.NEVER_READ and not line.split()[1].startswith("torch"):
            self.edits.append(text.insert(file, Position(ordinary[0].lineno, 1), f"{line}\n"))
        elif earlier:
            self.edits.append(text.lines_after(file, earlier[-1], [line]))
        else:
            self.edits.append(text.lines_before(file, above, [line, "", ""]))

    def annotation(self, scope: Scope, hint: Hint | None, user: ast.AST) -> str | None:
        """An annotation as it can be written above `user`, if its names mean the same there."""
        if hint is None:
            return None
        if hint.written is None:
            return None if hint.optional or hint.args or hint.cls else self.spelling(scope, hint.name, user)
        node, home = hint.written
        row = syntax.top_level_statement(scope.file, user).lineno
        written, is_ready = ast.unparse(node), True
        for name in syntax.names_in(node, ast.Load):
            here, there = self.symbols.lookup(scope, name.id), self.symbols.lookup(home, name.id)
            same = here is there or (
                isinstance(here, Library) and isinstance(there, Library) and here.name == there.name
            )
            if here is None or not same:
                return None if hint.optional or hint.args else self.spelling(scope, hint.name, user)
            statements = [binding.statement for binding in scope.bindings.get(name.id, ())]
            is_ready &= all(s in scope.file.tree.body and s.lineno < row for s in statements)
            is_ready &= bool(statements) or hasattr(builtins, name.id)
        return written if is_ready or isinstance(node, ast.Constant) else f'"{written}"' if '"' not in written else None
