"""Pools the calls of one layer that flags would multiply, so that its code is run once for all of them.

    layer = Core()
    if scaled: layer = Scaled(layer)
    if shifted: layer = Shifted(layer)       # with n such flags: n + 1 options, and 2**n ways to `Core`

A *pool* is a call, with the later ones that it *covers*: those that have no argument of a kind that it did not have.
Only the first is run. It runs under a new variable, whose meaning is that one of the calls happens, and grows as calls
join. Each kind of each argument gets such a variable too. So no call is left out, and a finding inside is checked
against all of them before it is reported. What is lost, and counted, is which node came by which call.

Two sorts of call are pooled, where routes do not matter: an *inner call*, which one option of a callee makes of
another, and any call of a child that has very many flags.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import NamedTuple

from fxlint.budget import MAX_INNER_CALLS, MAX_UNPOOLED_CALLEES, MAX_UNPOOLED_FLAGS
from fxlint.knowledge.operations import Kind
from fxlint.program.binding import bind
from fxlint.program.classes import Class, decorator_names
from fxlint.program.definitions import Function, Value
from fxlint.source import syntax
from fxlint.trace.conditions import ALWAYS, NEVER, Condition
from fxlint.trace.values import (
    NONE,
    Arguments,
    Const,
    Either,
    Instance,
    Module,
    Partial,
    Summarised,
    Traced,
    Unknown,
    guarded,
    options,
)
from fxlint.tracer import graph, hierarchy
from fxlint.tracer.machine import Machine, Node

Call = Callable[[Arguments], Value]
_Kinds = dict[Hashable, list[tuple[Condition, Value]]]
"""The options of one argument, by their kinds."""


def call_child(m: Machine, module: Module, arguments: Arguments, node: Node, call: Call) -> Value:
    """The result of a call that enters a child."""
    if not (module.cls and _may_pool(m, arguments) and _flags_of(module.cls) > MAX_UNPOOLED_FLAGS):
        return call(arguments)
    pools: list[Pool] = m.child_pools.setdefault(module, [])
    key, kinds = _key(m, "", arguments, node), _by_kind(m, arguments)
    for pool in pools:
        if pool.covers(key, kinds):
            m.approximate(f"the limit of {MAX_UNPOOLED_FLAGS} optional parameters of a child")
            return pool.join(kinds, node)
    pools.append(Pool(m, key, kinds))
    return pools[-1].run(kinds, arguments, call)


def call_each(
    m: Machine, callee: Either, method: str, arguments: Arguments, node: Node, call: Callable[[Value, Arguments], Value]
) -> Value:
    """The result of calling each option of a callee, or a method of each."""
    new = {each for each in options(callee) if isinstance(each, (Instance, Function, Partial)) and each not in m.pools}
    own: set[Value] = set(new) if len(new) > MAX_UNPOOLED_CALLEES else set()

    def call_option(option: Value) -> Value:
        if option not in m.pools:
            return call(option, arguments)
        if method == "__call__" and _refuses_a_keyword(m, option, arguments):
            m.path = NEVER  # The flag that chose this call has chosen another option.
            return NONE
        return _call_option(m, m.pools[option], method, arguments, node, partial(call, option), option not in own)

    if own:  # Wrappers go first, so that a direct call of what they wrap can join their pool.
        callee = Either(sorted(callee.options, key=lambda case: not _is_given_a_module(case[1])))
    m.pools.update({option: [] for option in own})
    try:
        return m.each(callee, call_option)
    finally:
        for option in own:
            del m.pools[option]


def _call_option(
    m: Machine, pools: list[Pool | None], method: str, arguments: Arguments, node: Node, call: Call, is_inner: bool
) -> Value:
    """`pools` has None for each inner call that could not be pooled."""
    if not (is_inner or pools):
        return call(arguments)
    key, kinds = _key(m, method, arguments, node), _by_kind(m, arguments)
    may_pool = _may_pool(m, arguments)
    for pool in pools:
        if pool and may_pool and pool.covers(key, kinds):
            m.approximate(f"the limit of {MAX_UNPOOLED_CALLEES} options of a callee")
            return pool.join(kinds, node)
    if not is_inner:
        return call(arguments)
    if len(pools) >= MAX_INNER_CALLS:
        return m.approximate(f"the limit of {MAX_INNER_CALLS} different ways through optional wrappers")
    pool = Pool(m, key, kinds) if may_pool else None
    pools.append(pool)
    return pool.run(kinds, arguments, call) if pool else call(arguments)


class _Union:
    """A variable that holds where one of some paths and its condition do. More can be added until tracing ends."""

    def __init__(self, m: Machine) -> None:
        conditions = m.conditions
        self.cases: list[tuple[Condition, Condition]] = []

        def meaning() -> Condition:
            cases = (conditions.abstracted(conditions.both(path, when)) for path, when in self.cases)
            return reduce(conditions.either, cases, NEVER)

        self.literal = conditions.standing_for(meaning)


class _Slot(NamedTuple):
    """The options of one kind that an argument had in the first call of a pool."""

    kind: Hashable
    values: list[Value]
    when: _Union

    def fits(self, kind: Hashable) -> bool:
        """Whether they were of a kind, or have since been shown to be."""
        return kind == self.kind or kind == _kind(self.values[0])


class Pool:
    """The calls of one option that the first of them covers. Its values stand for those of all."""

    def __init__(self, m: Machine, key: Hashable, kinds: list[_Kinds]) -> None:
        self._m = m
        self._key = key
        self._happens = _Union(m)
        self._slots = [
            [_Slot(kind, [value for _, value in cases], _Union(m)) for kind, cases in argument.items()]
            for argument in kinds
        ]
        self._result: Value | None = None
        self._returns = False

    def covers(self, key: Hashable, kinds: list[_Kinds]) -> bool:
        """Whether a call has no argument of a kind that the first did not have."""
        if self._result is None or key != self._key:
            return False
        arguments = zip(kinds, self._slots, strict=True)
        return all(any(slot.fits(kind) for slot in slots) for argument, slots in arguments for kind in argument)

    def run(self, kinds: list[_Kinds], arguments: Arguments, call: Call) -> Value:
        """Make the first call."""
        m, entry = self._m, self._m.path
        self._add(kinds)
        m.path = self._happens.literal
        values, count = [self._any_in(slots) for slots in self._slots], len(arguments.positional)
        keywords = dict(zip(arguments.keywords, values[count:], strict=True))
        result = call(arguments._replace(positional=values[:count], keywords=keywords))
        self._result, self._returns = m.abstracted(m.narrow(result)), m.path != NEVER
        m.path = entry if self._returns else NEVER
        return self._result

    def join(self, kinds: list[_Kinds], node: Node) -> Value:
        """Make a later call, which has the result of the first."""
        m = self._m
        assert self._result
        if others := self._add(kinds):  # No rule may take them for unused.
            use = Summarised("call", [*others], m.site(node))
            use.data_sources = use.gradient_sources = others
            m.events.add(use)
        if not self._returns:
            m.path = NEVER
        return self._result

    def _any_in(self, slots: list[_Slot]) -> Value:
        m = self._m
        shares = m.shares(slot.when.literal for slot in slots[:-1])
        return m.join(zip(shares, (m.any_of(slot.values) for slot in slots), strict=True))

    def _add(self, kinds: list[_Kinds]) -> list[Traced]:
        """Add the current path to the meanings. Returns the nodes for which others stand."""
        m, others = self._m, []
        m.conditions.budget.spend(len(kinds))
        self._happens.cases.append((m.path, ALWAYS))
        for argument, slots in zip(kinds, self._slots, strict=True):
            for kind, cases in argument.items():
                slot = next(each for each in slots if each.fits(kind))
                first = slot.values[0]
                for when, value in cases:
                    slot.when.cases.append((m.path, when))
                    if isinstance(value, Traced) and isinstance(first, Traced) and value not in slot.values:
                        others.append(value)
                        if first.kind is Kind.TENSOR:
                            graph.used_as_tensor(value)
        return others


def _may_pool(m: Machine, arguments: Arguments) -> bool:
    is_told_by_kinds = all(isinstance(entry.value, Unknown) for entry in arguments.rest)
    return is_told_by_kinds and m.in_graph and not (m.precision.follows_routes or m.probing)


def _key(m: Machine, method: str, arguments: Arguments, node: Node) -> Hashable:
    """What the calls of one pool must have in common: their form, and the contexts, such as `no_grad`, around them."""
    contexts: list[ast.AST] = []
    for site in m.site(node).chain():
        around = syntax.ancestors(site.frame.scope.file, site.node)
        contexts += [each for each in around if isinstance(each, ast.With) or decorator_names(each)]
    return method, bool(m.catching), arguments.open, len(arguments.positional), *arguments.keywords, *contexts


def _flags_of(cls: Class) -> int:
    """The optional parameters of the constructors and `forward`s of a class and its bases."""
    methods = (each.own_method(name) for each in cls.mro for name in ("__init__", "forward"))
    signatures = [method.node.args for method in methods if method]
    return sum(default is not None for each in signatures for default in (*each.defaults, *each.kw_defaults))


def _refuses_a_keyword(m: Machine, callee: Value, arguments: Arguments) -> bool:
    """Whether a call of a module is certain to raise a TypeError."""
    if not (isinstance(callee, Module) and callee.cls and arguments.keywords):
        return False
    forward = callee.cls.method("forward")
    if forward is None or forward.node.args.kwarg or decorator_names(forward.node) or callee.cls.method("__call__"):
        return False
    bound = bind(forward.node.args, arguments.positional, arguments.keywords, 1)
    return bool(bound.extra_keywords) and hierarchy.stored(m, callee, "forward") is None


def _is_given_a_module(value: Value) -> bool:
    if not (isinstance(value, Module) and value.arguments):
        return False
    return any(isinstance(each, Module) for argument in value.arguments.all for each in options(argument))


def _by_kind(m: Machine, arguments: Arguments) -> list[_Kinds]:
    found: list[_Kinds] = []
    for argument in (*arguments.positional, *arguments.keywords.values()):
        found.append({})
        for when, value in guarded(m.narrow(argument, m.graph_path)):
            found[-1].setdefault(_kind(value), []).append((when, value))
    return found


def _kind(value: Value) -> Hashable:
    if isinstance(value, Traced) and not value.assigned:
        return value.kind, value.certain, value.varies, None if value.kind is Kind.TENSOR else value.hint
    if isinstance(value, Unknown):
        return Unknown
    return (type(value.value), value.value) if isinstance(value, Const) else value
