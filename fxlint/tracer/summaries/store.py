"""Finds a summary by its key and by the answers to the questions that it asked, or has it made.

Nothing here depends on what was summarised before. A caller is charged the work of every summary that it uses,
whether or not that had to be made now, and meets the same recursions and limits either way.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fxlint.budget import MAX_CALL_DEPTH, MAX_WORK, Exhausted
from fxlint.program.classes import Class
from fxlint.program.definitions import Function
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.scope import Mention, PerScope, Scope
from fxlint.trace.record import Models, take_apart
from fxlint.trace.values import Config
from fxlint.tracer.coarsening import as_setting
from fxlint.tracer.machine import Machine, Tracer
from fxlint.tracer.paths import Precision
from fxlint.tracer.real.fx import FX
from fxlint.tracer.summaries.caller import GivenUp
from fxlint.tracer.summaries.outlines import Outline, Outliner, Question, scopes_in

if TYPE_CHECKING:
    from fxlint.tracer.interpreter import Interpreter

T = TypeVar("T")
_STEPS_UNTIL_IDLE = 60_000


class Record(Generic[T]):
    """The outcome of one attempt to summarise. Without a `summary`, callers enter the subject instead."""

    def __init__(self, subject: Function | Class, summary: T | None = None) -> None:
        self.subject = subject
        self.summary = summary
        self.used: dict[Record[object], int] = {}
        """Itself and the records that it used, each with its own work."""
        self.height = 0
        self.last_use = 0
        """The number of statements that had been run by then."""
        self.mention: Mention | None = None


class _Fork:
    def __init__(self, question: Question) -> None:
        self.question = question
        self.ways: dict[object, _Fork | Record[object]] = {}
        self.mention: Mention | None = None


class _Recursion(Exception):
    """The summary of `subject` needs itself. `through` are the summaries that were being made on the way."""

    def __init__(self, subject: object) -> None:
        self.subject = subject
        self.through: list[Function | Class] = []


class Summaries:
    def __init__(self, symbols: Symbols, models: Models, interpreter: type[Interpreter]) -> None:
        self.symbols = symbols
        self.models = models
        self.steps = 0
        """The statements that have really been run, which shows how well summaries are shared."""
        self._interpreter = interpreter
        self._known = PerScope[dict[object, _Fork | Record[object]]](lambda _: {}, self._release_all)
        self._places: dict[Record[object], tuple[dict[object, _Fork | Record[object]], object]] = {}
        self._settings = PerScope[dict[ast.expr, Config | None]](lambda _: {})

    def machine(self, scope: Scope, tracer: Tracer, precision: Precision | None = None) -> Interpreter:
        return self._interpreter(self, scope, tracer, precision)

    def setting(self, scope: Scope, expression: ast.expr) -> Config | None:
        """What a call at the top level of a module gives, if that is only some setting, such as a logger or a flag."""
        known = self._settings[scope]
        if expression not in known:
            known[expression] = None
            if any(isinstance(node, ast.Call) for node in syntax.walk(expression)):
                m = self.machine(scope, FX)
                m.is_outermost = True
                with m.within_limits():
                    known[expression] = as_setting(m.eval(expression))
        return known[expression]

    def find(
        self,
        m: Machine,
        subject: Function | Class,
        key: Outline,
        make: Callable[[Interpreter], T | None],
        outliner: Outliner | None = None,
        precision: Precision | None = None,
    ) -> T | None:
        """A summary for a caller. A class has a budget of its own, and a function's work counts for its callers."""
        if subject in m.making:
            raise _Recursion(subject)
        found = self._known[subject.scope].get((subject, key))
        while isinstance(found, _Fork) and outliner:
            found = found.ways.get(outliner.answer(found.question))
        if not isinstance(found, Record):
            found = self._made(m, subject, make, precision)
            self._keep(subject.scope, (subject, key), outliner.answers if outliner else {}, found)
        found.last_use = self.steps
        _charge(m, found)
        return found.summary  # type: ignore[return-value]

    def _made(
        self, m: Machine, subject: Function | Class, make: Callable[[Interpreter], object], precision: Precision | None
    ) -> Record[object]:
        _check_depth(m, 1)
        own = self.machine(subject.scope, m.given_tracer, precision)
        own.making, own.origin, record = m.making | {subject}, subject.node, Record[object](subject)
        budget = own.conditions.budget
        try:
            record.summary = make(own)
        except GivenUp as refusal:
            if refusal.machine is not own:
                raise
        except _Recursion as recursion:
            if recursion.subject is not subject:
                recursion.through.append(subject)
                raise
            own.used.update({Record(each): 0 for each in recursion.through})
        except Exhausted as limit:
            if limit.budget is not budget:
                raise
        work = budget.spent - sum(own.used.values())
        work = MAX_WORK + 1 if budget.spent > MAX_WORK else work
        record.used, record.height = {**own.used, record: work}, own.height + 1
        if isinstance(subject, Class):
            record.used = dict.fromkeys(record.used, 0)
        if record.summary is None:
            take_apart(own.frames, [*own.built, own.conditions, *([own.caller] if own.caller else ())])
        take_apart([], [own])
        return record

    def _keep(self, home: Scope, key: object, answers: dict[Question, Outline], record: Record[object]) -> None:
        def added(entry: _Fork | Record[object]) -> _Fork | Record[object]:
            if key not in ways and (others := set(scopes_in(key)) - {home}):
                entry.mention = Mention(ways, key, others, self._release)
            return ways.setdefault(key, entry)

        ways = self._known[home]
        for question, answer in answers.items():
            fork = added(_Fork(question))
            if not isinstance(fork, _Fork) or fork.question != question:
                return
            ways, key = fork.ways, answer
        if added(record) is record:
            self._places[record] = ways, key

    def drop_idle(self) -> None:
        """Let go of the summaries of calls that nothing has needed for a while, and that no other rests on."""
        since = self.steps - _STEPS_UNTIL_IDLE
        active = (each for each in self._places if each.last_use > since or isinstance(each.subject, Class))
        for record in self._places.keys() - set().union(*(each.used for each in active)):
            ways, key = self._places[record]
            self._release(ways.pop(key))

    def _release(self, first: _Fork | Record[Any]) -> None:
        pending = [first]  # A summary may have asked more questions than Python's stack is deep.
        while pending:
            entry = pending.pop()
            if isinstance(entry, _Fork):
                pending += entry.ways.values()
                entry.ways.clear()
            else:
                del self._places[entry]
                if entry.summary:
                    entry.summary.release()
            take_apart([], [entry])

    def _release_all(self, ways: dict[object, _Fork | Record[object]]) -> None:
        while ways:
            self._release(ways.popitem()[1])


def _charge(m: Machine, record: Record[object]) -> None:
    if record in m.used:
        return
    for each in record.used:
        if each.subject in m.making:
            raise _Recursion(each.subject)
    _check_depth(m, record.height)
    m.height = max(m.height, record.height)
    new = {each: work for each, work in record.used.items() if each not in m.used}
    m.used.update(new)
    m.conditions.budget.spend(sum(new.values()))


def _check_depth(m: Machine, more: int) -> None:
    if len(m.making) + more > MAX_CALL_DEPTH:
        raise Exhausted(f"the limit of {MAX_CALL_DEPTH} nested calls")
