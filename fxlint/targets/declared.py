"""The targets that a configuration declares, resolved and traced."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, NoReturn

from fxlint.errors import UsageError, suggestion
from fxlint.options import REFERENCE, DeclaredTarget, Table
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Namespace, Value
from fxlint.program.hints import read_hint
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.trace.record import Target, Trace
from fxlint.trace.staging import SplitPoint, Staging
from fxlint.trace.values import NONE, Arguments, Collection, Const, Entry, Module, options
from fxlint.tracer import hierarchy
from fxlint.tracer.interpreter import Interpreter
from fxlint.tracer.machine import NO_SHARING, Sharing
from fxlint.tracer.real.behaviour import Habit, Tracer
from fxlint.tracer.real.fx import TORCHREC_FX
from fxlint.tracer.real.stages import STAGES
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries import assumptions
from fxlint.tracer.summaries.store import Summaries

Definition = Class | Function


class _Variant(NamedTuple):
    declared: DeclaredTarget
    root: Definition
    named: dict[str, Definition]
    """What each reference among the arguments stands for."""
    name: str


class Declared:
    def __init__(self, summaries: Summaries, sharing: Sharing) -> None:
        self._summaries = summaries
        self._symbols = summaries.symbols
        self._sharing = sharing
        self.targets = self._symbols.project.options.targets

    def traces(self, scope: Scope) -> Iterator[Trace]:
        """The variants that a file owns: those in which one of its classes is varied, or else is the root."""
        choice = self._symbols.project.options.tracer
        for declared in self.targets:
            for variant in self._variants(declared, scope):
                for name in [declared.tracer] if declared.tracer else ["torchrec", "fx"]:
                    if choice in ("auto", name) and (trace := self._trace(variant, _tracer(declared, name), scope)):
                        yield trace
                        break

    def taking(self, cls: Class) -> Iterator[tuple[DeclaredTarget, str | None]]:
        """The targets whose root a class is, and with the root's name those that it is an argument of."""
        for declared in self.targets:
            root = self._resolve(declared, declared.root, cls.scope)
            if root is cls or (declared.with_subclasses and root in cls.mro):
                yield declared, None
            elif isinstance(root, Function):
                built = _built(self._summaries.machine(cls.scope, TORCHREC), next(self._variants(declared, root.scope)))
                yield from [(declared, None)] * (built.cls is cls)
            elif any(self._resolve(declared, each, cls.scope) in cls.mro for each in declared.references()):
                yield declared, root.name

    def _variants(self, declared: DeclaredTarget, scope: Scope) -> Iterator[_Variant]:
        root = self._resolve(declared, declared.root, scope)
        named = {each: self._resolve(declared, each, scope) for each in declared.references()}
        _check_names(declared, root)
        varied = {key: base for key, base in named.items() if isinstance(base, Class) and base.is_module}
        if root.scope is scope or (root.scope.installed and any(each.scope is scope for each in named.values())):
            yield _Variant(declared, root, named, root.name + "".join(f"[{base.name}]" for base in varied.values()))
        has_heirs = (varied or declared.with_subclasses) and not is_test_file(scope.file.path, scope.root)
        for cls in self._symbols.module_classes(scope) if has_heirs else ():
            for key, base in varied.items():
                if cls is not base and cls is not root and base in cls.mro:
                    yield _Variant(declared, root, {**named, key: cls}, f"{root.name}[{cls.name}]")
            if declared.with_subclasses and cls is not root and root in cls.mro and cls.has_forward:
                yield _Variant(declared, cls, named, cls.name)

    def _trace(self, variant: _Variant, tracer: Tracer, scope: Scope) -> Trace | None:
        """None for a model without a lookup under the train pipeline, which does not trace it."""
        declared = variant.declared

        def attempt(m: Interpreter) -> Trace | None:
            root = _built(m, variant)
            with m.within_limits():
                if tracer.name == "torchrec" and not hierarchy.holds_lookup(m, root) and not m.limits:
                    return None
            return m.finished(root, m.trace(root), name=variant.name)

        m = self._summaries.machine(scope, tracer)
        m.is_outermost, m.sharing = True, NO_SHARING if declared.apply_jit else self._sharing
        if tracer.name == "stages":
            m.fakes_tensors, m.sharing, m.staging = True, NO_SHARING, _staging(declared)
        given = declared.concrete_args
        concrete = {k: _literal(v) for k, v in given} if isinstance(given, Table) else dict.fromkeys(given)
        name = declared.name or f"{declared.root.rpartition(':')[2]} under {tracer.name}"
        is_fx = tracer.name == "fx"
        m.target = Target(name, concrete if is_fx else None, is_fx or declared.apply_jit)
        return assumptions.settled(m, attempt)

    def _resolve(self, declared: DeclaredTarget, reference: str, asker: Scope) -> Definition:
        project, (where, _, dotted) = self._symbols.project, reference.rpartition(":")
        anchor = project.anchor(declared.origin.parent)
        asker.dependencies.uses.add(anchor.dependencies)
        if where.endswith(".py"):
            scope = project.used_by(asker, Path(os.path.normpath(declared.origin.parent / where)))
        else:
            module = self._symbols.module(where, 0, anchor)
            scope = project.load(anchor, module.location) if isinstance(module, Namespace) else None
        if scope is None:
            known = _module_names(project.imports(anchor).files, declared.origin.parent, where.endswith(".py"))
            hint = suggestion(where, known) or " If it lies under another folder, add that to `source-roots`."
            _refuse(declared, f"`{where}` was not found, or does not parse.{hint}")
        asker.imported.add(scope)
        first, *rest = dotted.split(".")
        found = self._symbols.lookup(scope, first)
        for name in rest:
            found = found and self._symbols.member(found, name)
        if not isinstance(found, (Class, Function)):
            known = [name for name, bindings in scope.bindings.items() if not bindings[-1].alias]
            _refuse(declared, f"`{where}` has no class or function `{dotted}`.{suggestion(dotted, known)}")
        return found


def _refuse(declared: DeclaredTarget, problem: str) -> NoReturn:
    raise UsageError(f"{declared.origin}: the target `{declared.name or declared.root}` does not resolve: {problem}")


def _module_names(files: list[str], folder: Path, as_paths: bool) -> list[str]:
    paths = [os.path.relpath(file, folder).replace(os.sep, "/") for file in files]
    names = (path.removesuffix(".py").removesuffix("/__init__").removeprefix("src/") for path in paths)
    return paths if as_paths else [name.replace("/", ".") for name in names]


def _check_names(declared: DeclaredTarget, root: Definition) -> None:
    if isinstance(root, Class) and not (root.is_module and (root.has_forward or declared.with_subclasses)):
        _refuse(declared, f"`{root.name}` is not an nn.Module with a `forward`. Name the wrapper that is traced.")
    given = declared.concrete_args
    checks = [("arguments", [key for key, _ in declared.arguments], _constructor(root))]
    if isinstance(root, Class):
        checks.append(
            ("concrete-args", list(dict(given) if isinstance(given, Table) else given), root.method("forward"))
        )
    for key, names, function in checks:
        known = [each.arg for each in _parameters(function)]
        for name in names if function and not function.node.args.kwarg else ():
            if name not in known:
                hint = suggestion(name, known) or f" It takes: {', '.join(known) or 'nothing'}."
                _refuse(declared, f"`{key}` names `{name}`, which `{root.name}` does not take.{hint}")


def _constructor(root: Definition) -> Function | None:
    return root.method("__init__") if isinstance(root, Class) else root


def _parameters(function: Function | None) -> list[ast.arg]:
    if function is None:
        return []
    return [*function.node.args.args[bool(function.owner) :], *function.node.args.kwonlyargs]


def _tracer(declared: DeclaredTarget, name: str) -> Tracer:
    tracer = {"torchrec": TORCHREC, "stages": STAGES}.get(name, TORCHREC_FX)
    names_functions = any(not pattern.rpartition(".")[2][:1].isupper() for pattern in declared.leaf_names)
    habits = {*[Habit.NAMES_FUNCTIONS] * names_functions, *[Habit.RUNS_ITS_GRAPH] * declared.apply_jit}
    return replace(
        tracer,
        habits=tracer.habits | habits,
        training=declared.training,
        postprocs=declared.pipeline_postproc,
        environment=declared.environment,
        leaf_names=declared.leaf_names,
    )


def _staging(declared: DeclaredTarget) -> Staging:
    points = [SplitPoint(name, edge == "END", None) for name, edge in declared.split_spec or ()]
    return Staging(points=points, has_gradients=declared.training is not False)


def _built(m: Interpreter, variant: _Variant) -> Module:
    root, function = variant.root, _constructor(variant.root)
    annotations = {each.arg: each.annotation for each in _parameters(function)}

    def value_of(given: object, takes_class: bool) -> Value:
        if isinstance(given, Table):
            return Collection("dict", [Entry(value_of(each, takes_class), Const(key)) for key, each in given])
        if isinstance(given, tuple):
            return Collection("list", [Entry(value_of(each, takes_class)) for each in given])
        if not (isinstance(given, str) and REFERENCE.fullmatch(given)):
            return _literal(given)
        named = variant.named[given]
        return named if takes_class else m.call(named, Arguments([], {}, open=True), root.node)

    model = Module(None, None, None)
    with m.within_limits():
        hints = {key: function and read_hint(m.symbols, node, function.scope) for key, node in annotations.items()}
        wanting_classes = {key for key, hint in hints.items() if hint and hint.name in ("type", "Callable")}
        keywords = {key: value_of(given, key in wanting_classes) for key, given in variant.declared.arguments}
        if isinstance(root, Class):
            return m.instantiate(root, Arguments([], keywords, open=True))
        result = m.call(root, Arguments([], keywords, open=True), root.node)
        models = [each for each in options(result) if isinstance(each, Module) and not each.is_opaque]
        if not models:
            _refuse(variant.declared, f"the class of what `{root.name}` returns is not known. Name that class.")
        model = m.ready(models[0])
    return model


def _literal(given: object) -> Value:
    """TOML has no None, so the word stands for it."""
    if isinstance(given, Table):
        return Collection("dict", [Entry(_literal(each), Const(key)) for key, each in given])
    if isinstance(given, tuple):
        return Collection("list", [Entry(_literal(each)) for each in given])
    return NONE if given == "None" else Const(given)
