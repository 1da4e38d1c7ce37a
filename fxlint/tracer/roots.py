"""The rules that hold for the root of an fx trace alone: what its arguments become, and which signatures fx refuses.

A *whole model* is handed to the tracer, which makes a Proxy of each argument. Any other class is traced as a *part*,
on whatever a parent could pass. In `forward(self, x, scale=True)`, `if scale` stops the first and not the second.
"""

from __future__ import annotations

import ast

from fxlint.knowledge import gradients, libraries
from fxlint.program.binding import parameters_by_name
from fxlint.program.classes import last_name
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.hints import Hint, read_hint
from fxlint.program.roles import is_root
from fxlint.program.wrappers import wrappers_of
from fxlint.trace.arguments import unstorable
from fxlint.trace.record import Frame, Obstacle, Rejection
from fxlint.trace.values import NONE, Arguments, Collection, Config, Module, Op, Tensor, Traced, is_none
from fxlint.tracer import graph
from fxlint.tracer.machine import Habit, Machine, Node
from fxlint.tracer.placeholders import setting


def is_whole_model(m: Machine) -> bool:
    """Whether the root is a target's, or is built by a function of its file and is no other class's part."""
    root = m.frame.owner
    if m.target and m.root and (root is m.root or (m.root.function and m.frame.function is m.root.function)):
        return True
    cls = root.cls if isinstance(root, Module) and not root.is_symbolic else None
    return cls is not None and is_root(m.symbols, cls)


def packs_into_proxies(m: Machine) -> bool:
    """Whether `*args`, `**kwargs` and a list are one Proxy each. A part would be given real collections."""
    return is_whole_model(m) and (m.target is not None or m.has(Habit.TRACES_EVERY_CLASS))


def check_decorators(m: Machine, root: Module, forward: Function) -> None:
    """fx gives such a `forward` a fixed signature by patching its code, and patches the decorator's wrapper."""
    signature, decorators = forward.node.args, getattr(forward.node, "decorator_list", ())
    if not (decorators and (signature.vararg or signature.kwarg or signature.kwonlyargs)):
        return
    catching = [each for each, wrapper in wrappers_of(m.symbols, forward) if wrapper.node.args.vararg]
    catching += [each for each in decorators if gradients.changes_mode(last_name(each))]
    if catching and (m.target or (root.cls and is_root(m.symbols, root.cls))) and m.refuses(Obstacle.SIGNATURE):
        site = m.site(catching[0])._replace(frame=Frame(forward.scope, forward))
        m.events.add(Rejection(site, Obstacle.SIGNATURE, "", m.graph_path))


def _check_default(m: Machine, parameter: ast.arg, default: Value | None) -> None:
    found = default and ("a tensor" if isinstance(default, Tensor) else unstorable(default))
    if found and m.frame.function and is_whole_model(m) and m.refuses(Obstacle.SIGNATURE):
        written = parameters_by_name(m.frame.function.node.args)[parameter.arg].default
        assert written
        m.events.add(Rejection(m.site(written), Obstacle.SIGNATURE, found, m.graph_path))


def root_input(m: Machine, parameter: ast.arg, default: Value | None, node: Node) -> Value:
    """As a target's root, a model gets a Proxy for each argument that is not made concrete."""
    hint, concrete = read_hint(m.symbols, parameter.annotation, m.frame.scope), m.concrete_args
    if not (concrete and parameter.arg in concrete):
        _check_default(m, parameter, default)
    if concrete is None:
        return _any_input(m, parameter, hint, default, node)

    def proxy() -> Traced:
        return graph.add_node(m, Op.INPUT, parameter.arg, Arguments([], {}), node)

    def filled(value: Value) -> Value:
        if isinstance(value, Collection):
            return Collection(value.type, [entry._replace(value=filled(entry.value)) for entry in value.entries])
        return proxy() if isinstance(value, Library) and value.name.endswith(".PH") else value

    if parameter.arg in concrete:
        return filled(concrete[parameter.arg] or default or setting(m, hint, None, node))
    traced = graph.typed(proxy(), hint)
    if not ((hint and hint.optional) or (default and is_none(default))):
        return traced
    absent = m.conditions.without(m.conditions.fresh(), m.while_tracing)
    return m.join([(absent, NONE), (m.conditions.negate(absent), traced)])


def _any_input(m: Machine, parameter: ast.arg, hint: Hint | None, default: Value | None, node: Node) -> Value:
    """Any value that a parent could pass to `forward`. Flags and sizes stay concrete, unless there is no parent."""
    has_default = default is not None and not is_none(default)
    if has_default and is_whole_model(m):
        traced = graph.add_node(m, Op.INPUT, parameter.arg, Arguments([], {}), node)
        traced.target = default
        return graph.typed(traced, hint)
    if hint.is_plain or hint.name in ("Callable", "type") if hint else has_default:
        return setting(m, hint, default, node)
    if hint and (hint.cls.is_module if hint.cls else libraries.is_module_class(hint.name)):
        return Config(hint, nullable=hint.optional)
    traced = graph.add_node(m, Op.INPUT, parameter.arg, Arguments([], {}), node)
    traced.certain = bool(hint and hint.cls and "torchrec.Pipelineable" in hint.cls.lineage)
    traced.certain = traced.certain or (packs_into_proxies(m) and (hint is None or hint.is_container))
    graph.typed(traced, hint)
    optional = bool(hint and hint.optional) or (default is not None and is_none(default))
    return m.any_of([NONE, traced]) if optional else traced
