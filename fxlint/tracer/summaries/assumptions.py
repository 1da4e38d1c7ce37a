"""Checks what a finished trace took for granted in using summaries. If it was wrong, the model is traced again."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fxlint.trace import flow
from fxlint.trace.record import Link, ModuleUse, Mutation, Site, TypeTest
from fxlint.trace.values import Module, Op, Tensor, Traced, options
from fxlint.tracer.machine import Machine, Sharing
from fxlint.tracer.summaries.outlines import Outline

if TYPE_CHECKING:
    from fxlint.tracer.interpreter import Interpreter

T = TypeVar("T")


class HolderCall(NamedTuple):
    module: Module
    site: Site
    key: tuple[Outline, Outline]
    changes_inputs: bool


def settled(m: Interpreter, attempt: Callable[[Interpreter], T]) -> T:
    """The result of an attempt that used no summary where it should not have."""
    while True:
        result = attempt(m)
        sharing = _needed(m)
        if sharing == m.sharing or m.limits:
            return result
        m = m.afresh(sharing)


def changes_inputs(m: Machine) -> bool:
    """Whether the model, a leaf or a summarised child changes the batch in place."""
    mutations = (each for log in (m.events, *m.insides.values()) for each in log.all(Mutation))
    owners = (flow.place_of(target)[0] for mutation in mutations for target in options(mutation.target))
    is_own = any(isinstance(owner, Traced) and owner.op is Op.INPUT for owner in owners)
    return is_own or any(call.changes_inputs for call in m.holder_calls)


def _needed(m: Machine) -> Sharing:
    sharing = m.sharing
    state = {each.part for each in m.events.all(Mutation) if isinstance(each.target, Module)}
    changed = (target for each in m.events.all(Mutation) for target in options(each.target))
    state.update(target.holder[1] for target in changed if isinstance(target, Tensor) and target.holder)
    if not state.isdisjoint(m.attributes_summarised):
        sharing = sharing._replace(functions=False)
    if not m.precision.follows_routes:
        return sharing
    calls = [node for node in m.events.all(Traced) if flow.is_lookup_call(node)]
    upstream = flow.upstream(calls)
    if m.holder_calls and (any(node.op is Op.SUMMARY for node in upstream) or _disturbs_a_holder(m, bool(calls))):
        return sharing._replace(holders=False)
    has_steps = not all(node.op is Op.INPUT or flow.is_step(node) for node in upstream)
    if has_steps and any(link.module is None for link in m.events.all(Link)) and sharing.functions:
        is_covered = sharing.after_lookups >= len(calls)
        return sharing if is_covered else sharing._replace(after_lookups=len(calls))
    return sharing


def _disturbs_a_holder(m: Machine, has_own_lookups: bool) -> bool:
    modules = {call.module for call in m.holder_calls}
    if len(modules) < len(m.holder_calls):
        return True
    if any(not call.module.repeated and any(loop.repeated for loop in call.site.loops) for call in m.holder_calls):
        return True
    is_alone = len(modules) == 1 and not has_own_lookups
    if changes_inputs(m) and not (is_alone and not _changes_inputs_itself(m)):
        return True
    return any(not modules.isdisjoint(_above(module)) for module in _swappable_modules_used(m))


def _changes_inputs_itself(m: Machine) -> bool:
    calls, m.holder_calls = m.holder_calls, []
    found = changes_inputs(m)
    m.holder_calls = calls
    return found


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
