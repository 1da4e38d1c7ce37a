"""Collects the changes of one fix and the reasons why it is unsafe, and hands out names that clash with nothing."""

import ast
import builtins
import itertools
import keyword
import re
import sys
from collections.abc import Callable, Iterable, Sequence

from fxlint.findings import Declined, Edit, Fix, all_reasons
from fxlint.index.search import scopes_where
from fxlint.index.units import Unit
from fxlint.index.uses import uses_of
from fxlint.knowledge import libraries
from fxlint.program import dataflow
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library
from fxlint.program.escapes import questions
from fxlint.program.escapes.questions import Usage
from fxlint.program.escapes.touches import WRITES, Act, Subject, Touch
from fxlint.program.hints import Hint
from fxlint.program.symbols import Symbols
from fxlint.program.usage.compilers import Compiler, compiled_by
from fxlint.rewrite.changes import Change, Code, Definition, Insert, Part, Pass, Replace, Restate, frozen
from fxlint.rewrite.editor.style import prefers_double_quotes
from fxlint.source import syntax
from fxlint.source.file import SourceFile
from fxlint.source.project import Project
from fxlint.source.scope import Scope
from fxlint.store import answer

_THE_OBJECTS = Subject()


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


def quoted(scope: Scope, text: str) -> str:
    """A string literal with the quotes that a file prefers."""
    return f'"{repr(text)[1:-1]}"' if prefers_double_quotes(scope.file) and '"' not in text else repr(text)


class Draft:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.claims: set[str] = set()
        self.risks: list[str] = []
        self.new_constructors: dict[Class, list[Part]] = {}
        """The bodies of those that this fix writes, which it may still add to."""
        self._changes: list[Change] = []
        self._definitions: list[Definition] = []

    def add(self, change: Change) -> None:
        if isinstance(change, Replace):
            self.check_replaceable(change)
        if isinstance(change, (Replace, Pass, Restate)):
            _check_is_read_exactly(change.file, change.statements[0] if isinstance(change, Restate) else change[1])
        if change not in self._changes:
            self._changes.append(change)

    def check_replaceable(self, change: Replace) -> None:
        if syntax.is_echoed(change.file, change.node):
            self.risks.append("an f-string prints the code that changes")

    def fix(self, message: str) -> Fix:
        """Writes the changes out. Raises Declined."""
        edits, claims = _written(self.symbols.project, self._definitions, self._changes)
        return Fix(message, tuple(dict.fromkeys(edits)), all_reasons(self.risks), frozenset(self.claims | claims))

    def check(self, check: Callable[..., None], *args: object) -> None:
        """Call `check(draft, *args)`, which only adds risks or declines. Its outcome is kept for later fixes."""
        risks, declined = _outcome(self.symbols, check, *args)
        if declined:
            raise Declined(declined)
        self.risks += risks

    def objects(self, cls: Class, subject: Subject = _THE_OBJECTS) -> Usage:
        """What the project does with those of a class. The fix rests on it, so an escape is a risk."""
        usage = questions.of_objects(self.symbols, cls, subject)
        self.note_escapes(usage, f"`{cls.name}`")
        return usage

    def note_escapes(self, usage: Usage, owner: str) -> None:
        for each in usage.escapes:
            subject = f"a part of {owner}" if each.way.depth else f"what holds {owner}" if each.way.is_holder else owner
            self.risks.append(f"at {each.place}, {subject} {each.name}")

    def writes(self, cls: Class, name: str, acts: Sequence[Act] = WRITES) -> list[Touch]:
        """Everything that may set or delete an attribute, constructors included."""
        found = self.objects(cls).of(*acts, name=name)
        return found + questions.stray_writes(self.symbols, cls, name) if Act.SET in acts else found

    def later_writes(self, cls: Class, name: str, *, of_subclasses: bool = False) -> list[Touch]:
        """Those that may come after the end of `cls.__init__`, or after that of its subclasses too."""
        classes = self.symbols.family(cls) if of_subclasses else cls.mro
        return self.objects(cls).after_construction(self.writes(cls, name), classes)

    def may_upset(self, compiler: Compiler, function: Function, how: str) -> None:
        """A risk, if the project may compile the function. `how` goes on from the compiler's name."""
        if who := compiled_by(self.symbols, compiler, function):
            self.risks.append(f"{who} {how}")

    def claim(self, scope: Scope, name: str) -> bool:
        """Reserve a name in a file. False if this fix has it already."""
        claim = f"{scope.file.path}:{name}"
        is_new = claim not in self.claims
        self.claims.add(claim)
        return is_new

    def attribute_name(self, cls: Class, candidates: Sequence[str], *, as_prefix: bool = False) -> str:
        """A name that no class of a family uses, and that nothing sets or seeks on its objects."""
        used = _member_names(self.symbols, cls)
        heirs = {(each.scope, each.name) for each in self.symbols.family(cls) if cls in each.mro}

        def is_taken(name: str) -> bool:
            if name in used or (as_prefix and f"{name}_" in used):
                return True
            # Another fix of the same pass may want the name in a subclass or a base.
            if not all(self.claim(scope, f"{heir}.{name}") for scope, heir in heirs):
                return True
            return any(each.name == name for each in self.objects(cls).of(Act.READ, *WRITES))

        return first_free(candidates, is_taken)

    def define(
        self, scope: Scope, user: ast.AST, names: Sequence[str], code: Code, importers: Sequence[Scope] = ()
    ) -> Definition:
        """Put a class or function above the top-level statement around `user`, unless its like has one of the names.

        Its name is private, so that `import *` takes it nowhere.
        """
        above = syntax.top_level_statement(scope.file, user)
        for each in questions.listings_of(self.symbols, scope):
            self.risks.append(f"{each.place} may go through the names of the file, and would meet a new one")
        free: list[str] = []

        def is_taken(name: str) -> bool:
            scopes = (scope, *importers)
            return name in free or any(name in _words(s.file.tree) or self.symbols.lookup(s, name) for s in scopes)

        for _ in range(len(self._definitions) + 1):  # Each of the earlier ones may take one.
            free.append(first_free([f"_{name}" for name in names], is_taken, "_" if names[0].islower() else ""))
        shadowed = dataflow.visible_locals(scope.file, user) | scope.rebound_globals
        earlier = [] if importers else scope.file.tree.body[: scope.file.tree.body.index(above)]
        private = [s for s in earlier if isinstance(s, (ast.FunctionDef, ast.ClassDef)) and s.name.startswith("_")]
        reusable = [s for s in private if len(scope.bindings[s.name]) == 1 and s.name not in shadowed]
        fitting = {f"_{name}".rstrip("_0123456789") for name in names}
        reusable = [s for s in reusable if s.name.rstrip("_0123456789") in fitting]
        definition = Definition(scope, above, free, code, reusable)
        self._definitions.append(definition)
        return definition

    def builtin(self, scope: Scope, name: str, user: ast.AST) -> str:
        is_own = self.symbols.library_name(ast.Name(name), scope) == f"builtins.{name}"
        if not is_own or name in _locals_at(scope, user):
            raise Declined(f"`{name}` means something else here")
        return name

    def spelling(self, scope: Scope, dotted: str, user: ast.AST) -> str | None:
        """The shortest way in which a place can name something of a library, with the imports above it."""
        row, shadowed = syntax.top_level_statement(scope.file, user).lineno, _locals_at(scope, user)
        found = [
            name + dotted[len(target) :]
            for name, target, line in self.symbols.top_level_imports(scope)
            if (dotted == target or dotted.startswith(f"{target}.")) and line < row and name not in shadowed
        ]
        return min(found, key=len, default=None)

    def imported(self, scope: Scope, dotted: str, user: ast.AST) -> str:
        """Like `spelling`, and adds an import where the file has none that serves."""
        if spelled := self.spelling(scope, dotted, user):
            return spelled
        package, _, last = dotted.rpartition(".")
        if package == "torch.nn":
            name, meaning, statement, rest = "nn", package, "from torch import nn", f".{last}"
        elif package == "collections":
            name, meaning, statement, rest = last, dotted, f"from {package} import {last}", ""
        else:
            name = meaning = package.partition(".")[0]
            statement, rest = f"import {name}", dotted[len(name) :]

        def is_taken(local: str) -> bool:
            is_unbound = local == "torch" and local not in scope.bindings and local not in _locals_at(scope, user)
            return (local in _words(scope.file.tree) and not is_unbound) or self.would_leak(scope, local, meaning)

        local = first_free([name, f"_{name}"], is_taken)
        self.add_import(scope, statement if local == name else f"{statement} as {local}", user)
        return local + rest

    def would_leak(self, scope: Scope, name: str, meaning: str) -> bool:
        """Whether a new global could replace something else, in a file that imports `*`."""
        if name.startswith("_") or name == "torch":
            return False
        users = scopes_where(self.symbols.project, scope, [name], _imports_star)
        meanings = (self.symbols.lookup(user, name) for user in users if name in _words(user.file.tree))
        return any(each and not (isinstance(each, Library) and each.name == meaning) for each in meanings)

    def add_import(self, scope: Scope, line: str, user: ast.AST) -> None:
        file = scope.file
        above = syntax.top_level_statement(file, user)
        earlier = [s for s in file.tree.body if isinstance(s, (ast.Import, ast.ImportFrom)) and s.lineno < above.lineno]
        ordinary = [s for s in earlier if getattr(s, "module", None) != "__future__" and syntax.starts_line(file, s)]
        if ordinary and line.split()[1] in libraries.NEVER_READ and not line.split()[1].startswith("torch"):
            self.add(Insert(file, ordinary[0], line))
        else:
            self.add(Insert(file, earlier[-1], line, after=True) if earlier else Insert(file, above, line, gap=2))

    def annotation(self, scope: Scope, hint: Hint | None, user: ast.AST) -> str | None:
        """An annotation as it can be written above `user`, if its names mean the same there."""
        if hint is None:
            return None
        above = syntax.top_level_statement(scope.file, user)
        if hint.written is None:
            return None if hint.optional or hint.args or hint.cls else self.spelling(scope, hint.name, above)
        node, home = hint.written
        written, is_ready = ast.unparse(node), True
        for name in syntax.names_in(node, ast.Load):
            here, there = self.symbols.lookup(scope, name.id), self.symbols.lookup(home, name.id)
            same = here is there or (
                isinstance(here, Library) and isinstance(there, Library) and here.name == there.name
            )
            if here is None or not same:
                return None if hint.optional or hint.args else self.spelling(scope, hint.name, above)
            statements = [binding.statement for binding in scope.bindings.get(name.id, ())]
            is_ready &= all(s in scope.file.tree.body and s.lineno < above.lineno for s in statements)
            is_ready &= bool(statements) or hasattr(builtins, name.id)
        if isinstance(node, ast.Constant):
            return quoted(scope, node.value) if isinstance(node.value, str) else written
        return written if is_ready else quoted(scope, written)


@answer
def _outcome(symbols: Symbols, check: Callable[..., None], *args: object) -> tuple[list[str], str | None]:
    draft = Draft(symbols)
    try:
        check(draft, *args)
    except Declined as reason:
        return [], str(reason)
    return list(dict.fromkeys(draft.risks)), None


def _written(project: Project, definitions: list[Definition], changes: list[Change]) -> tuple[list[Edit], set[str]]:
    """The models that reach a defect, and the findings in one statement, mostly ask for the same changes."""
    from fxlint.rewrite.editor.editor import edited

    key = edited, frozen(definitions), frozen(changes)
    found: tuple[list[Edit], set[str]] | None = project.store.recall(key)
    if found is None:
        with project.store.reading() as origin:
            for change in changes:
                project.files.source(change.file.path)  # so that the edits go when the tree does
            found = edited(definitions, changes)
        project.store.remember(key, found, origin)
    return found


def _check_is_read_exactly(file: SourceFile, node: ast.expr | ast.stmt) -> None:
    """What a function does with its variables is unknown where its tree only stands in for newer syntax."""
    if not file.inexact_rows:
        return
    functions = [each for each in syntax.ancestors(file, node) if isinstance(each, ast.FunctionDef)]
    around = functions[-1] if functions else syntax.top_level_statement(file, node)
    for row in file.inexact_rows:
        if around.lineno <= row <= (around.end_lineno or row):
            running = f"Python {sys.version_info.major}.{sys.version_info.minor}"
            raise Declined(f"line {row} has syntax that is newer than {running}; run fxlint with a newer Python")


def _locals_at(scope: Scope, user: ast.AST) -> set[str]:
    return dataflow.visible_locals(scope.file, user) | dataflow.scope_names(user)


@answer
def _member_names(symbols: Symbols, cls: Class) -> set[str]:
    """All that a class's family may use for attributes."""
    used = {"training", *libraries.MODULE_METHODS}
    for member in symbols.family(cls):
        used.update(member.bindings, member.fields, _attribute_words(member.node))
    return used


def _imports_star(unit: Unit) -> bool:
    return any(each.name == "*" for each in unit.uses.imports)


@syntax.remembered
def _words(tree: ast.AST) -> frozenset[str]:
    return uses_of(tree).words


@syntax.remembered
def _attribute_words(cls: ast.AST) -> frozenset[str]:
    """Every attribute and string in a class, since `getattr` takes names too."""
    nodes = syntax.walk(cls)
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return frozenset([*strings, *(node.attr for node in nodes if isinstance(node, ast.Attribute))])
