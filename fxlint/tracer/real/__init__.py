"""The real tracers that fxlint imitates. To add one, add a file that has its name and defines `TRACER`."""

from importlib import import_module

from fxlint.tracer.machine import Tracer


def tracer_named(name: str) -> Tracer:
    """The tracer that one of `tracer_names()` stands for, before a target has given it any settings."""
    tracer: Tracer = import_module(f"{__name__}.{name}").TRACER
    return tracer
