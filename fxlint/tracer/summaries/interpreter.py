"""The interpreter that uses summaries, and what all such interpreters of one project share."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any, TypeVar

from fxlint.budget import STATEMENT
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.program.symbols import Symbols
from fxlint.source.scope import Scope
from fxlint.trace.record import Models, Trace
from fxlint.trace.values import Arguments, Collection, Config, Const, Module, Traced, options
from fxlint.tracer import functions
from fxlint.tracer.interpreter import Interpreter
from fxlint.tracer.machine import Node, Tracer
from fxlint.tracer.paths import Precision
from fxlint.tracer.summaries import assumptions, calls, holders, parts, store
from fxlint.tracer.summaries.assumptions import NO_SHARING, Sharing

T = TypeVar("T")
ChildKey = tuple[Any, Any]


class Summaries(store.Summaries):
    def __init__(self, symbols: Symbols, models: Models, *, enabled: bool = True) -> None:
        super().__init__(symbols, models, SummarisingInterpreter)
        self.enabled = enabled

    def own_trace(self, cls: Class, tracer: Tracer) -> Trace:
        return parts.own_trace(self, cls, tracer).trace


class SummarisingInterpreter(Interpreter):
    def __init__(self, summaries: Summaries, scope: Scope, tracer: Tracer, precision: Precision | None = None) -> None:
        super().__init__(summaries.symbols, summaries.models, scope, tracer, precision)
        self.origin: Node = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
        """The definition that is being summarised."""
        self.summaries = summaries
        self.sharing = Sharing() if summaries.enabled else NO_SHARING
        self.making, self.used, self.height = frozenset(), {}, 0
        self.parts, self.holder_calls, self.doubtful_calls, self.doubted = {}, [], {}, []
        self.has_veils = self.looked_behind_a_veil = self.exposes_inputs = self.does_bookkeeping = False
        self.attributes_summarised, self.keywords_wanted = set(), set()

    @property
    def enters_every_call(self) -> bool:
        return self.sharing == NO_SHARING

    @property
    def enters_every_child(self) -> bool:
        return not self.sharing.holders

    def step(self) -> None:
        self.summaries.steps += 1
        self.conditions.budget.spend(STATEMENT)

    def call_function(self, function: Function, arguments: Arguments, node: Node, *, entered: bool = False) -> Value:
        call = calls.call if self.summaries.enabled and self.given_tracer.shares_summaries else functions.invoke
        return call(self, function, arguments, node, entered=entered)

    def call_child(self, module: Module, arguments: Arguments, node: Node) -> Value | None:
        shared = holders.call if self.precision.follows_routes else parts.call
        is_shared = self.summaries.enabled and self.given_tracer.shares_summaries
        return shared(self, module, arguments, node) if is_shared else None

    def setting_of(self, scope: Scope, expression: ast.expr) -> Config | None:
        return self.summaries.setting(scope, expression)

    def trace(self, root: Module, arguments: Callable[[], Arguments] | None = None) -> Value | None:
        self.holder_calls, self.attributes_summarised = [], set()
        return super().trace(root, arguments)

    def finished(self, root: Module, output: Value | None, **fields: Any) -> Trace:
        return super().finished(root, output, parts=tuple(self.parts), **fields)

    def afresh(self, sharing: Sharing) -> SummarisingInterpreter:
        m = self.summaries.machine(self.scope, self.given_tracer, self.precision)
        m.sharing, m.substitutes, m.conditions.budget = sharing, self.substitutes, self.conditions.budget
        m.target, m.staging, m.origin, m.is_outermost = self.target, self.staging, self.origin, self.is_outermost
        m.making, m.used, m.height = self.making, self.used, self.height
        m.concrete_args, m.custom_forward = self.concrete_args, self.custom_forward
        return m

    def settled(self, attempt: Callable[[SummarisingInterpreter], T]) -> T:
        return assumptions.settled(self, attempt)

    def sharing_needed(self) -> Sharing:
        return assumptions.needed(self)

    def only_called(self) -> dict[Class | None, ChildKey]:
        called = {call.module: call.key for call in self.holder_calls if not call.module.is_inspected}
        used_otherwise = {module.cls for module in self.built if module not in called}
        return {module.cls: key for module, key in called.items() if module.cls not in used_otherwise}

    def interface(self, cls: Class, key: ChildKey) -> object | None:
        summary = holders.summary_of(self, cls, key) if self.summaries.enabled else None
        if summary is None or summary.trace.limits:
            return None
        places = (summary.changes, summary.lookups_read)
        return _form(summary.result), *(frozenset((getattr(o, "name", None), s) for o, s in each) for each in places)


def _form(result: Value) -> object:
    return frozenset(
        (each.type, *((_form(entry.value), entry.key and _form(entry.key), entry.repeated) for entry in each.entries))
        if isinstance(each, Collection)
        else (each.kind, each.certain)
        if isinstance(each, Traced)
        else (each.value if isinstance(each, Const) else getattr(each, "cls", type(each)))
        for each in options(result)
    )
