"""What the tracers that are built on torch.fx share: each traced value is a Proxy, which knows nothing of itself."""

import ast
from abc import abstractmethod
from functools import partial

from fxlint.knowledge import libraries, proxies, train_pipeline
from fxlint.program.classes import decorator_names
from fxlint.program.definitions import Function, Value
from fxlint.source.scope import Scope
from fxlint.trace.conditions import NEVER, Condition
from fxlint.trace.record import Need, Obstacle
from fxlint.trace.types import class_name, is_met_by_a_proxy
from fxlint.trace.values import Arguments, Module, Parameter, Traced, Wrapped, guarded, options
from fxlint.tracer import functions, graph, rejections, roots, transforms
from fxlint.tracer.machine import Habit, Machine, Node, Tracer


class ProxyTracer(Tracer):
    refusals = frozenset({*Need, *Obstacle})
    shares_summaries = True

    def call_root(self, m: Machine, root: Module, forward: Function, node: Node) -> Value:
        roots.check_decorators(m, root, forward)
        missing = partial(self.input, m, node=node)
        if not (custom := m.custom_forward):
            given = Arguments([] if root.function else [root], {}, open=True)
            return functions.invoke(m, forward, given, node, entered=True, missing=missing)
        batch = [missing(parameter, None) for parameter in forward.node.args.args[1:2]]
        traced = partial(functions.invoke, m, forward, Arguments([root, *batch], {}), node, entered=True)
        return m.branch(m.while_tracing, traced, lambda: m.call(custom, Arguments(batch, {}), node))

    def input(self, m: Machine, parameter: ast.arg, default: Value | None, node: Node) -> Value:
        return roots.root_input(m, parameter, default, node)

    def packs_inputs(self, m: Machine) -> bool:
        return roots.packs_into_proxies(m)

    def is_leaf(self, m: Machine, module: Module) -> bool:
        bases = module.cls.mro if module.cls and self.leaf_names else ()
        names = (*(f"{base.scope.name}.{base.name}" for base in bases), *module.lineage)
        return module in self.leaves or any(map(self.names_leaf, names)) or self.is_leaf_by_nature(m, module)

    @abstractmethod
    def is_leaf_by_nature(self, m: Machine, module: Module) -> bool:
        """Whether a module is a leaf without the target's saying so."""

    def global_value(self, m: Machine, scope: Scope, name: str, value: Value) -> Value:
        return Wrapped(value, name) if name in m.symbols.wrapped_names(scope) else value

    def call_function(self, m: Machine, function: Function, arguments: Arguments, node: Node) -> Value | None:
        if function.owner is None:
            is_declared = m.symbols.is_declared_leaf(function) and m.has(Habit.KEEPS_DECLARED_LEAVES)
            if is_declared or m.keeps_whole(f"{function.scope.name}.{function.name}"):
                return m.call(Wrapped(function, function.name), arguments, node)
            if not proxies.HIDING_DECORATORS.isdisjoint(decorator_names(function.node)):
                return graph.opaque_result(m, function.name, arguments, node)
        transform = transforms.decorating(m, function)
        if transform and m.possible(graph.any_traced(m, arguments.all)):
            return transforms.call(m, transform, arguments, node)
        return None

    def traces_through(self, m: Machine, transform: str) -> bool:
        """Newer train pipelines let the tracer into compiled code."""
        if transform != "torch.compile" or not m.has(Habit.BATCH_IS_ONE_PROXY):
            return False
        version = m.symbols.project.environment(m.frame.scope).torchrec_version
        return version >= train_pipeline.TRACES_COMPILED_CODE_SINCE

    def check_function(self, m: Machine, name: str, arguments: Arguments, node: Node) -> None:
        rejections.check_function(m, name, arguments, node)

    def check_layer(self, m: Machine, layer: Module, arguments: Arguments, node: Node) -> None:
        if layer.library in libraries.EINOPS_LAYERS:
            rejections.check_einops_layer(m, layer, arguments, node)
        rejections.check_inherited_forward(m, layer, arguments, node)

    def is_instance(self, m: Machine, value: Traced, classes: list[Value], running: Condition) -> Condition:
        if value.hint and value.hint.is_container and not value.certain:
            return running
        if any(class_name(cls) == "Proxy" for cls in classes) or is_met_by_a_proxy(classes):
            return m.conditions.either(running, m.while_tracing)
        return m.conditions.without(running, m.while_tracing) if running else NEVER

    def has_attribute(self, m: Machine, running: Condition) -> Condition:
        return m.conditions.either(m.while_tracing, running)

    def read(self, m: Machine, held: Value, name: str, node: Node) -> Value:
        """A parameter becomes a Proxy, and a buffer stays a real tensor."""
        if not any(isinstance(option, Parameter) for option in options(held)):
            return held
        return m.join(
            (when, graph.parameter_node(m, name, node) if isinstance(option, Parameter) else option)
            for when, option in guarded(held)
        )
