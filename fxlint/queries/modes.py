"""The blocks and functions that run under `no_grad`, `inference_mode` or `autocast`."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fxlint.knowledge import gradients
from fxlint.program.classes import last_name
from fxlint.queries import fidelity
from fxlint.trace.record import Frame, LibraryCall, Site, Trace
from fxlint.trace.values import Const, options


class Context(NamedTuple):
    site: Site
    name: str
    body: Sequence[ast.stmt]
    is_on: bool = True
    """False for one that is, or may be, disabled by its argument."""


def contexts(trace: Trace) -> Iterator[Context]:
    for call in trace.all(LibraryCall):
        name = call.name.rpartition(".")[2]
        if (
            call.site.in_graph
            and call.name.startswith("torch.")
            and name in (*gradients.SWITCHING_OFF, "autocast", "set_grad_enabled")
        ):
            statement = fidelity.statement_of(call.site)
            if isinstance(statement, ast.With):
                yield Context(call.site, name, statement.body, _changes_mode(name, call))
    for frame in trace.all(Frame):
        node = frame.function.node if frame.function else None
        if isinstance(node, ast.FunctionDef) and frame.caller and frame.caller.in_graph:
            for decorator in node.decorator_list:
                name = last_name(decorator)
                is_plain = not (isinstance(decorator, ast.Call) and (decorator.args or decorator.keywords))
                target = decorator.func if isinstance(decorator, ast.Call) else decorator
                is_mode = name == "autocast" or (name in gradients.SWITCHING_OFF and is_plain)
                if is_mode and (trace.symbols.library_name(target, frame.scope) or "").startswith("torch."):
                    yield Context(
                        Site(decorator, frame, frame.caller.when, (), True), name, node.body, name != "autocast"
                    )


def _changes_mode(name: str, call: LibraryCall) -> bool:
    if name == "set_grad_enabled":
        mode = call.arguments.get(0, "mode")
        return mode is not None and not all(isinstance(o, Const) and o.value for o in options(mode))
    takes_device = call.name in ("torch.autocast", "torch.amp.autocast")
    enabled = call.arguments.get(2 if takes_device else 0, "enabled" if name == "autocast" else "mode")
    return enabled is None or (isinstance(enabled, Const) and bool(enabled.value))
