"""Decides what to trace for a file: its classes, their variants, and the models that its functions build."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator

from fxlint.analysis import libraries
from fxlint.analysis.classes import Class
from fxlint.analysis.hints import read_hint
from fxlint.analysis.symbols import Symbols
from fxlint.analysis.trace import PipelineBuilt, Trace, TracerName
from fxlint.analysis.tracer import hierarchy
from fxlint.analysis.tracer.interpreter import Interpreter
from fxlint.analysis.tracer.machine import Exhausted
from fxlint.analysis.values import Function, Library, Module, Traced, Value, options
from fxlint.source.project import Project
from fxlint.source.scope import Scope

_RECURSION_LIMIT = 6000
_MAX_BUILDER_DEPTH = 4
_MAX_RELATED_CLASSES = 300


class Models:
    def __init__(self, project: Project) -> None:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        self.project = project
        self.symbols = Symbols(project)
        self._pipelined: dict[Scope, list[Trace]] = {}
        self._variants: dict[tuple[Class, Class, Class], Trace] = {}
        self._users: dict[Class, list[Trace]] = {}
        self._builders: dict[ast.AST, bool] = {}

    def traces(self, scope: Scope) -> list[Trace]:
        if scope in self._pipelined:
            return self._pipelined[scope]
        choice = self.project.options.tracer
        plain = [self.instance(cls) for cls in self._module_classes(scope)]
        if choice != "fx":
            variants = [variant for trace in plain for variant in self._variants_of(trace, scope)]
            holders = [trace for trace in (*plain, *variants) if _holds_lookup(trace)]
            built = self._built_in(scope) if holders or self._is_near_torchrec(scope) else []
            if holders or built or choice == "torchrec" or scope.imports_package("torchrec"):
                self._pipelined[scope] = self._for_pipeline(holders, scope) + built
                return self._pipelined[scope]
        return [_run(trace, "fx") for trace in plain if _has_forward(trace.root)]

    def instance(self, cls: Class, substitutes: dict[Value, Value] | None = None) -> Trace:
        """A class as built with any arguments, with nothing traced yet."""
        machine = Interpreter(self.symbols, cls.scope, "torchrec")
        machine.substitutes = substitutes or {}
        try:
            return Trace(self, machine, machine.instantiate(cls), "torchrec")
        except (Exhausted, RecursionError):
            stopped = Trace(self, machine, Module(cls, None, None), "torchrec")
            stopped.exhausted = True
            return stopped

    def users(self, cls: Class) -> list[Trace]:
        """The pipelined models of the project that may contain an instance of a class."""
        if cls not in self._users:
            self._users[cls] = self._find_users(cls)
        return self._users[cls]

    def _find_users(self, cls: Class) -> list[Trace]:
        classes, scopes = [cls], dict.fromkeys([cls.scope])
        for known in classes:
            for scope in self.project.scopes_mentioning(cls.scope, known.name, known.scope):
                by_other_name = f".{known.name}" in scope.file.text or f"{known.name} as " in scope.file.text
                if not (scope is known.scope or by_other_name or self.symbols.lookup(scope, known.name) is known):
                    continue
                scopes[scope] = None
                mentioning = [c for c in self._module_classes(scope) if c not in classes and known.name in c.text]
                classes += mentioning[: _MAX_RELATED_CLASSES - len(classes)]
        return [trace for scope in scopes for trace in self.traces(scope) if trace.tracer == "torchrec"]

    def _module_classes(self, scope: Scope) -> list[Class]:
        candidates = [cls for cls in self.symbols.classes_in(scope) if cls.node.bases]
        return [cls for cls in candidates if cls.is_module and not cls.lineage & libraries.OPAQUE_TO_THE_PIPELINE]

    def _for_pipeline(self, holders: list[Trace], scope: Scope) -> list[Trace]:
        traces = []
        for trace in holders:
            if _has_forward(trace.root):
                _run(trace, "torchrec")
            called = {node.target for node in trace.all(Traced)}
            idle = [m for m in hierarchy.descendants(trace.machine, trace.root) if m.is_lookup and m not in called]
            # The lookups may be called by methods other than forward, which a wrapper calls.
            wrappers = list(self._wrappers_of(trace.root.cls, scope)) if idle and trace.root.cls else []
            traces += [_run(wrapper, "torchrec") for wrapper in wrappers]
            traces += [trace] * (not wrappers or _has_forward(trace.root))
        return list(dict.fromkeys(traces))

    def _variants_of(self, trace: Trace, asker: Scope) -> Iterator[Trace]:
        """The model with each subclass in place of a class that one of its annotations names."""
        _holds_lookup(trace)
        for base in dict.fromkeys(trace.machine.assumed):
            if isinstance(base, Class) and trace.root.cls:
                for subclass in self.symbols.subclasses(base, asker):
                    if subclass is not trace.root.cls:
                        yield self._variant(trace.root.cls, base, subclass)

    def _variant(self, cls: Class, base: Class, subclass: Class) -> Trace:
        if (cls, base, subclass) not in self._variants:
            trace = self._variants[cls, base, subclass] = self.instance(cls, {base: subclass})
            trace.name = cls.name if subclass is base else f"{cls.name}[{subclass.name}]"
        return self._variants[cls, base, subclass]

    def _wrappers_of(self, cls: Class, asker: Scope) -> Iterator[Trace]:
        for base in cls.mro:
            for scope in self.project.scopes_mentioning(asker, base.name, base.scope):
                for wrapper in self._module_classes(scope):
                    initializer = wrapper.method("__init__") if base.name in wrapper.text else None
                    if initializer is None or wrapper is cls or not wrapper.method("forward"):
                        continue
                    parameters = initializer.node.args.args + initializer.node.args.kwonlyargs
                    hints = [read_hint(self.symbols, p.annotation, initializer.scope) for p in parameters]
                    if any(hint and hint.cls is base for hint in hints):
                        yield self._variant(wrapper, base, cls)

    def _is_near_torchrec(self, scope: Scope) -> bool:
        """Whether a file imports TorchRec, or a module of the project that mentions it."""
        if scope.imports_package("torchrec"):
            return True
        return not self._module_classes(scope) and any(
            "torchrec" in text for text in self.project.texts_imported_by(scope)
        )

    def _built_in(self, scope: Scope) -> list[Trace]:
        """The models that the file's own code builds, with the very arguments that it passes."""
        top_level = [s for s in scope.file.tree.body if not isinstance(s, ast.FunctionDef | ast.ClassDef)]
        functions = [Function(s, scope) for s in scope.file.tree.body if isinstance(s, ast.FunctionDef)]
        for cls in self.symbols.classes_in(scope):
            if not cls.is_module:
                functions += [Function(method, scope, cls) for method in cls.methods]
        drivers: list[Function | list[ast.stmt]] = [f for f in functions if self._builds(f.node, scope)]
        if any(self._builds(statement, scope) for statement in top_level):
            drivers.append(top_level)
        return [trace for driver in drivers for trace in self._drive(driver, scope)]

    def _drive(self, driver: Function | list[ast.stmt], scope: Scope) -> Iterator[Trace]:
        machine = Interpreter(self.symbols, scope, "torchrec")
        try:
            machine.run_unaided(driver)
            created = list(machine.built)
            inner = {below for module in created for _, below in hierarchy.children(machine, module)}
        except (Exhausted, RecursionError):
            return
        pipelines = machine.events.all(PipelineBuilt)
        for module in created:
            around = [p for p in pipelines if module in options(p.arguments.get(0, "model") or module.members)]
            if module.cls and _has_forward(module) and (around or module not in inner):
                trace = Trace(self, machine, module, "torchrec")
                trace.pipelines, trace.is_specific = around, True
                if _holds_lookup(trace) and not module.is_lookup:
                    yield _run(trace, "torchrec")

    def _builds(self, node: ast.AST, scope: Scope, depth: int = 0) -> bool:
        """Whether code constructs a module or a pipeline, itself or through the functions that it calls."""
        if node not in self._builders:
            self._builders[node] = False
            for call in ast.walk(node):
                callee = self.symbols.resolve(call.func, scope) if isinstance(call, ast.Call) else None
                if isinstance(callee, Class):
                    found = bool(callee.lineage & libraries.PIPELINES) or (
                        callee.is_module and not callee.lineage & libraries.OPAQUE_TO_THE_PIPELINE
                    )
                elif isinstance(callee, Function) and not callee.scope.installed and depth < _MAX_BUILDER_DEPTH:
                    found = self._builds(callee.node, callee.scope, depth + 1)
                else:
                    found = isinstance(callee, Library) and callee.name in libraries.PIPELINES
                if found:
                    self._builders[node] = True
                    break
        return self._builders[node]


def _has_forward(module: Module) -> bool:
    return bool(module.cls and module.cls.method("forward")) or libraries.SEQUENTIAL in module.lineage


def _holds_lookup(trace: Trace) -> bool:
    try:
        return hierarchy.holds_lookup(trace.machine, trace.root)
    except (Exhausted, RecursionError):
        trace.exhausted = True
        return False


def _run(trace: Trace, tracer: TracerName) -> Trace:
    if trace.output is None and not trace.exhausted:
        trace.tracer = trace.machine.tracer = tracer
        assert isinstance(trace.machine, Interpreter)
        trace.machine.trace(trace)
    return trace
