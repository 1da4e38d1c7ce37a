"""Decides what to trace for a file: its classes, their variants, and the models that its functions build."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from fxlint.knowledge import libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.program.hints import read_hint
from fxlint.program.symbols import Symbols
from fxlint.source.project import Project
from fxlint.source.scope import Scope
from fxlint.targets.builders import Builders
from fxlint.trace.conditions import Exhausted
from fxlint.trace.record import Frame, Trace, TracerName
from fxlint.trace.values import Module, Traced
from fxlint.tracer import hierarchy
from fxlint.tracer.interpreter import Interpreter

_RECURSION_LIMIT = 6000
_MAX_RELATED_CLASSES = 300


class Models:
    def __init__(self, project: Project) -> None:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
        self.project = project
        self.symbols = Symbols(project)
        self._fx: dict[Class, Trace | None] = {}
        self._pipelined: dict[Scope, list[Trace]] = {}
        self._variants: dict[tuple[Class, Class, Class], Trace] = {}
        self._users: dict[Class, list[Trace]] = {}
        self._builders = Builders(self.symbols)

    def traces(self, scope: Scope) -> list[Trace]:
        if scope in self._pipelined:
            return self._pipelined[scope]
        choice = self.project.options.tracer
        classes = self._module_classes(scope)
        if choice != "fx":
            is_settled = choice == "torchrec" or scope.imports_package("torchrec")
            plain = [self.instance(cls) for cls in classes if self.symbols.references.may_hold_lookup(cls)]
            variants = [variant for trace in plain for variant in self._variants_of(trace, scope)]
            holders = [trace for trace in (*plain, *variants) if _holds_lookup(trace)]
            built = self._built_in(scope) if holders or self._is_near_torchrec(scope) else []
            if holders or built or is_settled:
                self._pipelined[scope] = self._for_pipeline(holders, scope) + built
                return self._pipelined[scope]
        return [trace for cls in classes if (trace := self._under_fx(cls))]

    def part(self, cls: Class, whole: Trace) -> Trace | None:
        """The fx trace of a child's class, unless making it could lead back to the model that asks."""
        if cls.scope.installed or whole.root.cls in self.symbols.references.reached(cls):
            return None
        return self._under_fx(cls)

    def _under_fx(self, cls: Class) -> Trace | None:
        if cls not in self._fx:
            self._fx[cls] = None
            has_forward = cls.method("forward") or libraries.SEQUENTIAL in cls.lineage
            if has_forward and not self.symbols.is_declared_leaf(cls):
                self._fx[cls] = _run(self.instance(cls, tracer="fx"), "fx")
        return self._fx[cls]

    def instance(
        self, cls: Class, substitutes: dict[Value, Value] | None = None, tracer: TracerName = "torchrec"
    ) -> Trace:
        """A class as built with any arguments, with nothing traced yet."""
        machine = Interpreter(self.symbols, cls.scope, tracer)
        machine.substitutes = substitutes or {}
        try:
            return Trace(self, machine, machine.instantiate(cls), tracer)
        except (Exhausted, RecursionError):
            stopped = Trace(self, machine, Module(cls, None, None), tracer)
            stopped.exhausted = True
            return stopped

    def users(self, cls: Class) -> list[Trace]:
        """The pipelined models of the project that may contain an instance of a class."""
        if cls not in self._users:
            self._users[cls] = self._find_users(cls)
        return self._users[cls]

    def is_left_alone(self, trace: Trace) -> bool:
        """Whether the project uses a class only where the train pipeline does not trace it, so that fx is moot."""
        cls = trace.root.cls
        if trace.tracer != "fx" or self.project.options.tracer != "auto" or cls is None:
            return False
        if not self.project.mentions(cls.scope, "torchrec"):
            return False
        users = self.users(cls)
        owners = {frame.owner for user in users for frame in user.all(Frame)}
        modules = (module for user in users for module in hierarchy.descendants(user.machine, user.root))
        instances = [module for module in modules if module.cls and cls in module.cls.mro]
        return bool(instances) and owners.isdisjoint(instances)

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
        is_holder = _holds_lookup(trace)
        for base in dict.fromkeys(trace.machine.assumed):
            if isinstance(base, Class) and trace.root.cls:
                for subclass in self.symbols.subclasses(base, asker):
                    if subclass is not trace.root.cls and (
                        is_holder or self.symbols.references.may_hold_lookup(subclass)
                    ):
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
        is_script = not self._module_classes(scope)
        return is_script and self.project.imports_file_with(scope, "torchrec", libraries.NEVER_READ)

    def _built_in(self, scope: Scope) -> list[Trace]:
        traces = []
        for machine, model, pipelines in self._builders.built_in(scope):
            trace = Trace(self, machine, model, "torchrec")
            trace.pipelines, trace.is_specific = pipelines, True
            if _has_forward(model):
                traces.append(_run(trace, "torchrec"))
        return traces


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
