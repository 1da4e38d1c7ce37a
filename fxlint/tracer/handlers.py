"""The table of builtin and standard functions that the tracer models."""

from __future__ import annotations

import ast
from collections.abc import Callable

from fxlint.program.definitions import Value
from fxlint.trace.values import Arguments, Entry
from fxlint.tracer import sequences
from fxlint.tracer.machine import Machine, Node

Handler = Callable[[Machine, Arguments, Node], Value]


class Handlers(dict[str, tuple[Handler, int]]):
    """For each function, its model and the positional arguments that the model needs."""

    def models(self, *names: str, needs: int = 1) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.update({name if "." in name else f"builtins.{name}": (handler, needs) for name in names})
            return handler

        return register


def written(node: Node, index: int) -> Node:
    """The expression of an argument."""
    return node.args[index] if isinstance(node, ast.Call) and index < len(node.args) else node


def argument_elements(m: Machine, arguments: Arguments, node: Node, index: int = 0) -> list[Entry]:
    return sequences.elements(m, arguments.positional[index], written(node, index), node)
