"""Finds the models and pipelines that a file's own code builds, with the very arguments that it passes."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Flag, auto
from functools import reduce
from operator import or_

from fxlint.knowledge import libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.hints import read_hint
from fxlint.program.symbols import Symbols
from fxlint.source import syntax
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import PerScope, Scope
from fxlint.trace.record import PipelineBuilt, Trace
from fxlint.trace.values import Arguments, Config, Instance, Module, leaves, options
from fxlint.tracer import hierarchy
from fxlint.tracer.interpreter import Interpreter
from fxlint.tracer.machine import NO_SHARING, Node, Sharing
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries import assumptions
from fxlint.tracer.summaries.store import Summaries

_CALLED_BACKWARDS = re.compile(r"\(\s*([\w.]+)")
"""For reversed text, in which the search can skip from one bracket to the next."""
_CALLED_ON_SELF = re.compile(r"(?:\bself|super\(\))\.(\w+)\(")
_STATEMENTS_OF_AN_ACCESSOR = 4


class Made(Flag):
    MODULE = auto()
    PIPELINE = auto()


class Builders:
    def __init__(self, summaries: Summaries, sharing: Sharing) -> None:
        self._sharing = sharing
        self.summaries = summaries
        self.symbols = summaries.symbols
        self._made = PerScope[dict[ast.AST, Made]](lambda _: {})
        self._calls = PerScope[dict[ast.AST, tuple[Made, list[Function]]]](lambda _: {})

    def traces(self, scope: Scope) -> Iterator[Trace]:
        """The models that say more than their classes do: those with a pipeline, or with parts passed in.

        A test assembles models for all kinds of purposes, so there only a pipeline counts.
        """
        top_level = [s for s in scope.file.tree.body if not isinstance(s, (ast.FunctionDef, ast.ClassDef))]
        functions = [Function(s, scope) for s in scope.file.tree.body if isinstance(s, ast.FunctionDef)]
        for cls in self.symbols.classes_in(scope):
            if not cls.is_module and not cls.lineage & libraries.PIPELINES:
                functions += [Function(method, scope, cls) for method in cls.methods]
        is_test = is_test_file(scope.file.path, scope.root)
        wanted = Made.PIPELINE if is_test else Made.PIPELINE | Made.MODULE
        codes: list[Function | list[ast.stmt]] = [f for f in functions if self.builds(f.node, scope) & wanted]
        if any(self.builds(s, scope) & wanted for s in top_level if not isinstance(s, (ast.Import, ast.ImportFrom))):
            codes.append(top_level)
        for code in codes:
            yield from self._run(code, scope, needs_pipeline=is_test)

    def builds(self, node: ast.stmt | ast.expr, scope: Scope) -> Made:
        """What code constructs, itself or through the functions that it calls. A pipeline settles the matter."""
        if node not in self._made[scope]:
            found, seen, made = [(node, scope)], {node}, Made(0)
            for each, home in found:
                known = self._made[home]
                own, called = (known[each], []) if each in known else self._directly(each, home)
                made |= own
                if Made.PIPELINE in made:
                    break
                found += [(function.node, function.scope) for function in called if function.node not in seen]
                seen.update(function.node for function in called)
            for each, home in found[:1] if made else found:
                self._made[home][each] = made
        return self._made[scope][node]

    def _directly(self, node: ast.stmt | ast.expr, scope: Scope) -> tuple[Made, list[Function]]:
        known = self._calls[scope]
        if node not in known:
            callees = list(self._callees("\n".join(scope.file.lines[node.lineno - 1 : node.end_lineno]), scope))
            called = [callee for callee in callees if isinstance(callee, Function) and not callee.scope.installed]
            known[node] = reduce(or_, map(_made_by, callees), Made(0)), called
        return known[node]

    def builds_through_self(self, method: Function, cls: Class) -> bool:
        found = [method]
        for each in found:
            names = _CALLED_ON_SELF.findall(each.scope.file.code(each.node))
            found += [other for other in dict.fromkeys(map(cls.method, names)) if other and other not in found]
        return any(self.builds(each.node, each.scope) for each in found)

    def _callees(self, text: str, scope: Scope) -> Iterator[Value | None]:
        """Read from the text, which is many times faster than walking the tree. A false match costs only time."""
        names = dict.fromkeys(reversed(_CALLED_BACKWARDS.findall(text[::-1])))
        for head, *rest in (name[::-1].split(".") for name in names):
            callee = self.symbols.lookup(scope, head) if head in scope.bindings or "*" in scope.bindings else None
            for name in rest:
                callee = callee and self.symbols.member(callee, name)
            yield callee

    def _run(self, code: Function | list[ast.stmt], scope: Scope, needs_pipeline: bool) -> list[Trace]:
        sharing = self._sharing
        while True:
            m, found, traces = _Skimmer(self, scope), [], []
            with m.within_limits():
                m.run_unaided(code)
                telling = [each for each in _telling_models(m) if each[1] or not needs_pipeline]
                found = [each for each in telling if hierarchy.holds_lookup(m, each[0])]
            if m.limits:
                name = code.name if isinstance(code, Function) else scope.file.path.name
                return [m.finished(Module(None, None, None), None, name=name)]
            m.is_in_builder = False
            for model, pipelines in found:
                # Whether a pipeline runs postprocs concerns every route below it.
                m.sharing, m.limits = sharing._replace(holders=False) if pipelines else sharing, []
                m.conditions.renew()
                output = m.trace(model)
                if not m.limits and assumptions.needed(m) != m.sharing:
                    sharing = NO_SHARING
                    break
                traces.append(m.finished(model, output, pipelines=pipelines, is_specific=True))
            else:
                return traces


def _made_by(callee: Value | None) -> Made:
    names = callee.lineage if isinstance(callee, Class) else {callee.name} if isinstance(callee, Library) else set()
    if names & libraries.PIPELINES:
        return Made.PIPELINE
    is_model = isinstance(callee, Class) and callee.is_module and not names & libraries.OPAQUE_TO_THE_PIPELINE
    return Made.MODULE if is_model else Made(0)


def _telling_models(machine: Interpreter) -> Iterator[tuple[Module, list[PipelineBuilt]]]:
    pipelines, created = machine.events.all(PipelineBuilt), list(machine.built)
    parts = {part for module in created for part in _parts(module)}
    for module in created:
        around = [p for p in pipelines if (model := p.arguments.get(0, "model")) and module in options(model)]
        is_assembled = module not in parts and module.holder is None and any(_parts(module))
        cls = None if module.is_lookup else module.cls
        if cls and cls.has_forward and (around or (is_assembled and _takes_one_batch(machine.symbols, cls))):
            yield module, around


class _Skimmer(Interpreter):
    """Skips the calls of a builder that neither make nor take a module, such as planning and data loading."""

    def __init__(self, builders: Builders, scope: Scope) -> None:
        super().__init__(builders.summaries, scope, TORCHREC)
        self.builders = builders
        self.is_in_builder = self.is_outermost = True

    def skips(self, callee: Function | Class, arguments: Arguments, node: Node) -> bool:
        return self.is_in_builder and self.building is None and self._is_aside(callee, arguments, node)

    def _is_aside(self, callee: Function | Class, arguments: Arguments, node: Node) -> bool:
        if isinstance(callee, Class):
            return not (callee.is_module or callee.is_record or callee.lineage & libraries.PIPELINES)
        if callee.owner is None and node is self.discarded and all(isinstance(v, Config) for v in arguments.all):
            return callee.closure is None  # It would do no more here than it does as a builder of its own.
        if callee.closure or self.builders.builds(callee.node, callee.scope):
            return False
        receiver = arguments.positional[0] if callee.owner and arguments.positional else None
        given = (leaf for value in arguments.all if value is not receiver for leaf in leaves(value))
        takes_module = any(isinstance(leaf, Module) for leaf in given)
        if isinstance(receiver, Instance) and receiver.cls:
            is_accessor = node is not self.discarded and any(map(_is_module, receiver.attrs.values()))
            is_short = isinstance(callee.node, ast.Lambda) or len(callee.node.body) <= _STATEMENTS_OF_AN_ACCESSOR
            if takes_module or (is_accessor and is_short) or self.builders.builds_through_self(callee, receiver.cls):
                return False
        return not (takes_module and node is not self.discarded) and not _names_a_module_class(self.symbols, callee)


def _names_a_module_class(symbols: Symbols, function: Function) -> bool:
    """Whether a function may be a factory of library modules, such as lookups."""
    calls = (node for node in syntax.walk(function.node) if isinstance(node, ast.Call))
    return any(libraries.is_module_class(symbols.library_name(call.func, function.scope) or "") for call in calls)


def _is_module(value: Value) -> bool:
    return any(isinstance(leaf, Module) for leaf in leaves(value))


def _takes_one_batch(symbols: Symbols, cls: Class) -> bool:
    """Whether a pipeline could call the model at all. It refuses a plain container for a batch."""
    forward = cls.method("forward")
    if forward is None:
        return True
    parameters = forward.node.args.args[1:]
    batch = read_hint(symbols, parameters[0].annotation, forward.scope) if parameters else None
    return len(parameters) - len(forward.node.args.defaults) <= 1 and not (batch and batch.is_container)


def _parts(module: Module) -> list[Value]:
    given = (leaf for argument in (module.arguments.all if module.arguments else ()) for leaf in leaves(argument))
    return [value for value in given if isinstance(value, (Module, Class, Function))]
