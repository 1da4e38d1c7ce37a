"""What a trace records under torch.distributed.pipelining, besides its nodes."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from fxlint.program.definitions import Value
from fxlint.trace.values import Arguments, Module, Tensor

if TYPE_CHECKING:
    from fxlint.trace.record import Site


class SplitPoint(NamedTuple):
    """An entry of `split_spec`. A `*` in its name stands for an index that is computed at run time."""

    name: str
    is_after: bool
    site: Site | None


@dataclass(eq=False)
class Staging:
    """One call of `pipeline`, or what is assumed of it."""

    site: Site | None = None
    points: list[SplitPoint] = field(default_factory=list)
    unread: str = ""
    """Why the split points are not known, as a clause."""
    example: Arguments = field(default_factory=lambda: Arguments([], {}, open=True))
    has_gradients: bool = True
    returns_outputs: bool = True
    is_whole: bool = True
    """False where the root may be a part of the model that is cut."""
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


class Rebinding(NamedTuple):
    """The attribute that holds a buffer is given another tensor."""

    site: Site
    buffer: Tensor
    value: Value


class Treatment(Enum):
    FROZEN = auto()
    TIED = auto()
    IN_EVAL_MODE = auto()
    BACKWARD_HOOK = auto()
    SPECTRAL_NORM = auto()
    RUN = auto()


class Mark(NamedTuple):
    """Something that was done to a module or parameter before it was captured."""

    site: Site
    subject: Value
    treatment: Treatment


def given_for(example: Arguments, signature: ast.arguments, name: str) -> Value | None:
    """What an example has for a parameter of `forward`."""
    positional = [each.arg for each in (*signature.posonlyargs, *signature.args)][1:]
    return example.get(positional.index(name), name) if name in positional else example.keywords.get(name)
