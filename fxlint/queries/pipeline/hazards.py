"""What goes wrong because a lookup is pipelined: its input is computed early, once, and behind a wrapper."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from fxlint.budget import MAX_RECIPE_DEPTH
from fxlint.findings import Verdict
from fxlint.knowledge import libraries, train_pipeline
from fxlint.program.definitions import Value
from fxlint.queries import effects
from fxlint.queries.pipeline import decisions
from fxlint.queries.pipeline.causes import Cause, Flaw
from fxlint.queries.pipeline.flags import coincide
from fxlint.queries.pipeline.routes import Route
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import ALWAYS, Condition
from fxlint.trace.flow import is_read_from_batch, is_step
from fxlint.trace.record import ChildLoop, Divergence, Events, LibraryCall, ModuleUse, Mutation, Site, Trace, TypeTest
from fxlint.trace.types import class_name
from fxlint.trace.values import (
    Collection,
    Config,
    Const,
    Either,
    Module,
    Op,
    Traced,
    leaves,
    narrowed,
    options,
    text_of,
)


def hazards(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    yield from _lookups_called_twice(trace, routes)
    yield from _postprocs_called_twice(trace, routes)
    yield from _inspections(trace, routes)
    yield from _members_lost_in_sharding(trace, routes)
    yield from _bypassed_lookups(trace, routes)
    yield from _divergences(trace, routes)
    yield from _decisions(trace, routes)
    changes = _changes_by_owner(trace, routes)
    for route in routes:
        yield from _changes_in_place(trace, route, changes)
        route.doubts += _changes_made_early(trace, route)


def recipe(value: Value, depth: int = MAX_RECIPE_DEPTH) -> object:
    """Equal for two values that are computed from the same things in the same way."""
    if isinstance(value, Const):
        return value.value
    if isinstance(value, (Collection, Either)) and depth:
        return tuple(recipe(leaf, depth - 1) for leaf in leaves(value))
    if isinstance(value, Traced) and depth and (is_step(value) or value.op is Op.MODULE):
        return (
            value.name,
            value.target,
            *(recipe(argument, depth // 2 if value.target else depth - 1) for argument in value.inputs),
        )
    return value


def _earlier_call(trace: Trace, rivals: list[Traced], call: Traced, routes: list[Route]) -> Traced | None:
    """One that is shown to happen together with a call. Two open flags may exclude each other, or may not."""
    meeting = [each for each in rivals if trace.can_happen(each.site.when, call.site.when)]
    first = next((each for each in meeting if coincide(trace, each.site.when, call.site.when)), None)
    if meeting and not first:
        rows = f"{meeting[0].site.node.lineno} and {call.site.node.lineno}"
        for route in routes:
            route.doubts.append(f"`{call.module.path}` is called at lines {rows}, and some settings may allow both")
    return first


def _repeats(call: Traced) -> bool:
    """Whether one module is called on every pass of a loop of unknown length."""
    return not call.module.repeated and any(loop.repeated and loop.when == call.site.when for loop in call.site.loops)


def _lookups_called_twice(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    so_far: dict[Module, list[Route]] = {}
    for route in routes:
        same = [] if route.lookup.repeated else so_far.setdefault(route.lookup, [])
        rival = _earlier_call(trace, [each.call for each in same], route.call, [route])
        earlier = next((each for each in same if each.call is rival), None)
        same.append(route)
        if earlier or _repeats(route.call):
            both = [route, earlier] if earlier else [route]
            active = any(each.pipelined for each in both)
            first = earlier.call.site if earlier else None
            yield Cause(
                Flaw.LOOKUP_CALLED_TWICE, route.call.site, Verdict.CRASH, both, active, route.lookup, other=first
            )


def _postprocs_called_twice(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    calls_of: dict[Value | None, list[Traced]] = {}
    for node in trace.all(Traced):
        if node.op is Op.MODULE:
            calls_of.setdefault(node.target, []).append(node)
    for module, (using, swapped) in _postprocs(routes).items():
        calls = calls_of[module]
        on_a_route = {call for route in using for call in route.postprocs}
        for index, call in enumerate(calls if not module.repeated else ()):
            rivals = [c for c in calls[:index] if {c, call} & on_a_route and recipe(c) != recipe(call)]
            rivals = [c for c in rivals if not _only_feeds(trace, c, call)]
            first = rival.site if (rival := _earlier_call(trace, rivals, call, using)) else None
            if first or (_repeats(call) and _varies(call)):
                yield Cause(
                    Flaw.POSTPROC_CALLED_TWICE, call.site, Verdict.WRONG_RESULT, using, swapped, module, other=first
                )


def _only_feeds(trace: Trace, inner: Traced, outer: Traced) -> bool:
    """In `p(p(x))` the outer call overwrites the cached output, which is right if nothing else uses the inner one."""
    unused, derived, feeds = {inner}, {inner}, False
    for node in trace.all(Traced):
        taken = derived.intersection(leaf for argument in node.inputs for leaf in leaves(argument))
        if taken and node.op is Op.MODULE and node.module.is_lookup:
            return False
        unused -= taken
        if node is outer:
            feeds = bool(taken)
        elif taken:
            derived.add(node)
            unused.add(node)
    return feeds and not unused and not derived.intersection(leaves(trace.output or outer))


def _varies(call: Traced) -> bool:
    pending = [leaf for argument in call.inputs for leaf in leaves(argument)]
    while pending:
        value = pending.pop()
        if isinstance(value, Config):
            return True
        if isinstance(value, Traced) and is_step(value) and value.site.loops:
            pending += value.args
    return False


def _postprocs(routes: list[Route]) -> dict[Module, tuple[list[Route], bool]]:
    found: dict[Module, tuple[list[Route], bool]] = {}
    for route in routes:
        for call, swapped in route.postprocs.items():
            using, before = found.get(call.module, ([], False))
            found[call.module] = ([*using, route], before or swapped)
    return found


def _inspections(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    postprocs = _postprocs(routes)
    for use in trace.all(ModuleUse):
        if use.module in postprocs and use.attribute not in train_pipeline.ON_THE_WRAPPER:
            using, swapped = postprocs[use.module]
            yield Cause(Flaw.SWAPPED_MODULE_INSPECTED, use.site, Verdict.CRASH, using, swapped, use.module)
    for asked in trace.all(LibraryCall):
        module, name = [*asked.arguments.positional, None, None][:2]
        is_probe = asked.name == "builtins.hasattr" and isinstance(module, Module) and module in postprocs
        if is_probe and isinstance(module, Module) and text_of(name) in module.attrs:
            using, swapped = postprocs[module]
            yield Cause(Flaw.SWAPPED_MODULE_INSPECTED, asked.site, Verdict.WRONG_RESULT, using, swapped, module)
    looping = {loop.site.frame for loop in trace.all(ChildLoop) if loop.module is loop.site.frame.owner}
    for test in trace.all(TypeTest):
        names = [class_name(cls) or "" for cls in test.classes]
        if not (test.matches and isinstance(test.value, Module)) or any(
            n.startswith(train_pipeline.TRUE_OF_THE_REPLACEMENT) for n in names
        ):
            continue
        if test.value.is_lookup or test.value in postprocs:
            using, swapped = postprocs.get(test.value, ([r for r in routes if r.lookup is test.value], True))
            flaw = Flaw.TYPE_TEST_IN_CHILD_LOOP if test.site.frame in looping else Flaw.SWAPPED_MODULE_INSPECTED
            yield Cause(flaw, test.site, Verdict.WRONG_RESULT, using, swapped, test.value)


def _members_lost_in_sharding(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    """A read behind any guard of its own may be meant for the unsharded model alone."""
    tested = {test.value for test in trace.all(TypeTest)}
    for use in trace.all(ModuleUse):
        is_lost = use.attribute in libraries.LOST_IN_SHARDING.get(use.module.library or "", ())
        if is_lost and use.module not in tested and not _is_tried(use.site):
            own = [route for route in routes if route.lookup is use.module]
            if any(trace.conditions.implies(route.call.site.when, use.site.when) for route in own):
                yield Cause(Flaw.SWAPPED_MODULE_INSPECTED, use.site, Verdict.CRASH, own, module=use.module)


def _is_tried(site: Site) -> bool:
    return any(syntax.is_tried(each.frame.scope.file, each.node) for each in site.chain())


def _bypassed_lookups(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    """Calls that miss the sharded module: of `.forward()`, or of the old lookup as kept in a plain list or dict."""
    for node in trace.all(Traced):
        if node.op is Op.FUNCTION and isinstance(node.target, Module) and node.target.is_lookup:
            yield Cause(Flaw.METHOD_CALL, node.site, Verdict.CRASH, [], module=node.target)
    for route in routes:
        frame, call = route.call.site.frame, route.call.site.node
        if isinstance(call, ast.Call) and not isinstance(call.func, ast.Attribute):
            for read in (node for node in frame.seen if isinstance(node, ast.Attribute) and node.attr != "_modules"):
                stored = (value for value in frame.values(read) if isinstance(value, Collection))
                if any(v.site and not v.site.in_graph and route.lookup in leaves(v) for v in stored):
                    yield Cause(
                        Flaw.STALE_LOOKUP, route.call.site.at(read), Verdict.CRASH, [route], module=route.lookup
                    )


def _divergences(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    diverging: dict[Traced, list[Value]] = {}
    for divergence in trace.all(Divergence):
        diverging.setdefault(divergence.call, []).extend(leaves(divergence.value))
    for route in routes:
        site = route.call.site
        if not site.in_graph:
            twins = [other for other in routes if other.lookup is route.lookup and other.call.site.in_graph]
            traced = {recipe(leaf) for twin in twins for argument in twin.call.inputs for leaf in leaves(argument)}
            given = (leaf for argument in route.call.inputs for leaf in leaves(argument) if is_read_from_batch(leaf))
            if not twins:
                yield Cause(Flaw.TRACING_ONLY_PATH, site, Verdict.NOT_PIPELINED, [route], module=route.lookup)
            elif any(recipe(leaf) not in traced for leaf in given):
                is_felt = any(twin.pipelined for twin in twins)
                yield Cause(Flaw.TRACING_ONLY_PATH, site, Verdict.WRONG_RESULT, twins, is_felt, route.lookup)
            continue
        for call in filter(diverging.__contains__, (route.call, *route.postprocs)):
            traced = {recipe(leaf) for argument in call.inputs for leaf in leaves(argument)}
            stray = next((v for v in diverging[call] if isinstance(v, Traced) and recipe(v) not in traced), None)
            if stray and not _is_unchanged(stray, traced):
                yield Cause(
                    Flaw.TRACING_ONLY_PATH, stray.site, Verdict.WRONG_RESULT, [route], route.pipelined, call.module
                )


def _decisions(trace: Trace, routes: list[Route]) -> Iterator[Cause]:
    """The running model makes them anew for each batch, and the pipeline keeps the route that it traced."""
    modes = [when for (subject, _), when in trace.facts.items() if getattr(subject, "volatile", None) == "training"]
    for route in (route for route in routes if route.call.site.in_graph):
        for test in decisions.tests_for_none(trace, route):
            yield Cause(Flaw.FROZEN_DECISION, test, Verdict.CRASH, [route], route.pipelined)
        same = [other for other in routes if other.lookup is route.lookup] if modes else []
        if any(_fed(trace, same, mode) != _fed(trace, same, trace.conditions.negate(mode)) for mode in modes):
            for test in decisions.tests_of_the_mode(trace, route, True):
                yield Cause(Flaw.FROZEN_DECISION, test, Verdict.WRONG_RESULT, [route], route.pipelined)


def _fed(trace: Trace, routes: list[Route], mode: Condition) -> set[object]:
    """All that one lookup and its postprocs may be given in a mode. If it is not called there, in any mode."""
    calls = [call for route in routes for call in (route.call, *route.postprocs)]
    mode = mode if any(trace.can_happen(route.call.site.when, mode) for route in routes) else ALWAYS
    given = (value for call in calls if trace.can_happen(call.site.when, mode) for value in call.inputs)
    return {recipe(option) for value in given for option in options(narrowed(trace.conditions, value, mode))}


def _is_unchanged(value: Traced, traced: set[object]) -> bool:
    """Whether the running model only moves what the trace saw, or does something that could not be read."""
    moved = value.op is Op.METHOD and value.name in train_pipeline.MOVES and recipe(value.args[0]) in traced
    return moved or value.op is Op.OPAQUE


class _Change(NamedTuple):
    mutation: Mutation
    site: Site
    order: int
    leaf: Traced | None
    """The call inside which it happens, if the trace did not enter that."""


def _changes_by_owner(trace: Trace, routes: list[Route]) -> dict[Value, list[_Change]]:
    postprocs = {call for route in routes for call in route.postprocs}
    changes = [_Change(each, each.site, trace.order(each), None) for each in trace.all(Mutation)]
    for leaf, events in trace.insides.items():
        if leaf not in postprocs:
            changes += [_Change(each, leaf.site, trace.order(leaf), leaf) for each in events.all(Mutation)]
    found: dict[Value, list[_Change]] = {}
    for change in changes:
        for owner in dict.fromkeys(flow.place_of(target)[0] for target in options(change.mutation.target)):
            found.setdefault(owner, []).append(change)
    return found


def _changes_in_place(trace: Trace, route: Route, changes: dict[Value, list[_Change]]) -> Iterator[Cause]:
    owners, computed = dict.fromkeys(flow.place_of(value)[0] for value, _ in route.reads), set(route.computed)
    own_sites = {node.site.node for node in route.computed}
    for mutation, site, order, leaf in (change for owner in owners for change in changes.get(owner, ())):
        if leaf not in computed and site.node not in own_sites:
            for value, user in route.reads:
                is_altered = order < trace.order(user) and _alters(trace, mutation, order, value, user)
                if is_altered and trace.can_happen(site.when, value.site.when, user.site.when):
                    yield Cause(Flaw.CHANGED_IN_PLACE, site, Verdict.WRONG_RESULT, [route], route.pipelined)
                    break


def _changes_made_early(trace: Trace, route: Route) -> Iterator[str]:
    """A postproc that changes the batch does so before `forward` starts, and so before any code above its call."""
    replayed = flow.upstream([route.call])
    for call in route.postprocs:
        for mutation in effects.inside(trace, call).all(Mutation):
            for owner, changed in map(flow.place_of, options(mutation.target)):
                changed += (mutation.part,) if mutation.part else ()
                if isinstance(owner, Traced) and owner.op is Op.INPUT:
                    earlier = (n for n in trace.all(Traced) if trace.order(n) < trace.order(call) and n not in replayed)
                    places = (
                        flow.place_of(each) for n in earlier if not is_step(n) for each in flow.traced_in(n.inputs)
                    )
                    if any(source is owner and steps and _overlap(steps, changed) for source, steps in places):
                        yield f"`{call.module.path}` changes a part of the batch that is also read above its call"


def _alters(trace: Trace, mutation: Mutation, order: int, value: Traced, user: Traced) -> bool:
    owner, read = flow.place_of(value)
    if not (isinstance(owner, Traced) and owner.op in (Op.INPUT, Op.MODULE)):
        return False
    for target in options(mutation.target):
        changed_owner, changed = flow.place_of(target)
        changed += (mutation.part,) if mutation.part else ()
        if changed_owner is not owner or not _overlap(changed, read):
            continue
        if len(changed) <= len(read):
            if not mutation.part or _step_order(trace, value, len(read) - len(changed)) > order:
                return True
        elif (user.op is Op.MODULE and user.module.is_lookup) or (
            user.op in (Op.MODULE, Op.WRAPPED) and reads(effects.inside(trace, user), owner, changed)
        ):
            return True
    return False


def _step_order(trace: Trace, value: Traced, steps_back: int) -> int:
    """When the step that a rebinding replaces was read. What was read before it is not affected."""
    for _ in range(steps_back):
        source = options(value.args[0])[-1] if value.args else None
        value = source if isinstance(source, Traced) else value
    return trace.order(value)


def _overlap(a: tuple[object, ...], b: tuple[object, ...]) -> bool:
    return a[: len(b)] == b[: len(a)]


def reads(events: Events, owner: Value, changed: tuple[object, ...]) -> bool:
    places = (flow.place_of(node) for node in events.all(Traced))
    return any(source is owner and len(steps) >= len(changed) and _overlap(steps, changed) for source, steps in places)
