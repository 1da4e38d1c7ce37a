"""What a trace records under torch.distributed.pipelining, besides what export does."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from fxlint.trace.capture import Capture
from fxlint.trace.values import Module

if TYPE_CHECKING:
    from fxlint.trace.record import Site


class SplitPoint(NamedTuple):
    """An entry of `split_spec`. A `*` in its name stands for an index that is computed at run time."""

    name: str
    is_after: bool
    site: Site | None


@dataclass(eq=False)
class Staging(Capture):
    """One call of `pipeline`, or what is assumed of it."""

    points: list[SplitPoint] = field(default_factory=list)
    unread: str = ""
    """Why the split points are not known, as a clause."""
    returns_outputs: bool = True
    earlier: Site | None = None
    """A call that has cut the same model before."""
    later_modes: list[tuple[Site, bool]] = field(default_factory=list)
    """The calls of `train` and `eval` after it, each with the mode that it asks for."""


class Placed(NamedTuple):
    """The module that a split point names. Without one, `parent` is the last that was found, and lacks `missing`."""

    point: SplitPoint
    module: Module | None
    parent: Module
    missing: str = ""


class Cut(NamedTuple):
    """A split point fires, or `pipe_split` is called."""

    site: Site
    point: SplitPoint | None
