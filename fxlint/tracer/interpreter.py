"""Joins the parts of the tracer, and offers its entry points."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fxlint.budget import Exhausted
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.source.scope import Scope
from fxlint.trace import tree
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Frame, Link, Log, Trace
from fxlint.trace.values import Arguments, Instance, Module
from fxlint.tracer import attributes, calls, coarsening, expressions, functions, hierarchy, modules, statements
from fxlint.tracer.machine import Machine, Node


class Interpreter(Machine):
    eval = expressions.evaluate
    run = statements.run
    assign = statements.assign
    call = calls.call
    attribute = attributes.attribute
    ready = modules.ready
    pooled = coarsening.pooled

    def call_function(self, function: Function, arguments: Arguments, node: Node, *, entered: bool = False) -> Value:
        return functions.invoke(self, function, arguments, node, entered=entered)

    @property
    def enters_every_call(self) -> bool:
        """False where a subclass lets summaries stand for some."""
        return True

    @property
    def enters_every_child(self) -> bool:
        return True

    @contextmanager
    def within_limits(self) -> Iterator[None]:
        """Note a limit that ends some work, and keep what was found until then."""
        try:
            yield
        except Exhausted as limit:
            if limit.budget is not self.conditions.budget and not self.is_outermost:
                raise
            self.limits.append(str(limit))
        except RecursionError:
            if not self.is_outermost:
                raise
            self.limits.append("the limit of Python's stack")

    def instantiate(self, cls: Class, arguments: Arguments | None = None) -> Module:
        """An instance, as built with some arguments or with any at all."""
        self.root = Module(cls, None, self.site(cls.node))
        with self.within_limits():
            module = modules.construct(self, cls, None, arguments or Arguments([], {}, open=True), cls.node)
            assert isinstance(module, Module)
            self.root = module
            self.ready(module)
        return self.root

    def run_unaided(self, code: Function | Sequence[ast.stmt]) -> None:
        """Run a function on any arguments at all, or statements at the top level of a module."""
        if isinstance(code, Function):
            receiver: list[Value] = [Instance(code.owner, None, None)] if code.owner else []
            functions.invoke(self, code, Arguments(receiver, {}, open=True), code.node)
        else:
            self.run([s for s in code if not isinstance(s, (ast.Import, ast.ImportFrom))])

    def trace(self, root: Module, arguments: Callable[[], Arguments] | None = None) -> Value | None:
        """Run the root's `forward` on some arguments, or else on placeholders. None if a limit cut that short."""
        self.root, self.events, self.insides, self.tracing = root, Log(), {}, True
        self.lookups_called, self.has_stopped, self.child_pools = 0, False, {}
        self.path, self.loops, self.jumps, output = root.built, (), [], None
        place = root.cls.node if root.cls else root.site.node if root.site else None
        if self.limits or place is None:
            return None
        # A defect in an installed model is reported at the call that exports it.
        caller = self.capture.site if self.capture else None
        self.frame = self.frame if arguments else Frame(self._home_of(root), None, caller)
        with self.within_limits():
            self.path = self.floor = self.abstracted_path(self.path) if self.is_too_heavy(self.path) else self.path
            self.given_tracer.begin(self, root)
            if self.precision.follows_routes:
                hierarchy.name_tree(self, root, whole=self.enters_every_child)
            output = self._forward(root, place, arguments)
            self.given_tracer.end(self, is_part=arguments is not None)
        return output

    def _home_of(self, root: Module) -> Scope:
        return root.cls.scope if root.cls else root.site.frame.scope if root.site else self.scope

    def _forward(self, root: Module, place: Node, arguments: Callable[[], Arguments] | None) -> Value:
        forward = root.cls.method("forward") if root.cls else root.function
        if forward is None:
            given = self.given_tracer.input(self, ast.arg("input"), None, place)
            return modules.module_method(self, root, "forward", Arguments([given], {}), place)
        if arguments:
            return functions.invoke(self, forward, arguments(), place, entered=True)
        return self.given_tracer.call_root(self, root, forward, place)

    def finished(self, root: Module, output: Value | None, **fields: Any) -> Trace:
        """The record of what was traced. The constructors that questions to it would need are run first."""
        if not self.limits:
            with self.within_limits():
                self._build_for_questions(root)
                if self.enters_every_call and self.tracing:
                    fields["leaves"] = frozenset(self._leaves(root))
        work = self.conditions.budget.spent
        self.conditions.renew()
        known = {
            "name": root.type_name,
            "traits": self.given_tracer.traits,
            "approximations": frozenset(self.approximations),
            "while_tracing": self.graph or ALWAYS,
            "target": self.target,
            "is_for_inference": bool(self.target) and self.given_tracer.training is False,
            "postprocs": self.given_tracer.postprocs if self.precision.follows_routes else None,
            "capture": self.capture,
            "facts": self.facts,
            "has_demands": self.has_stopped,
            "modules": tuple(self.built),
            "insides": self.insides,
            "limits": tuple(dict.fromkeys(self.limits)),
        }
        common = (root, self._home_of(root), output, self.events, self.conditions, self.symbols, self.models, work)
        return Trace(*common, **{**known, **fields})

    def _leaves(self, root: Module) -> list[Module]:
        hierarchy.name_tree(self, root, whole=True)
        return [module for module in tree.descendants(root) if not hierarchy.is_entered(self, module)]

    def _build_for_questions(self, root: Module) -> None:
        for module in list(self.built):
            if module.site and module.site.in_graph and not self.precision.follows_routes:
                list(tree.descendants(module, self.ready))
        if self.precision.follows_routes and self.tracing:
            summarised = {link.module for link in self.events.all(Link)}
            is_whole = self.enters_every_call or bool(self.insides)

            def visit(module: Module) -> None:
                if hierarchy.holds_lookup(self, module) and module not in summarised:
                    self.ready(module)
                elif is_whole and module.cls is None:
                    list(hierarchy.descendants(self, module))

            list(tree.descendants(root, visit))
