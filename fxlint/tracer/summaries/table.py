"""Finds a summary in the store, by its key and by the answers to its questions, or has it made.

The summaries of one key form a tree. Each *fork* holds the next question, and each answer leads to another fork or to
a *record*. So a caller is only ever asked what making its summary would have asked it.

Nothing here depends on what was summarised before. A caller is charged the work of every summary that it uses,
whether or not that had to be made now, and meets the same recursions and limits either way.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar, cast

from fxlint.budget import MAX_CALL_DEPTH, MAX_WORK, Exhausted
from fxlint.program.classes import Class
from fxlint.store import Answer, Store
from fxlint.tracer.paths import Precision
from fxlint.tracer.summaries.keys import Describer, Question, origins_in
from fxlint.tracer.summaries.machine import (
    Key,
    Record,
    Subject,
    SummarisingMachine,
)
from fxlint.tracer.summaries.symbolic import GivenUp

T = TypeVar("T")
Answering = Callable[[Question], Key]
Make = Callable[[SummarisingMachine, Answering], T | None]
"""Is given a new machine, and the function that answers its questions."""


class _Fork:
    kept: Answer

    def __init__(self, question: Question) -> None:
        self.question = question


class _Asked(NamedTuple):
    answer: Key
    read: Answer
    """All that had been read when the question came up. It stays the next one for as long as that holds."""


class _Recursion(Exception):
    """The summary of `subject` needs itself. `through` are the summaries that were being made on the way."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.through: list[Subject] = []


def find(caller: Describer, subject: Subject, key: Key, precision: Precision, make: Make[T]) -> T | None:
    """A summary for a caller. A class has a budget of its own, and a function's work counts for its callers."""
    m = caller.m
    if subject in m.making:
        raise _Recursion(subject)
    store = m.symbols.store
    root: Key = (m.models, subject, key, precision)
    found = store.recall(root)
    while isinstance(found, _Fork):
        found = store.recall((found, caller.answer(found.question)))
    if found is None:
        asked: dict[Question, _Asked] = {}
        outside = store.current

        def answer(question: Question) -> Key:
            if question in asked:
                return asked[question].answer
            # What the caller reads to answer is its own affair, and no dependency of the summary.
            inside, store.current = store.current, outside
            try:
                asked[question] = _Asked(caller.answer(question), _read_so_far(origin))
                return asked[question].answer
            finally:
                store.current = inside

        with store.reading() as origin:
            found = _made(m, subject, precision, lambda own: make(own, answer))
        _keep(store, root, asked, found, origin)
    _charge(m, found)
    return cast("T | None", found.summary)


def _read_so_far(origin: Answer) -> Answer:
    """One answer that stands for all that another has read until now."""
    if len(origin.reads) != 1:
        earlier = Answer(origin.checked)
        earlier.reads, origin.reads = origin.reads, {earlier}
    return next(iter(origin.reads))


def _made(
    m: SummarisingMachine, subject: Subject, precision: Precision, make: Callable[[SummarisingMachine], object]
) -> Record:
    _check_depth(m, 1)
    own = m.another(subject.scope, precision)
    own.making, own.origin, record = m.making | {subject}, subject.node, Record(subject)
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
    own.caller = None  # They hold each other, and would wait for the collector.
    work = MAX_WORK + 1 if budget.spent > MAX_WORK else budget.spent - sum(own.used.values())
    record.used, record.height = {**own.used, record: work}, own.height + 1
    if isinstance(subject, Class):
        record.used = dict.fromkeys(record.used, 0)
    return record


def _keep(store: Store, root: Key, asked: dict[Question, _Asked], record: Record, origin: Answer) -> None:
    place: Hashable = root
    grounds = list(origins_in(root))
    for question, (answer, read) in asked.items():
        fork = store.recall(place)
        if not (isinstance(fork, _Fork) and fork.question == question):
            fork = _Fork(question)
            fork.kept = store.remember(place, fork, *grounds, read)
        place, grounds = (fork, answer), [fork.kept, *origins_in(answer)]
    store.remember(place, record, *grounds, origin)


def _charge(m: SummarisingMachine, record: Record) -> None:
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


def _check_depth(m: SummarisingMachine, more: int) -> None:
    if len(m.making) + more > MAX_CALL_DEPTH:
        raise Exhausted(f"the limit of {MAX_CALL_DEPTH} nested calls")
