"""The objects that torch.export cannot take apart, among a model's inputs and outputs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from fxlint.index.search import scopes_where
from fxlint.knowledge import arrays, exporting, libraries
from fxlint.program.classes import Class, decorator_names, last_name
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.store import answer
from fxlint.trace.arguments import is_dtype, unstorable
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import Collection, Config, Const, Instance, Module, Op, Partial, Traced, options

_PYTREES = frozenset({None, "collections.deque"})
_NO_LEAVES = {arrays.ARRAY: "a NumPy array", "torch.dtype": "a dtype", "torch.device": "a device"}


def unregistered(trace: Trace, value: Value, seen: set[Value] | None = None) -> Iterator[tuple[Site, str]]:
    """Each with the place that makes it, and the name of its class."""
    seen = set() if seen is None else seen
    for each in (each for each in options(value) if each not in seen):
        seen.add(each)
        parts: list[Value] = []
        if isinstance(each, Collection):
            if each.site and (each.type in ("set", "iterator") or each.library not in _PYTREES):
                yield each.site, (each.library or each.type).rpartition(".")[2]
            parts = [entry.value for entry in each.entries]
        elif isinstance(each, Instance) and "typing.NamedTuple" in each.lineage:
            parts = list(each.attrs.values())
        elif isinstance(each, Instance) and each.site and not isinstance(each, Module):
            if not _may_be_registered(trace.symbols, each.cls) if each.cls else each.library == libraries.NAMESPACE:
                yield each.site, each.type_name
        elif isinstance(each, Traced) and each.op is Op.FUNCTION and exporting.is_distribution(each.name):
            yield each.site, each.name.rpartition(".")[2]
        for part in parts:
            yield from unregistered(trace, part, seen)


def no_leaf(value: Value) -> str | None:
    """What a value is, as a noun phrase, where it is no object that could be registered and no program returns it."""
    if isinstance(value, Const):
        return None if isinstance(value.value, (int, float, str, type(None))) else f"`{value.value!r}`"
    if isinstance(value, Module):
        return "a module"
    if isinstance(value, Library) and is_dtype(value.name):
        return "a dtype"
    if isinstance(value, Config):
        return _NO_LEAVES.get(value.hint.name) if value.hint else None
    return unstorable(value) if isinstance(value, (Class, Function, Library, Partial)) else None


@answer
def _may_be_registered(symbols: Symbols, cls: Class) -> bool:
    """A decorator or a base may do so, and so may any call of the project whose class cannot be read."""
    if not cls.is_fully_known or cls.definer("__init_subclass__") or any(each.scope.installed for each in cls.mro):
        return True
    if set(decorator_names(cls.node)) - {"dataclass"}:
        return True
    words = exporting.REGISTERING_TYPES
    for scope in scopes_where(symbols.project, cls.scope, words, lambda unit: any(map(unit.uses.mentions, words))):
        for call in syntax.walk(scope.file.tree):
            if isinstance(call, ast.Call) and last_name(call) in words:
                named = symbols.resolve(call.args[0], scope) if call.args else None
                if named is cls or not isinstance(named, Class):
                    return True
    return False
