"""Checks what a finished trace took for granted in using summaries. If it was wrong, the model is traced again."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import NEVER, Condition
from fxlint.trace.record import Demand, Frame, Link, ModuleUse, Mutation, Rejection, Site, TypeTest, take_apart
from fxlint.trace.values import Collection, Either, Module, Op, Tensor, Traced, Unknown, Veiled, leaves, options
from fxlint.tracer.machine import Machine, Node
from fxlint.tracer.summaries.outlines import Outline

if TYPE_CHECKING:
    from fxlint.tracer.interpreter import Interpreter

T = TypeVar("T")
_OF_CONTAINERS = frozenset({"builtins.tuple", "builtins.list", "builtins.len", "builtins.isinstance"})
_HANDING_ON = ast.Return | ast.Tuple | ast.List | ast.IfExp | ast.Expr | ast.GeneratorExp | ast.ListComp


class Sharing(NamedTuple):
    functions: bool = True
    holders: bool = True
    hopeful: bool = True
    state: frozenset[str] = frozenset()
    after_lookups: int = 0


NO_SHARING = Sharing(functions=False, holders=False, hopeful=False)


class HolderCall(NamedTuple):
    module: Module
    site: Site
    key: tuple[Outline, Outline]
    changes: set[flow.Place]
    lookups_read: set[flow.Place]


def settled(m: Interpreter, attempt: Callable[[Interpreter], T]) -> T:
    """The result of an attempt that used no summary where it should not have."""
    while True:
        result = attempt(m)
        sharing = needed(m)
        if sharing == m.sharing or m.limits:
            return result
        m, spoilt = m.afresh(sharing), m
        take_apart(spoilt.frames, [*spoilt.built, spoilt.conditions])


def changes(m: Machine) -> set[flow.Place]:
    """The parts of the batch that the model, a leaf or a summarised child changes in place."""
    return _own_changes(m).union(*(call.changes for call in m.holder_calls))


def lookups_read(m: Machine) -> set[flow.Place]:
    """The parts of the batch that lie on the way to a lookup."""
    return _own_reads(m).union(*(call.lookups_read for call in m.holder_calls))


def _own_changes(m: Machine) -> set[flow.Place]:
    found: set[flow.Place] = set()
    for mutation in (each for log in (m.events, *m.insides.values()) for each in log.all(Mutation)):
        for owner, steps in map(flow.place_of, options(mutation.target)):
            if isinstance(owner, Traced) and owner.op is Op.INPUT:
                found.add((owner, (*steps, mutation.part)))
    return found


def _own_reads(m: Machine) -> set[flow.Place]:
    calls = [node for node in m.events.all(Traced) if flow.is_lookup_call(node)]
    users = (node for node in (*calls, *flow.upstream(calls)) if not flow.is_step(node))
    return {flow.place_of(value) for user in users for value in flow.traced_in(user.inputs)}


def _may_overlap(first: flow.Place, second: flow.Place) -> bool:
    steps = zip(first[1], second[1], strict=False)
    return first[0] is second[0] and all(a == b or a is None or b is None for a, b in steps)


def needed(m: Machine) -> Sharing:
    """The sharing that the model just traced allows."""
    sharing = m.sharing
    state = {each.part for each in m.events.all(Mutation) if each.part and isinstance(each.target, Module)}
    changed = (target for each in m.events.all(Mutation) for target in options(each.target))
    state.update(target.holder[1] for target in changed if isinstance(target, Tensor) and target.holder)
    if not state.isdisjoint(m.attributes_summarised):
        sharing = sharing._replace(state=sharing.state | state)
    if not m.precision.follows_routes:
        return sharing._replace(hopeful=False) if hoped_in_vain(m) else sharing
    calls = [node for node in m.events.all(Traced) if flow.is_lookup_call(node)]
    upstream = flow.upstream(calls)
    if m.holder_calls and (any(node.op is Op.SUMMARY for node in upstream) or _disturbs_a_holder(m)):
        return sharing._replace(holders=False)
    has_steps = not all(node.op is Op.INPUT or flow.is_step(node) for node in upstream)
    if has_steps and any(link.module is None for link in m.events.all(Link)) and sharing.functions:
        is_covered = sharing.after_lookups >= len(calls)
        return sharing if is_covered else sharing._replace(after_lookups=len(calls))
    return sharing


def doubtful(m: Machine) -> list[Traced]:
    """The values at which tracing stops, here or in a child, if they are Proxies after all."""
    stops: list[Demand | Rejection] = [*m.events.all(Demand), *m.events.all(Rejection)]
    return [node for node in (*(stop.value for stop in stops), *m.doubted) if node and not node.certain]


def hoped_in_vain(m: Machine) -> bool:
    """Whether something that a child's own trace left open has come to matter."""
    if m.looked_behind_a_veil or any(node.certain for node in m.doubted):
        return True
    frames = m.events.all(Frame) if m.has_veils else ()
    entered = {frame.caller.node for frame in frames if frame.caller}
    return any(
        Veiled in map(type, leaves(value)) and not _only_hands_on(frame, node, value, entered)
        for frame in frames
        for node, values in frame.seen.items()
        for _, value in values
        if isinstance(value, (Unknown, Either, Collection))
    )


def _only_hands_on(frame: Frame, node: ast.AST, value: Value, entered: set[Node]) -> bool:
    """Whether the code around an expression does not look at the veiled value that it is or holds."""
    user = syntax.parent(frame.scope.file, node)
    user = syntax.parent(frame.scope.file, user) if isinstance(user, ast.keyword) and user.arg else user
    if isinstance(user, ast.Call) and node is not user.func:
        return all(_only_takes_in(callee, user in entered, value) for callee in frame.values(user.func) or [value])
    if Veiled not in map(type, options(value)):
        return not isinstance(user, (ast.Starred, ast.keyword))
    if isinstance(user, ast.Compare):
        return isinstance(user.ops[0], (ast.Is, ast.IsNot)) and getattr(user.comparators[0], "value", user) is None
    if isinstance(user, (ast.Assign, ast.AnnAssign)):
        targets = user.targets if isinstance(user, ast.Assign) else [user.target]
        return all(isinstance(target, ast.Name) for target in targets)
    return isinstance(user, _HANDING_ON) and node is not getattr(user, "test", None)


def _only_takes_in(callee: Value, is_entered: bool, argument: Value) -> bool:
    if isinstance(callee, Library):
        return callee.name in _OF_CONTAINERS and Veiled not in map(type, options(argument))
    return callee.takes_its_fields if isinstance(callee, Class) else isinstance(callee, Function) and is_entered


def _disturbs_a_holder(m: Machine) -> bool:
    called: dict[Module, Condition] = {}
    for call in m.holder_calls:
        if m.conditions.both(called.get(call.module, NEVER), call.site.when):
            return True
        called[call.module] = m.conditions.either(called.get(call.module, NEVER), call.site.when)
    if any(not call.module.repeated and any(loop.repeated for loop in call.site.loops) for call in m.holder_calls):
        return True
    parties = [(_own_changes(m), _own_reads(m)), *((call.changes, call.lookups_read) for call in m.holder_calls)]
    for index, (changed, _) in enumerate(parties):
        read = (
            {place for other, (_, places) in enumerate(parties) if other != index for place in places}
            if changed
            else ()
        )
        if any(_may_overlap(first, second) for first in changed for second in read):
            return True
    return any(not called.keys().isdisjoint(_above(module)) for module in _swappable_modules_used(m))


def _swappable_modules_used(m: Machine) -> Iterator[Module]:
    """The lookups, and the modules that may be postprocs, that traced code calls or inspects."""
    used = [node.target for node in m.events.all(Traced)] + [test.value for test in m.events.all(TypeTest)]
    for module in (*used, *(use.module for use in m.events.all(ModuleUse))):
        if isinstance(module, Module) and (module.is_lookup or (module.cls and not module.holds_lookup)):
            yield module


def _above(module: Module) -> set[Module]:
    found: set[Module] = set()
    while module.holder and module.holder[0] not in found:
        module = module.holder[0]
        found.add(module)
    return found
