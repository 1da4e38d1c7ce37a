"""Joins the parts of the tracer, and offers its entry points."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.program.hints import read_hint
from fxlint.trace.conditions import ALWAYS, Exhausted
from fxlint.trace.record import Frame, Trace
from fxlint.trace.values import Arguments, Instance, Module
from fxlint.tracer import attributes, calls, expressions, functions, hierarchy, modules, placeholders, statements
from fxlint.tracer.machine import Machine


class Interpreter(Machine):
    eval = expressions.evaluate
    run = statements.run
    assign = statements.assign
    call = calls.call
    attribute = attributes.attribute

    def instantiate(self, cls: Class) -> Module:
        """An instance as built with any arguments at all."""
        self.frame, self.path = Frame(cls.scope), ALWAYS
        module = modules.construct(self, cls, None, Arguments([], {}, open=True), cls.node)
        assert isinstance(module, Module)
        return hierarchy.ready(module)

    def run_unaided(self, code: Function | Sequence[ast.stmt]) -> None:
        """Run a function on any arguments at all, or statements at the top level of a module."""
        if isinstance(code, Function):
            receiver: list[Value] = [Instance(code.owner, None, None)] if code.owner else []
            functions.invoke(self, code, Arguments(receiver, {}, open=True), code.node)
        else:
            self.run([s for s in code if not isinstance(s, ast.Import | ast.ImportFrom)])

    def trace(self, trace: Trace) -> None:
        """Run the root's `forward` on placeholders, and record what happens."""
        root = trace.root
        assert root.cls and root.site
        forward = root.cls.method("forward")
        node = root.cls.node
        with self.outside_the_trace(root.built):
            self.frame, self.events, self.tracing, self.steps = Frame(root.cls.scope), trace, True, 0
            self.counts.clear()
            self.conditions.renew()

            def missing(parameter: ast.arg, default: Value | None) -> Value:
                hint = read_hint(self.symbols, parameter.annotation, self.frame.scope)
                return placeholders.forward_input(self, parameter, hint, default, node)

            try:
                if self.tracer == "torchrec":
                    hierarchy.name_tree(self, root)
                if forward:
                    arguments = Arguments([root], {}, open=True)
                    trace.output = functions.invoke(self, forward, arguments, node, entered=True, missing=missing)
                else:
                    batch = missing(ast.arg("input"), None)
                    trace.output = modules.module_method(self, root, "forward", Arguments([batch], {}), node)
            except (Exhausted, RecursionError):
                trace.exhausted = True
            self.conditions.renew()  # the rules still have questions
