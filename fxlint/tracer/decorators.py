"""Runs the wrapper that a project's decorator puts around a function, since tracing may stop in there too."""

from __future__ import annotations

import ast

from fxlint.program.definitions import Function, Library, Value
from fxlint.program.wrappers import wrappers_of
from fxlint.source import syntax
from fxlint.trace.record import Frame
from fxlint.trace.values import NONE, Arguments, Config, Partial
from fxlint.tracer.machine import Machine, Node


def run_wrappers(m: Machine, function: Function, arguments: Arguments, result: Value, node: Node) -> None:
    """The function has been run on the arguments as they were given. Within a wrapper it only gives that result."""
    for _, wrapper in wrappers_of(m.symbols, function):
        assert isinstance(wrapper.node, ast.FunctionDef)
        if wrapper.scope.installed or not m.path:
            continue
        makers = [
            each for each in syntax.ancestors(wrapper.scope.file, wrapper.node)[1:] if type(each) is ast.FunctionDef
        ]
        closure, path = Frame(wrapper.scope), m.path
        closure.locals = {each.arg: Config(nullable=True) for maker in makers for each in maker.args.args}
        for parameter in makers[0].args.args[:1]:
            closure.locals[parameter.arg] = Partial(Library("typing.cast"), Arguments([NONE, result], {}))
        wrapper.closure = closure
        outer, m.wrapper = m.wrapper, wrapper
        try:
            m.call(wrapper, arguments, node)
        finally:
            m.wrapper = outer
        m.path = path
