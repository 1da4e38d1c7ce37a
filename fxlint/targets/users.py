"""How the project's pipelined models use a class: whether they hold it, and whether their tracer enters it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from fxlint.budget import MAX_WORK_OF_USERS, Exhausted
from fxlint.index.search import scopes_reaching
from fxlint.index.units import index_of
from fxlint.program.classes import Class
from fxlint.program.symbols import Symbols
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.trace import tree
from fxlint.trace.record import Frame, Link, Trace
from fxlint.trace.values import Instance

User = Class | Scope
"""A class, or a file for the models that its functions build."""


class Holdings(NamedTuple):
    """What is kept of the traces of a class, or of a file's builders. A class stands for its bases too."""

    held: frozenset[Class]
    unopened: frozenset[Class]
    """The held classes whose constructors did not run."""
    entered: frozenset[Class]
    """The classes of the objects whose methods are traced, without their bases."""


class Users:
    def __init__(
        self, symbols: Symbols, pipelined: Callable[[User], Sequence[Trace]], instance: Callable[[Class], Trace]
    ) -> None:
        self.store = symbols.project.store
        self._symbols = symbols
        self._pipelined = pipelined
        self._instance = instance

    @answer
    def only_hold(self, cls: Class) -> bool:
        """Whether some pipelined model holds a class, and none enters it. In doubt, not."""
        is_held = False
        try:
            for user in self._candidates(cls):
                holdings = self._holdings(user)
                if any(cls in each.mro for each in holdings.entered):
                    return False
                is_held = is_held or self._is_among(cls, holdings)
        except Exhausted:
            return False
        return is_held

    def traces(self, cls: Class) -> list[Trace]:
        """The pipelined models that may contain an instance of a class, and their parts. Raises Exhausted."""
        found = self._traces(cls)
        if isinstance(found, str):
            raise Exhausted(found)
        return found

    @answer
    def _traces(self, cls: Class) -> list[Trace] | str:
        """A limit is given by its name, so that it is remembered too."""
        try:
            models = (trace for user in self._candidates(cls) for trace in self._pipelined(user))
            linked = (
                each for trace in within_work(models, f"the models that use `{cls.name}`") for each in trace.linked()
            )
            found = list(dict.fromkeys(each for each in linked if each.traits.name))
        except Exhausted as limit:
            return str(limit)
        return next((f"{trace.limits[0]}, in `{trace.name}`" for trace in found if trace.limits), found)

    @answer
    def _holdings(self, user: User) -> Holdings:
        return holdings_of(self._pipelined(user))

    @answer
    def _holdings_as_built(self, cls: Class) -> Holdings:
        return holdings_of([self._instance(cls)])

    def _is_among(self, cls: Class, holdings: Holdings) -> bool:
        pending, seen = [holdings], set[Class]()
        for each in pending:
            if cls in each.held:
                return True
            for unopened in sorted(each.unopened - seen, key=lambda known: (known.scope.name, known.name)):
                seen.add(unopened)
                if not unopened.scope.installed:
                    pending.append(self._holdings_as_built(unopened))
        return False

    def _candidates(self, cls: Class) -> Iterator[User]:
        """The classes that name a class, directly or not, the nearest first. Then their files, for the builders.

        What a test assembles says nothing of how the project trains.
        """
        classes, scopes = dict.fromkeys([cls]), dict.fromkeys([cls.scope])
        pending = [cls]
        for known in pending:
            if known.is_module:  # A plain mixin is a model only through its heirs.
                yield known
            for scope, naming in self._naming(known).items():
                scopes[scope] = None
                pending += [each for each in naming if each not in classes]
                classes.update(dict.fromkeys(naming))
        yield from (scope for scope in scopes if not is_test_file(scope.file.path, scope.root))

    @answer
    def _naming(self, cls: Class) -> dict[Scope, list[Class]]:
        """The files that name a class, each with its module classes that do."""
        symbols, found = self._symbols, {}
        for scope in scopes_reaching(symbols.project, cls.scope, cls.name, cls.scope, with_tests=False):
            index = index_of(symbols.project.files, scope.file.path)
            aliases = [each.alias for each in index.imports if each.name == cls.name and each.alias]
            is_bound = scope is cls.scope or aliases or symbols.lookup(scope, cls.name) is cls
            if is_bound or any(f".{cls.name}" in name for unit in index.units for name in unit.uses.names):
                found[scope] = [c for c in symbols.module_classes(scope) if any(map(c.names, [cls.name, *aliases]))]
        return found


def within_work(traces: Iterable[Trace], described: str) -> Iterator[Trace]:
    """The traces that one fix has to suit. Raises Exhausted."""
    work = 0
    for trace in traces:
        work += trace.work
        if work > MAX_WORK_OF_USERS:
            raise Exhausted(f"the limit of work, in {described}")
        yield trace


def holdings_of(traces: Iterable[Trace]) -> Holdings:
    held, unopened, entered = set[Class](), set[Class](), set[Class]()
    for trace in (each for model in traces for each in model.linked()):
        summarised = {link.module for link in trace.all(Link)}
        for module in tree.descendants(trace.root):
            held.update(module.cls.mro if module.cls else ())
            if module.cls and module.is_pending and module not in summarised:
                unopened.add(module.cls)
        owners = [frame.owner for frame in trace.all(Frame)]
        for link in trace.all(Link):
            inner = {frame.owner for each in link.callee.linked() for frame in each.all(Frame)[:1]}
            owners += [actual for symbol, actual in link.actual.items() if symbol in inner]
        entered.update(owner.cls for owner in owners if isinstance(owner, Instance) and owner.cls)
    return Holdings(frozenset(held), frozenset(unopened), frozenset(entered))
