"""Environment variables, which count as unset unless the target sets them."""

from __future__ import annotations

from fxlint.program.definitions import Library, Value
from fxlint.trace.values import NONE, Arguments, Config, Const, text_of
from fxlint.tracer.handlers import Handlers
from fxlint.tracer.machine import Machine, Node, Tracer

HANDLERS = Handlers()
SETTERS = ("os.putenv", "os.environ.setdefault")
UNSETTERS = ("os.unsetenv", "os.environ.pop")


def is_environ(value: Value) -> bool:
    return isinstance(value, Library) and value.name == "os.environ"


def variable(m: Machine, name: Value, default: Value = NONE) -> Value:
    """In a builder any is possible, so that no target hides behind one."""
    text = text_of(name)
    if text is None or (m.is_in_builder and m.building is None):
        return Config(plain=True, nullable=True)
    found = m.asks(Tracer.variable, text)
    return default if found is None else Const(found)


@HANDLERS.models("os.getenv", "os.environ.get")
def _get(m: Machine, arguments: Arguments, node: Node) -> Value:
    return variable(m, arguments.positional[0], arguments.get(1, "default") or NONE)
