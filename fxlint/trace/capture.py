"""What a trace records under torch.export, besides its nodes."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from fxlint.options import DynamicAxis
from fxlint.program.definitions import Value
from fxlint.trace.values import Arguments, Tensor, Traced

if TYPE_CHECKING:
    from fxlint.trace.record import Need, Site


@dataclass(eq=False)
class Capture:
    """One call that exports a model, or what is assumed of it."""

    site: Site | None = None
    example: Arguments = field(default_factory=lambda: Arguments([], {}, open=True))
    has_gradients: bool = True
    is_whole: bool = True
    """False where the root may be a part of the model that is exported."""
    strict: bool | None = False
    """Whether TorchDynamo reads the code. None for ONNX, which tries that second."""
    dynamic: tuple[DynamicAxis, ...] = ()
    unread_shapes: bool = False
    """Whether more may be dynamic."""
    kept_by_fx: Callable[[Site], bool] | None = None
    """Where it is given the model's fx graph: whether that still runs the code at a site."""

    def runs(self, site: Site) -> bool:
        return self.kept_by_fx is None or self.kept_by_fx(site)


class DynamicInput(NamedTuple):
    node: Traced
    axes: list[DynamicAxis]
    sizes: list[Value] | None
    """Those of the example, where it is seen to be made."""


class Guard(NamedTuple):
    """Python asks for a size that may be dynamic, and the program holds only for the answer that the example gives."""

    site: Site
    need: Need
    value: Traced


class Undecided(NamedTuple):
    """Whether the capture gets past a site depends on more than is worked out."""

    site: Site
    cause: str
    """As a clause, to follow the code."""


class Rebinding(NamedTuple):
    """The attribute that holds a buffer is given another tensor."""

    site: Site
    buffer: Tensor
    value: Value


class Treatment(Enum):
    FROZEN = auto()
    TIED = auto()
    REPLACED = auto()
    FILLED = auto()
    """A buffer that was registered as None is assigned to."""
    IN_EVAL_MODE = auto()
    BACKWARD_HOOK = auto()
    SPECTRAL_NORM = auto()
    LAZY = auto()
    SCRIPTED = auto()
    RUN = auto()


class Mark(NamedTuple):
    """Something that was done to a module or parameter, mostly before it was captured."""

    site: Site
    subject: Value
    treatment: Treatment


def positional_names(signature: ast.arguments) -> list[str]:
    """Of `forward`."""
    return [each.arg for each in (*signature.posonlyargs, *signature.args)][1:]


def given_for(example: Arguments, signature: ast.arguments, name: str) -> Value | None:
    """What an example has for a parameter of `forward`."""
    positional = positional_names(signature)
    return example.get(positional.index(name), name) if name in positional else example.keywords.get(name)
