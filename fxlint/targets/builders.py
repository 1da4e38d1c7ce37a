"""Finds the models and pipelines that a file's own code builds, with the very arguments that it passes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from fxlint.knowledge import libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.scope import Scope
from fxlint.trace.record import PipelineBuilt, Trace
from fxlint.trace.values import Config, Module, leaves, options
from fxlint.tracer import hierarchy
from fxlint.tracer.interpreter import Interpreter
from fxlint.tracer.machine import NO_SHARING
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries.store import Summaries

_CALLED_BACKWARDS = re.compile(r"\(\s*([\w.]+)")
"""For reversed text, in which the search can skip from one bracket to the next."""
_MAX_DEPTH = 4


class Builders:
    def __init__(self, summaries: Summaries) -> None:
        self.summaries = summaries
        self.symbols = summaries.symbols
        self._verdicts: dict[ast.AST, bool] = {}

    def traces(self, scope: Scope) -> Iterator[Trace]:
        """The models that say more than their classes do: those with a pipeline, or with parts passed in."""
        top_level = [s for s in scope.file.tree.body if not isinstance(s, ast.FunctionDef | ast.ClassDef)]
        functions = [Function(s, scope) for s in scope.file.tree.body if isinstance(s, ast.FunctionDef)]
        for cls in self.symbols.classes_in(scope):
            if not cls.is_module and not cls.lineage & libraries.PIPELINES:
                functions += [Function(method, scope, cls) for method in cls.methods]
        for function in functions:
            if self.builds(function.node, scope) and self.symbols.references.may_hold_lookup(function):
                yield from self._run(function, scope)
        if any(self.builds(s, scope) for s in top_level if not isinstance(s, ast.Import | ast.ImportFrom)):
            yield from self._run(top_level, scope)

    def builds(self, node: ast.stmt | ast.expr, scope: Scope, depth: int = 0) -> bool:
        """Whether code constructs a module or a pipeline, itself or through the functions that it calls."""
        if node not in self._verdicts:
            self._verdicts[node] = False
            text = "\n".join(scope.file.lines[node.lineno - 1 : node.end_lineno])
            self._verdicts[node] = any(self._is_builder(callee, depth) for callee in self._callees(text, scope))
        return self._verdicts[node]

    def _callees(self, text: str, scope: Scope) -> Iterator[Value | None]:
        """Read from the text, which is many times faster than walking the tree. A false match costs only time."""
        names = dict.fromkeys(reversed(_CALLED_BACKWARDS.findall(text[::-1])))
        for head, *rest in (name[::-1].split(".") for name in names):
            callee = self.symbols.lookup(scope, head) if head in scope.bindings or "*" in scope.bindings else None
            for name in rest:
                callee = callee and self.symbols.member(callee, name)
            yield callee

    def _is_builder(self, callee: Value | None, depth: int) -> bool:
        if isinstance(callee, Class):
            is_model = callee.is_module and not callee.lineage & libraries.OPAQUE_TO_THE_PIPELINE
            return is_model or bool(callee.lineage & libraries.PIPELINES)
        if isinstance(callee, Function):
            return (
                not callee.scope.installed and depth < _MAX_DEPTH and self.builds(callee.node, callee.scope, depth + 1)
            )
        return isinstance(callee, Library) and callee.name in libraries.PIPELINES

    def _run(self, code: Function | list[ast.stmt], scope: Scope) -> Iterator[Trace]:
        m, found = _Skimmer(self, scope), []
        with m.within_limits():
            m.run_unaided(code)
            found = [each for each in _telling_models(m) if hierarchy.holds_lookup(m, each[0])]
        if m.limits:
            name = code.name if isinstance(code, Function) else scope.file.path.name
            yield m.finished(Module(None, None, None), None, name=name)
            return
        m.is_in_builder = False
        for model, pipelines in found:
            m.conditions.renew()
            m.limits = []
            yield m.finished(model, m.trace(model), pipelines=pipelines, is_specific=True)


def _telling_models(machine: Interpreter) -> Iterator[tuple[Module, list[PipelineBuilt]]]:
    pipelines, created = machine.events.all(PipelineBuilt), list(machine.built)
    parts = {part for module in created for part in _parts(module)}
    for module in created:
        around = [p for p in pipelines if (model := p.arguments.get(0, "model")) and module in options(model)]
        is_assembled = module not in parts and module.holder is None and any(_parts(module))
        cls = None if module.is_lookup else module.cls
        if cls and cls.has_forward and (around or (is_assembled and _takes_one_batch(cls))):
            yield module, around


class _Skimmer(Interpreter):
    """Skips the calls of a builder that neither make nor take a module, such as planning and data loading."""

    def __init__(self, builders: Builders, scope: Scope) -> None:
        super().__init__(builders.summaries, scope, TORCHREC)
        self.builders = builders
        self.is_in_builder = self.is_outermost = True
        self.sharing = NO_SHARING

    def eval(self, node: ast.expr) -> Value:
        if self.is_in_builder and self.building is None and isinstance(node, ast.Call) and self._is_aside(node):
            return Config(nullable=True)
        return super().eval(node)

    def _is_aside(self, call: ast.Call) -> bool:
        scope = self.frame.scope
        callee = self.symbols.resolve(call.func, scope)
        if not isinstance(callee, Class | Function) or self.builders.builds(call, scope):
            return False
        if isinstance(callee, Class):
            return not (callee.is_module or callee.is_record)
        held = (self.frame.locals.get(name.id) for name in syntax.walk(call) if isinstance(name, ast.Name))
        takes_module = any(isinstance(leaf, Module) for value in held if value for leaf in leaves(value))
        return not takes_module and not _names_a_module_class(self.symbols, callee)


def _names_a_module_class(symbols: Symbols, function: Function) -> bool:
    """Whether a function may be a factory of library modules, such as lookups."""
    calls = (node for node in syntax.walk(function.node) if isinstance(node, ast.Call))
    return any(libraries.is_module_class(symbols.library_name(call.func, function.scope) or "") for call in calls)


def _takes_one_batch(cls: Class) -> bool:
    """Whether a pipeline could call the model at all."""
    forward = cls.method("forward")
    return forward is None or len(forward.node.args.args) - len(forward.node.args.defaults) <= 2


def _parts(module: Module) -> list[Value]:
    given = (leaf for argument in (module.arguments.all if module.arguments else ()) for leaf in leaves(argument))
    return [value for value in given if isinstance(value, Module | Class | Function)]
