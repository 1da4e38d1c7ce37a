"""What code does besides returning a value."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from fxlint.knowledge import libraries, operations
from fxlint.program.definitions import Value
from fxlint.source import syntax
from fxlint.trace.flow import place_of
from fxlint.trace.record import Events, Frame, LibraryCall, Log, Mutation, Site, Trace, UnreadCall
from fxlint.trace.values import Collection, Config, Instance, Op, Tensor, Traced, options

_TIMELESS = re.compile(
    r"(torch(?!\.(distributed|cuda|load|save))|torchrec|fbgemm_gpu|numpy(?!\.(load|save|fromfile))|einops|math|bisect"
    r"|builtins(?!\.(open|input|next|eval|exec|globals))|collections|copy|dataclasses|functools|hashlib|itertools"
    r"|logging|operator|re|typing|warnings|zlib)\..*"
)
"""The library calls whose result depends on their arguments alone, unless they draw random numbers."""
_LOGGING = ("debug", "info", "warning", "error", "exception")


def inside(trace: Trace, leaf: Traced) -> Events:
    """What happens when a leaf module or wrapped function runs."""
    if leaf in trace.insides:
        return trace.insides[leaf]
    unread = Log()
    unread.add(UnreadCall(leaf.site))
    return unread


def timing_hazards(events: Events, within: Callable[[Site], bool] = lambda _: True) -> Iterator[str]:
    """Why it could matter that some code runs a step early, as a postproc does."""
    for call in events.all(LibraryCall):
        if within(call.site) and libraries.is_random(call.name):
            yield f"draws random numbers (`{call.name}`)"
        elif within(call.site) and not _TIMELESS.fullmatch(call.name):
            yield f"calls `{call.name.removeprefix('builtins.')}`"
    made_here = {node for node in events.all(Traced) if within(node.site)}
    for node in made_here:
        if node.op in (Op.METHOD, Op.MODULE) and (node.name in operations.DRAWING_METHODS or "Dropout" in node.name):
            yield "draws random numbers"
        elif node.op is Op.MODULE and node.module.is_opaque:
            yield "calls a module that could not be read"
    for mutation in events.all(Mutation):
        if within(mutation.site) and not all(_is_local(t, made_here, within) for t in options(mutation.target)):
            yield f"changes state in place (`{mutation.site.code.splitlines()[0]}`)"
    for unread in events.all(UnreadCall):
        if within(unread.site) and not _is_harmless(unread.site):
            yield f"calls code that could not be read (`{unread.site.code.splitlines()[0].partition('(')[0]}`)"
    for frame in events.all(Frame):
        if frame.caller and within(frame.caller):
            seen = (option for node in frame.seen for option in frame.values(node))
            yield from (f"reads `{v.volatile}`, which can change" for v in seen if isinstance(v, Config) and v.volatile)
            if frame.function and frame.function.name != "__init__" and not frame.scope.installed:
                yield from raising(frame.function.node)


def raising(code: ast.AST) -> Iterator[str]:
    rows = [each.lineno for each in syntax.walk(code) if isinstance(each, (ast.Raise, ast.Assert))]
    yield from (f"may raise an error (line {row})" for row in sorted(rows)[:1])


def _is_harmless(unread: Site) -> bool:
    """Logging, or a recursion that was cut short after its code had been read."""
    functions = [site.frame.function for site in unread.chain() if site.frame.function]
    callee = unread.node.func if isinstance(unread.node, ast.Call) else None
    return len(set(functions)) < len(functions) or (isinstance(callee, ast.Attribute) and callee.attr in _LOGGING)


def _is_local(target: Value, made_here: set[Traced], within: Callable[[Site], bool]) -> bool:
    owner, _ = place_of(target)
    if isinstance(owner, Traced):
        return owner in made_here
    if isinstance(owner, Tensor) and owner.holder:
        return False
    site = owner.site if isinstance(owner, (Collection, Tensor, Instance)) else None
    return site is not None and site.in_graph and within(site)
