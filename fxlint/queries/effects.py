"""What code does besides returning a value. A leaf is entered for this purpose alone."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from fxlint.program.definitions import Value
from fxlint.trace.conditions import Exhausted
from fxlint.trace.record import Events, Frame, LibraryCall, Mutation, Site, Trace, UnreadCall
from fxlint.trace.values import Arguments, Collection, Config, Instance, Op, Tensor, Traced, options

_RANDOM = re.compile(
    r"(random|secrets|uuid|numpy\.random|torch\.distributions|torch\.nn\.init)\..*"
    r"|torch\.(.*\.)?(rand\w*|bernoulli|multinomial|normal|poisson|\w*dropout\w*|gumbel_softmax|rrelu|manual_seed)"
)
_RANDOM_METHODS = re.compile(
    r"bernoulli_?|multinomial|(uniform|normal|random|exponential|geometric|cauchy)_|\w*Dropout\w*"
)
_OUTSIDE_WORLD = re.compile(r"(time|datetime|os|torch\.distributed)\..*|builtins\.(open|input|next)")
_LOGGING = re.compile(r"[\w.]*\.(debug|info|warning|error|exception)\(")
_VIEWS = frozenset(
    {"values", "lengths", "offsets", "weights", "view", "reshape", "flatten", "squeeze", "unsqueeze", "contiguous"}
    | {"detach", "narrow", "select", "to", "float", "long", "int", "get", "transpose"}
)

UNREAD = "calls code that could not be read"

Place = tuple[Value, tuple[object, ...]]
"""An object, and the attributes and keys that lead from it to a value. None stands for any key."""


def is_random(name: str) -> bool:
    return _RANDOM.fullmatch(name) is not None


def place_of(value: Value) -> Place:
    """Where a value lives. A view of a tensor, or a part of a KeyedJaggedTensor, lives inside its source."""
    steps: list[object] = []
    while isinstance(value, Traced) and value.args:
        if value.op is Op.ITEM or (value.op is Op.METHOD and value.name == "get" and len(value.args) > 1):
            steps.append(getattr(value.args[1], "value", None))
        elif value.op is Op.ATTRIBUTE:
            steps.append(value.name)
        elif not (value.op is Op.METHOD and (value.name in _VIEWS or value.name.endswith("_"))):
            break
        value = options(value.args[0])[-1]
    return value, tuple(reversed(steps))


def inside(trace: Trace, leaf: Traced) -> Events:
    """What happens when a leaf module or wrapped function runs."""
    probes = trace.derived(_probes)
    if leaf not in probes:
        m = trace.machine
        probes[leaf] = events = Events()
        with m.outside_the_trace(leaf.site.when):
            m.frame, m.events, m.tracing, m.probing, m.steps = Frame(leaf.site.frame.scope), events, True, True, 0
            try:
                if leaf.target:
                    m.call(leaf.target, Arguments(leaf.args, leaf.kwargs), leaf.site.node)
            except (Exhausted, RecursionError):
                events.add(UnreadCall(leaf.site))
            finally:
                m.probing = False
    return probes[leaf]


def timing_hazards(events: Events, within: Callable[[Site], bool] = lambda _: True) -> Iterator[str]:
    """Why it could matter that some code runs a step early, as a postproc does."""
    for call in events.all(LibraryCall):
        if within(call.site) and is_random(call.name):
            yield f"draws random numbers (`{call.name}`)"
        elif within(call.site) and _OUTSIDE_WORLD.fullmatch(call.name):
            yield f"calls `{call.name.removeprefix('builtins.')}`"
    made_here = {node for node in events.all(Traced) if within(node.site)}
    for node in made_here:
        if node.op in (Op.METHOD, Op.MODULE) and _RANDOM_METHODS.fullmatch(node.name):
            yield "draws random numbers"
        elif node.op is Op.MODULE and node.module.is_opaque:
            yield "calls a module that could not be read"
    for mutation in events.all(Mutation):
        if within(mutation.site) and not all(_is_local(t, made_here, within) for t in options(mutation.target)):
            yield f"changes state in place (`{mutation.site.code.splitlines()[0]}`)"
    for unread in events.all(UnreadCall):
        if within(unread.site) and not _is_harmless(unread.site):
            yield f"{UNREAD} (`{unread.site.code.splitlines()[0].partition('(')[0]}`)"
    for frame in events.all(Frame):
        if frame.caller and within(frame.caller):
            seen = (option for node in frame.seen for option in frame.values(node))
            yield from (f"reads `{v.volatile}`, which can change" for v in seen if isinstance(v, Config) and v.volatile)


def _is_harmless(unread: Site) -> bool:
    """Logging, or a recursion that was cut short after its code had been read."""
    functions = [site.frame.function for site in unread.chain() if site.frame.function]
    return len(set(functions)) < len(functions) or _LOGGING.match(unread.code) is not None


def _is_local(target: Value, made_here: set[Traced], within: Callable[[Site], bool]) -> bool:
    owner, _ = place_of(target)
    if isinstance(owner, Traced):
        return owner in made_here
    if isinstance(owner, Tensor) and owner.holder:
        return False
    site = owner.site if isinstance(owner, Collection | Tensor | Instance) else None
    return site is not None and site.in_graph and within(site)


def _probes(trace: Trace) -> dict[Traced, Events]:
    return {}
