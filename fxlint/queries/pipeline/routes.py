"""Walks from each lookup back to the batch, as TorchRec's `NodeArgsHelper` does on the real graph.

The real walk gives up at the first value that it cannot replay. This one goes on behind such a value,
because all that lies there matters once it is fixed.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from enum import Enum

from fxlint.findings import LookupKey, Verdict
from fxlint.knowledge import train_pipeline
from fxlint.program.definitions import Value
from fxlint.source.environment import Version
from fxlint.trace import tree
from fxlint.trace.conditions import Condition
from fxlint.trace.flow import is_misread_get, is_read_from_batch, is_step
from fxlint.trace.record import Site, Trace
from fxlint.trace.values import (
    Collection,
    Config,
    Instance,
    Module,
    Op,
    Tensor,
    Traced,
    Unknown,
    guarded,
    is_none,
    leaves,
    narrowed,
    options,
)


class Position(Enum):
    BARE = "bare"
    IN_COLLECTION = "in a list or dict"
    FROZEN = "in a collection that is taken for a constant"


@dataclass(eq=False)
class Blocker:
    """A value that `consumer`, a lookup or postproc, receives and that the pipeline cannot rebuild."""

    value: Value
    consumer: Traced
    site: Site
    """The expression that hands it over."""
    position: Position
    effect: Verdict
    reached: bool
    """False behind another blocker, where it has no effect yet."""
    when: Condition
    """The configurations in which it lies on the route."""
    nodes: list[Traced] = field(default_factory=list)
    """The computation between it and the values that can be replayed."""


@dataclass(eq=False)
class Route:
    call: Traced
    pipelined: bool = False
    blockers: list[Blocker] = field(default_factory=list)
    postprocs: dict[Traced, bool] = field(default_factory=dict)
    """The calls of postprocs, and whether the pipeline swaps each for its wrapper."""
    swapped_when: dict[Traced, Condition] = field(default_factory=dict)
    reads: list[tuple[Traced, Traced]] = field(default_factory=list)
    """Each value that is replayed, with the node that takes it."""
    has_constants: bool = False
    doubts: list[str] = field(default_factory=list)

    @property
    def lookup(self) -> Module:
        return self.call.module

    @property
    def key(self) -> LookupKey:
        """It stays the same when the code is rewritten."""
        frame, names = self.call.site.frame, [each for each in self.lookup.path.split(".") if each.isidentifier()]
        return frame.scope.file.path, frame.qualified_name, "".join(names[-1:])

    @property
    def has_postprocs(self) -> bool:
        return bool(self.postprocs or self.has_constants)

    @property
    def computed(self) -> list[Traced]:
        return [node for blocker in self.blockers for node in blocker.nodes]


def holds_nodes(value: Value) -> bool:
    return any(isinstance(leaf, (Traced, Tensor)) for leaf in leaves(value))


def walk(trace: Trace, call: Traced, version: Version) -> Route:
    walker = _Walker(trace, Route(call), version)
    walker.route.pipelined = walker.arguments(call, reached=True) and call.site.in_graph
    is_unknown = any(isinstance(option, Config) for value in call.inputs[:1] for option in walker.options(value))
    if is_unknown or (walker.meets_settings and not walker.meets_the_batch):
        walker.route.doubts.append("its input could not be followed back to the batch")
    return walker.route


class _Walker:
    def __init__(self, trace: Trace, route: Route, version: Version) -> None:
        self.trace = trace
        self.route = route
        self.version = version
        self.when = route.call.site.when
        self.visited: dict[tuple[Traced, bool], bool] = {}
        self.meets_settings = self.meets_the_batch = False

    def arguments(self, call: Traced, reached: bool) -> bool:
        found = [self.argument(value, call, site, reached) for value, site in _written_arguments(call)]
        return all(found) and bool(found)

    def argument(self, value: Value, consumer: Traced, site: Site, reached: bool) -> bool:
        found, outer = True, self.when
        for when, option in guarded(self.narrowed(value)):
            self.when = self.trace.conditions.both(outer, when)
            if isinstance(option, Collection):
                self.collection(option, consumer, site, reached)
            else:
                found &= self.value(option, consumer, site, Position.BARE, reached)
            if consumer is self.route.call and not isinstance(option, (Traced, Unknown)) and not is_none(option):
                self.route.has_constants = True
        self.when = outer
        return found

    def collection(self, value: Collection, consumer: Traced, site: Site, reached: bool) -> None:
        if value.type not in ("list", "dict") or self.version < train_pipeline.FLAT_COLLECTIONS_SINCE:
            if holds_nodes(value):
                self.block(value, consumer, site, Position.FROZEN, Verdict.CRASH, reached)
            return
        for entry in value.entries:
            for element in self.options(entry.value):
                if not isinstance(element, Collection):
                    self.value(element, consumer, entry.site or site, Position.IN_COLLECTION, reached)
                elif holds_nodes(element):
                    self.block(element, consumer, entry.site or site, Position.FROZEN, Verdict.CRASH, reached)

    def value(self, value: Value, consumer: Traced, site: Site, position: Position, reached: bool) -> bool:
        """Whether the pipeline believes that it can rebuild a value."""
        lost = Verdict.NOT_PIPELINED if position is Position.BARE else Verdict.WRONG_RESULT
        if isinstance(value, Traced):
            self.route.reads.append((value, consumer))
        found = True
        for source in self.sources(value):
            if isinstance(source, Unknown):
                self.route.doubts.append(f"its input is unknown, because {source.reason}")
            elif isinstance(source, (Tensor, Module)):
                found = self.block(source, consumer, site, position, lost, reached)
            elif not isinstance(source, Traced) or source.op is Op.INPUT:
                self.meets_settings |= isinstance(source, Config)
                self.meets_the_batch |= isinstance(source, Traced)
                if isinstance(source, Traced) and source.target:
                    self.route.doubts.append(
                        f"the pipeline passes only a batch, and will not replay the default of `{source.name}`"
                    )
            elif source.op is Op.OPAQUE:
                self.route.doubts.append(f"its input passes through `{_callee(source)}`, which could not be read")
            elif source.op is Op.MODULE:
                found &= self.postproc(source, consumer, position, lost, reached)
            elif _is_misread(source):
                self.block(source, consumer, site, position, Verdict.CRASH, reached)
            else:
                found = self.block(source, consumer, site, position, lost, reached)
        return found

    def postproc(self, call: Traced, consumer: Traced, position: Position, lost: Verdict, reached: bool) -> bool:
        if (call, reached) not in self.visited:
            trainable = tree.has_parameters(call.module)
            if trainable is None:
                self.route.doubts.append(f"it is not known whether `{_callee(call)}` has parameters")
            if trainable or not call.inputs:
                self.route.blockers.append(
                    Blocker(call, consumer, call.site, position, lost, reached, self.when_made(call))
                )
                found = False
            else:
                outer, self.when = self.when, self.when_made(call)
                found = self.arguments(call, reached)
                if found and reached:
                    self.route.swapped_when[call] = self.when
                self.when = outer
                self.route.postprocs[call] = self.route.postprocs.get(call, False) or (found and reached)
            self.visited[call, reached] = found
        if not self.visited[call, reached] and position is Position.IN_COLLECTION:
            for blocker in self.route.blockers:
                if blocker.consumer is call and blocker.effect is Verdict.NOT_PIPELINED:
                    blocker.effect = lost
        return self.visited[call, reached]

    def block(
        self, value: Value, consumer: Traced, site: Site, where: Position, effect: Verdict, reached: bool
    ) -> bool:
        blocker = Blocker(value, consumer, site, where, effect, reached, self.when_made(value))
        self.route.blockers.append(blocker)
        seen: set[Value] = set()
        pending = [(value, consumer)]
        while pending:
            held, user = pending.pop()
            for leaf in leaves(held):
                if isinstance(leaf, Traced):
                    self.route.reads.append((leaf, user))
                for source in self.sources(leaf):
                    if source in seen or not isinstance(source, Traced) or source.op is Op.INPUT:
                        continue
                    seen.add(source)
                    if source.op is Op.MODULE:
                        self.postproc(source, consumer, Position.BARE, Verdict.NOT_PIPELINED, reached=False)
                    else:
                        blocker.nodes.append(source)
                        pending += [(argument, source) for argument in source.inputs]
        return False

    def when_made(self, value: Value) -> Condition:
        return self.trace.conditions.both(self.when, value.site.when) if isinstance(value, Traced) else self.when

    def sources(self, value: Value) -> list[Value]:
        """What a value is read from, behind any steps that the pipeline replays."""
        found, pending, seen = [], self.options(value), set()
        while pending:
            current = pending.pop()
            if current not in seen:
                seen.add(current)
                if isinstance(current, Traced) and is_step(current):
                    pending += self.options(current.args[0])
                elif isinstance(current, Traced) and current.op is Op.CHOICE:
                    pending += current.args
                elif not isinstance(current, Instance) or isinstance(current, Module):
                    found.append(current)
        return found

    def narrowed(self, value: Value) -> Value:
        return narrowed(self.trace.conditions, value, self.route.call.site.when)

    def options(self, value: Value) -> list[Value]:
        return options(self.narrowed(value))


def _written_arguments(call: Traced) -> list[tuple[Value, Site]]:
    node = call.site.node
    plain = isinstance(node, ast.Call) and not any(isinstance(argument, ast.Starred) for argument in node.args)
    written = node.args if isinstance(node, ast.Call) and plain and len(node.args) == len(call.args) else []
    keywords = {keyword.arg: keyword.value for keyword in getattr(node, "keywords", ())}
    positional = [(value, call.site.at(written[i]) if written else call.site) for i, value in enumerate(call.args)]
    return positional + [(value, call.site.at(keywords.get(name, node))) for name, value in call.kwargs.items()]


def _callee(call: Traced) -> str:
    node = call.site.node
    return ast.unparse(node.func) if isinstance(node, ast.Call) else call.name


def _is_misread(node: Traced) -> bool:
    """Whether the pipeline takes a node for a step that it can replay, and replays it as something else."""
    if node.op is Op.CONSTRUCT and node.name == "KeyedJaggedTensor":
        values = node.kwargs.get("values") or (node.args[1] if len(node.args) > 1 else None)
        return values is not None and is_read_from_batch(values) and not any(map(_follows_module, node.inputs))
    return (node.op is Op.ITEM or is_misread_get(node)) and is_read_from_batch(node.args[0], or_postproc=True)


def _follows_module(value: Value) -> bool:
    pending, seen = [value], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Traced) and node not in seen:
            if node.op is Op.MODULE:
                return True
            seen.add(node)
            pending += node.args
    return False
