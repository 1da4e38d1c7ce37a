"""The table of builtin and standard functions that the tracer models."""

from __future__ import annotations

from collections.abc import Callable

from fxlint.program.definitions import Value
from fxlint.trace.values import Arguments
from fxlint.tracer.machine import Machine, Node

Handler = Callable[[Machine, Arguments, Node], Value]


class Handlers(dict[str, tuple[Handler, int]]):
    """For each function, its model and the positional arguments that the model needs."""

    def models(self, *names: str, needs: int = 1) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update({name if "." in name else f"builtins.{name}": (handler, needs) for name in names})
            return handler

        return register
