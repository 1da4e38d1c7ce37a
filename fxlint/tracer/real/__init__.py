"""The real tracers that fxlint imitates. To add one, add a file that has its name and defines `TRACER`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fxlint.tracer.real.behaviour import Tracer


def tracer_named(name: str) -> Tracer:
    """The tracer that one of `tracer_names()` stands for, before a target has given it any settings."""
    tracer: Tracer = import_module(f"{__name__}.{name}").TRACER
    return tracer
