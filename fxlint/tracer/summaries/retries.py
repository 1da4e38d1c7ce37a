"""Checks what a finished trace took for granted in using summaries. If it was wrong, the model is traced again.

Two things can only be told at the end. One is state: `forward` changes something that a summarised call has read.
The other is a lookup's route from the batch, which has to be seen node by node. In `self.ebc(prepare(batch))`, the call
of `prepare` is summarised before it is known to feed a lookup, so the second attempt enters it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar, cast

from fxlint.index.uses import own_members, uses_of
from fxlint.program.definitions import Function
from fxlint.trace import flow
from fxlint.trace.conditions import NEVER, Condition
from fxlint.trace.record import Link, ModuleUse, Mutation, TypeTest
from fxlint.trace.values import Module, Op, Tensor, Traced, options
from fxlint.tracer.machine import Machine
from fxlint.tracer.summaries.machine import (
    Routes,
    Sharing,
    SummarisingMachine,
)

M = TypeVar("M", bound=SummarisingMachine)
T = TypeVar("T")


def settled(m: M, attempt: Callable[[M], T]) -> T:
    """The result of an attempt that used no summary where it should not have."""
    while True:
        result, sharing = attempt(m), sharing_needed(m)
        if sharing == m.sharing or m.limits:
            return result
        m = _afresh(m, sharing)


def _afresh(old: M, sharing: Sharing) -> M:
    """A machine for a second attempt, on what is left of the first one's budget."""
    m = old.another(old.scope, old.precision)
    m.sharing, m.substitutes, m.conditions.budget = sharing, old.substitutes, old.conditions.budget
    m.target, m.capture, m.origin, m.is_outermost = old.target, old.capture, old.origin, old.is_outermost
    m.concrete_args, m.custom_forward = old.concrete_args, old.custom_forward
    m.making, m.used, m.height = old.making, old.used, old.height
    return cast(M, m)


def foresee_state(m: SummarisingMachine, method: Function) -> None:
    """What a method assigns is state from its entry on. That spares a second attempt, if no summary has read it."""
    state = own_members(uses_of(method.node).writes)
    if state and m.attributes_summarised.isdisjoint(state):
        m.sharing = m.sharing._replace(state=m.sharing.state | state)


def sharing_needed(m: SummarisingMachine) -> Sharing:
    """The sharing that the model just traced allows."""
    sharing, mutations = m.sharing, m.events.all(Mutation)
    state = {each.part for each in mutations if each.part and isinstance(each.target, Module)}
    changed = (target for each in mutations for target in options(each.target))
    state.update(target.holder[1] for target in changed if isinstance(target, Tensor) and target.holder)
    if not state.isdisjoint(m.attributes_summarised):
        sharing = sharing._replace(state=sharing.state | state)
    if any(link.module and link.module.is_changed for link in m.events.all(Link)):
        return sharing._replace(children=False)  # It changed a child after calling it, which the next step will see.
    if not m.precision.follows_routes:
        return sharing
    calls = [node for node in m.events.all(Traced) if flow.is_lookup_call(node)]
    upstream = flow.upstream(calls)
    if m.holder_calls and (any(node.op is Op.SUMMARY for node in upstream) or _disturbs_a_holder(m)):
        return sharing._replace(children=False)
    has_steps = not all(node.op is Op.INPUT or flow.is_step(node) for node in upstream)
    if has_steps and sharing.functions and any(link.module is None for link in m.events.all(Link)):
        return sharing._replace(after_lookups=max(sharing.after_lookups, len(calls)))
    return sharing


def routes_of(m: SummarisingMachine) -> Routes:
    """Those of a model with its leaves and its summarised children."""
    own, others = _own_routes(m), [call.routes for call in m.holder_calls]
    return Routes(own.changed.union(*(each.changed for each in others)), own.read.union(*(e.read for e in others)))


def _own_routes(m: Machine) -> Routes:
    changed: set[flow.Place] = set()
    for mutation in (each for log in (m.events, *m.insides.values()) for each in log.all(Mutation)):
        for owner, steps in map(flow.place_of, options(mutation.target)):
            if isinstance(owner, Traced) and owner.op is Op.INPUT:
                changed.add((owner, (*steps, mutation.part)))
    calls = [node for node in m.events.all(Traced) if flow.is_lookup_call(node)]
    users = (node for node in (*calls, *flow.upstream(calls)) if not flow.is_step(node))
    read = (flow.place_of(value) for user in users for value in flow.traced_in(user.inputs))
    return Routes(frozenset(changed), frozenset(read))


def _disturbs_a_holder(m: SummarisingMachine) -> bool:
    """Whether a summarised child is called twice, has its input changed, or has its parts used from outside."""
    called: dict[Module, Condition] = {}
    for call in m.holder_calls:
        earlier = called.get(call.module, NEVER)
        is_looped = not call.module.repeated and any(loop.repeated for loop in call.site.loops)
        if is_looped or m.conditions.meet(earlier, call.site.when):
            return True
        called[call.module] = m.conditions.either(earlier, call.site.when)
    parties = [_own_routes(m), *(call.routes for call in m.holder_calls)]
    for changer in parties:
        for changed in changer.changed:
            if any(_may_overlap(changed, read) for other in parties if other is not changer for read in other.read):
                return True
    return any(not called.keys().isdisjoint(_above(module)) for module in _swappable_modules_used(m))


def _may_overlap(first: flow.Place, second: flow.Place) -> bool:
    steps = zip(first[1], second[1], strict=False)
    return first[0] is second[0] and all(a == b or a is None or b is None for a, b in steps)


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
