"""What the targets of a project leave to be guessed. A class that they neither reach nor leave open is not checked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fxlint.options import AS_A_PART, AS_THE_ROOT, Provenance, StandIn, Table, Target
from fxlint.targets.recorded import Gate
from fxlint.tracer.real import tracer_named


def gate_for(discovered: Sequence[Target], declared: Sequence[Target]) -> Gate:
    guessed: dict[tuple[StandIn, str, str | None], Target] = {}
    calls = [each for each in open_calls(discovered, declared) if not is_pipeline(each)]
    # Calls that differ only in their settings share a guess, with the settings that leave the most open.
    for call in sorted(calls, key=lambda each: (each.environment, each.training is False)):
        for stand_in in call.stand_ins:
            if stand_in.role != AS_A_PART or not any(_tries_in_place(other, stand_in, call) for other in calls):
                guess = guess_for(stand_in, with_leaves_of(discovered, call))
                guessed.setdefault((stand_in, guess.root, guess.tracer), guess)
    exported = (each for each in discovered if each.settles and is_export(each))
    return Gate(
        not declared and all(each.unresolved and not is_pipeline(each) for each in discovered),
        any(map(is_pipeline, open_calls(discovered, declared))),
        tuple((stand_in, guess) for (stand_in, _, _), guess in sorted(guessed.items(), key=repr)),
        tuple(each for each in declared if any(_repeats(each, other) for other in discovered)),
        tuple(sorted({(each.file, home) for each in exported for home, _ in each.settles})),
    )


def _tries_in_place(other: Target, part: StandIn, call: Target) -> bool:
    """Whether another call tries a part inside the class that holds it here, so that it needs no guess on its own."""
    is_held = other.root == call.root or (dict(other.homes).get(other.root), other.root_name) in call.settles
    placed = (each for each in other.stand_ins if each.role not in (AS_A_PART, AS_THE_ROOT))
    return is_held and other.tracer == call.tracer and any(each._replace(role=AS_A_PART) == part for each in placed)


def open_calls(discovered: Sequence[Target], declared: Sequence[Target]) -> list[Target]:
    """Those that may be given models which no target shows."""
    unsettled = (each for each in discovered if not (each.unresolved and settling(each, declared)))
    return [each for each in unsettled if each.unresolved or each.unknown_part]


def settling(call: Target, declared: Sequence[Target]) -> list[Target]:
    """The declared targets that stand for a call."""
    return [each for each in declared if each.tracer in (None, call.tracer) and set(call.calls) & set(each.calls)]


def is_pipeline(target: Target) -> bool:
    return target.tracer is not None and tracer_named(target.tracer).traits.plans_lookups


def is_export(target: Target) -> bool:
    return target.tracer is not None and tracer_named(target.tracer).traits.exports


def guess_for(stand_in: StandIn, call: Target) -> Target:
    """What a call would be if it were given a stand-in, as a target could declare it."""
    settings = {name: getattr(call, name) for name in _SETTINGS}
    found = Target(Provenance.GUESSED, stand_in.definition[0], stand_in.reference, tracer=call.tracer)
    found = replace(found, homes=(*call.homes, (stand_in.reference, stand_in.definition[0])))
    if stand_in.role == AS_A_PART:
        return replace(found, homes=(), **{name: settings[name] for name in _OF_A_PART})
    if stand_in.role == AS_THE_ROOT:
        return replace(found, with_subclasses=stand_in.with_subclasses, **settings)
    known = [(name, given) for name, given in call.arguments if name != stand_in.role and given is not ...]
    return replace(found, root=call.root, arguments=Table([*known, (stand_in.role, stand_in.reference)]), **settings)


def with_leaves_of(others: Sequence[Target], call: Target) -> Target:
    """A model that is handed to a tracer in one place is likely to be what the calls of unknown roots get as well."""
    leaves = [name for each in others if not each.root and each.tracer == call.tracer for name in each.leaf_names]
    return replace(call, leaf_names=tuple(dict.fromkeys([*call.leaf_names, *leaves]))) if call.root else call


_OF_A_PART = ("training", "leaf_names", "has_gradients", "strict")
_SETTINGS = (*_OF_A_PART, "concrete_args", "environment", "apply_jit", "split_spec", "dynamic_shapes", "unread_shapes")


def _repeats(declared: Target, call: Target) -> bool:
    def said_by(target: Target) -> tuple[object, ...]:
        arguments = {name: str(given).rpartition(":")[2] for name, given in target.arguments}
        rest = (target.training, target.leaf_names, target.environment, target.apply_jit, target.split_spec or ())
        return target.root_name, target.with_subclasses, arguments, dict(target.concrete_args).keys(), rest

    is_plain = declared.pipeline_postproc is None and not (declared.dynamic_shapes or call.unresolved)
    return is_plain and bool(settling(call, [declared])) and said_by(declared) == said_by(call)
