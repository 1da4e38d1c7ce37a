"""What a run concludes about a whole target."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import NamedTuple

UNKNOWN_VERDICT = ("FX006", "unknown-verdict")


class Soundness(Enum):
    """From best to worst."""

    OK = "ok"
    UNKNOWN = "unknown"
    NOT_PIPELINED = "not-pipelined"
    DIFFERS = "differs"
    STOPS = "stops"

    @property
    def severity(self) -> int:
        return list(Soundness).index(self)


_BY_PREFIX = {
    **dict.fromkeys(("FX1", "FX520"), Soundness.NOT_PIPELINED),
    **dict.fromkeys(("FX3", "FX506", "FX507", "FX508", "FX510", "FX513", "FX523", "FX528"), Soundness.DIFFERS),
    **dict.fromkeys(("FX2", "FX5", "FX6"), Soundness.STOPS),
}


def of_rule(code: str) -> Soundness | None:
    """The least that a finding means for its target. The verdict on a lookup may be worse."""
    return _BY_PREFIX.get(code) or _BY_PREFIX.get(code[:3])


class Standing(NamedTuple):
    """The verdict on a target, or on one of the models that it stands for."""

    target: str
    """The same for all of its models, and for no other target's."""
    root: str
    """Empty where it is not known."""
    tracer: str
    places: tuple[tuple[Path, int], ...]
    """The file and row of each call that hands it over."""
    is_declared: bool
    verdict: Soundness
    reason: str = ""
    model: str = ""
    """Of a declared target, the variant that the verdict is for."""
    models: int = 1
    lookups: int = 0
    pipelined: int = 0
    has_guesses: bool = False
    """Whether guessed models stand in for its root or a part."""
    declared_as: tuple[str, ...] = ()
    """The declared targets that only repeat it."""


def combined(standings: Iterable[Standing]) -> list[Standing]:
    """One for each target, with the worst verdict on its models."""
    found: dict[tuple[str, str], Standing] = {}
    for each in sorted(standings, key=lambda each: (-each.verdict.severity, each.model, each.reason, each.pipelined)):
        worst = found.setdefault((each.target, each.tracer), each)
        if worst is not each and each.is_declared:
            found[each.target, each.tracer] = worst._replace(
                models=worst.models + 1,
                lookups=worst.lookups + each.lookups,
                pipelined=worst.pipelined + each.pipelined,
            )
    return sorted(found.values(), key=lambda each: (not each.places, each.places, each.root, each.target, each.tracer))
