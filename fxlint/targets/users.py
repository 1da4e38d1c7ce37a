"""How the project's pipelined models use a class: whether they hold it, and whether their tracer enters it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from fxlint.budget import MAX_WORK_OF_USERS, Exhausted, check_search
from fxlint.program.classes import Class
from fxlint.program.symbols import Symbols
from fxlint.source.discovery import is_test_file
from fxlint.source.project import Filter
from fxlint.source.scope import Mention, PerScope, Scope
from fxlint.trace import tree
from fxlint.trace.record import Frame, Link, Trace
from fxlint.trace.values import Instance

_MANY = 12


class Holdings(NamedTuple):
    """What is kept of the traces of a class, or of a file's builders. A class stands for its bases too."""

    held: frozenset[Class]
    unopened: frozenset[Class]
    """The held classes whose constructors did not run."""
    entered: frozenset[Class]


class Users:
    def __init__(
        self,
        symbols: Symbols,
        pipelined: Callable[[Class], Iterable[Trace]],
        built_in: Callable[[Scope], Iterable[Trace]],
        instance: Callable[[Class], Trace],
    ) -> None:
        self._symbols = symbols
        self._pipelined = pipelined
        self._built_in = built_in
        self._instance = instance
        self._holdings = PerScope[dict[object, tuple[Holdings, Mention]]](lambda _: {})
        self._traces: dict[Class | Scope, list[Trace]] = {}

    def only_hold(self, cls: Class) -> bool:
        """Whether some pipelined model holds a class, and none enters it. In doubt, not."""
        is_held = False
        try:
            for user in self._candidates(cls):
                scope = user.scope if isinstance(user, Class) else user
                holdings = self._kept(scope, user, partial(self._traces_of, user))
                if cls in holdings.entered:
                    return False
                is_held = is_held or self._is_among(cls, holdings)
        except Exhausted:
            return False
        return is_held

    def traces(self, cls: Class) -> list[Trace]:
        """The pipelined models that may contain an instance of a class, and their parts. Raises Exhausted."""
        found: dict[Trace, None] = {}
        work = 0
        for user in self._candidates(cls):
            if user not in self._traces:
                self._traces[user] = list(self._traces_of(user))
            for trace in self._traces[user]:
                found.update({each: None for each in trace.linked() if each.tracer})
                work += trace.work
            if work > MAX_WORK_OF_USERS:
                raise Exhausted(f"the limit of work, in the models that use `{cls.name}`")
        if cut := next((trace for trace in found if trace.limits), None):
            raise Exhausted(f"{cut.limits[0]}, in `{cut.name}`")
        return list(found)

    def are_many(self, cls: Class) -> bool:
        classes = (each for each in self._candidates(cls) if isinstance(each, Class))
        return next(islice(classes, _MANY, None), None) is not None

    def forget_traces(self) -> None:
        self._traces.clear()

    def _traces_of(self, user: Class | Scope) -> Iterable[Trace]:
        return self._pipelined(user) if isinstance(user, Class) else self._built_in(user)

    def _as_built(self, cls: Class) -> list[Trace]:
        return [self._instance(cls)]

    def _kept(self, scope: Scope, key: object, traces: Callable[[], Iterable[Trace]]) -> Holdings:
        known = self._holdings[scope]
        if key not in known:
            found = holdings_of(traces())
            known[key] = found, Mention(known, key, {cls.scope for cls in found.held | found.entered})
        return known[key][0]

    def _is_among(self, cls: Class, holdings: Holdings) -> bool:
        pending, seen = [holdings], set(holdings.unopened)
        for each in pending:
            if cls in each.held:
                return True
            for unopened in sorted(each.unopened, key=lambda known: (known.scope.name, known.name)):
                if (each is holdings or unopened not in seen) and not unopened.scope.installed:
                    seen.add(unopened)
                    pending.append(self._kept(unopened.scope, (unopened,), partial(self._as_built, unopened)))
        return False

    def _candidates(self, cls: Class) -> Iterator[Class | Scope]:
        """The classes that name a class, directly or not, the nearest first. Then their files, for the builders.

        What a test assembles says nothing of how the project trains.
        """
        symbols, size = self._symbols, 0
        classes, scopes = dict.fromkeys([cls]), dict.fromkeys([cls.scope])
        pending = [cls]
        for known in pending:
            if known.is_module:  # A plain mixin is a model only through its heirs.
                yield known
            for scope in symbols.project.scopes_mentioning(
                cls.scope, known.name, known.scope, usage=Filter(with_tests=False)
            ):
                if scope is known.scope or symbols.lookup(scope, known.name) is known or _may_rename(scope, known):
                    size += 0 if scope in scopes else len(scope.file.text)
                    check_search(size)
                    scopes[scope] = None
                    new = [c for c in symbols.module_classes(scope) if c not in classes and c.names(known.name)]
                    classes.update(dict.fromkeys(new))
                    pending += new
        yield from (scope for scope in scopes if not is_test_file(scope.file.path, scope.root))


def _may_rename(scope: Scope, cls: Class) -> bool:
    return f".{cls.name}" in scope.file.text or f"{cls.name} as " in scope.file.text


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
            owners += [actual for stand_in, actual in link.actual.items() if stand_in in inner]
        entered.update(base for owner in owners if isinstance(owner, Instance) and owner.cls for base in owner.cls.mro)
    return Holdings(frozenset(held), frozenset(unopened), frozenset(entered))
