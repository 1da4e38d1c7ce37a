"""The old home of these names, until their users have moved."""

from fxlint.tracer.machine import Habit, Tracer
from fxlint.tracer.paths import KINDS, Precision

__all__ = ["KINDS", "Habit", "Precision", "Tracer"]
