"""The tracer with which TorchRec's train pipeline plans its lookups."""

from fxlint.knowledge import libraries
from fxlint.trace import flow, tree
from fxlint.trace.record import Frame, Link, Log
from fxlint.trace.values import Arguments, Module, Op, Traced
from fxlint.tracer import feeding, hierarchy
from fxlint.tracer.machine import Habit, Machine
from fxlint.tracer.paths import ROUTES
from fxlint.tracer.proxy_tracer import ProxyTracer
from fxlint.tracers import Traits


class TrainPipeline(ProxyTracer):
    traits = Traits("torchrec", "TorchRec", plans_lookups=True, graph_rules="fx")
    precision = ROUTES

    def is_leaf_by_nature(self, m: Machine, module: Module) -> bool:
        """The leaves are the modules without a lookup whose parent has one below it."""
        if module.holder is None or hierarchy.holds_lookup(m, module):
            return False
        return hierarchy.holds_lookup(m, module.holder[0]) and not tree.is_marked_traceable(m.ready(module))

    def end(self, m: Machine, *, is_part: bool) -> None:
        """Probe the leaves that can bear on a lookup: enter them, to learn what they do besides returning a value.

        A leaf after the last lookup matters only in a part, where a lookup of its parent may follow.
        """
        if m.root and not is_part:
            for deed in feeding.by_own_hooks(m, m.root):
                m.events.add(deed)
        nodes = list(m.events.all(Traced))
        calls = [node for node in nodes if flow.is_lookup_call(node)]
        upstream = flow.upstream(calls)
        has_steps = not all(node.op is Op.INPUT or flow.is_step(node) for node in upstream)
        holders = (link for link in m.events.all(Link) if link.module)
        last = max(map(m.events.order, (*calls, *holders)), default=0)
        for leaf in nodes:
            if leaf.op is Op.MODULE and leaf in upstream:
                list(hierarchy.descendants(m, leaf.module))
            is_child = leaf.op is Op.MODULE and not leaf.module.is_lookup
            is_readable = leaf.op is Op.WRAPPED or (
                is_child and (leaf.module.cls or leaf.module.library == libraries.SEQUENTIAL)
            )
            if is_readable and (is_part or m.events.order(leaf) < last):
                owners = (flow.place_of(value)[0] for value in flow.traced_in(leaf.inputs))
                takes_a_source = any(owner in upstream or getattr(owner, "op", None) is Op.INPUT for owner in owners)
                if takes_a_source or leaf in upstream or (has_steps and leaf.op is Op.WRAPPED):
                    m.insides[leaf] = _inside(m, leaf)
            elif is_child and leaf in upstream:
                m.insides[leaf] = _inside(m, leaf)


TRACER = TORCHREC = TrainPipeline(frozenset({Habit.BATCH_IS_ONE_PROXY}))


def _inside(m: Machine, leaf: Traced) -> Log:
    events = Log()
    with m.outside_the_trace(leaf.site.when):
        m.frame, m.events, m.tracing, m.probing = Frame(leaf.site.frame.scope), events, True, True
        if leaf.target:
            m.call(leaf.target, Arguments(leaf.args, leaf.kwargs), leaf.site.node)
    return events
