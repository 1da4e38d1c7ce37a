"""The targets that a configuration declares, resolved and traced."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from fxlint.errors import UsageError, suggestion
from fxlint.index.imports import graph_around
from fxlint.options import AUTO, REFERENCE, Table, Target
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Namespace, Value
from fxlint.program.hints import read_hint
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import records
from fxlint.targets.skimmer import given_modules
from fxlint.trace.record import Trace
from fxlint.trace.values import NONE, Arguments, Collection, Const, Entry, Module, options
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Tracer
from fxlint.tracer.real.fx import TORCHREC_FX
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries.interpreter import NO_SHARING, Summaries, SummarisingInterpreter

Named = Class | Function


class _Variant(NamedTuple):
    declared: Target
    root: Named
    named: dict[str, Named]
    """What each reference among the arguments stands for."""
    name: str


class Declared:
    def __init__(self, summaries: Summaries) -> None:
        self.store = summaries.store
        self._summaries = summaries
        self._symbols = summaries.symbols
        self.targets = self._symbols.project.options.targets

    def traces(self, scope: Scope, left_out: Container[Target]) -> list[tuple[Target, Trace]]:
        """The variants that a file owns: those in which one of its classes is varied, or else is the root."""
        wanted = (each for each in self.targets if each not in left_out)
        return [each for declared in wanted for each in self._traces_of(declared, scope)]

    @answer
    def standing_in(self, guess: Target, reference: str, cls: Class) -> tuple[Target, Trace] | None:
        """A guess, with a class in the place of one of its references. None where a declared target has that."""
        try:
            named = {each: cls if each == reference else self._resolve(guess, each) for each in guess.references()}
            root = self._resolve(guess, guess.root) if reference in named else cls
        except UsageError:  # A class inside a function has no name.
            return None
        if self.covers(root, cls, guess.tracer) or not (isinstance(root, Class) and root.has_forward):
            return None
        variant = _Variant(guess, root, named, cls.name if root is cls else f"{root.name}[{cls.name}]")
        tracer = records.tracer_for(guess, guess.tracer or "")
        trace = self._trace(variant, target := _record(variant, tracer), tracer, cls.scope)
        return (target, trace) if trace else None

    def covers(self, root: Named, cls: Class, tracer: str | None) -> bool:
        """Whether a target stands for a class as a subclass of its root, or as an argument of that root."""
        for each in (each for each in self.targets if each.tracer == tracer):
            own = self._resolve(each, each.root)
            if root is cls and each.with_subclasses and own in cls.mro:
                return True
            if root is own and any(self._resolve(each, name) in cls.mro for name in each.references()):
                return True
        return False

    def bases(self) -> list[Named]:
        """The classes whose subclasses the targets stand for."""
        named = ((each, [*each.references(), *[each.root] * each.with_subclasses]) for each in self.targets)
        return [self._resolve(each, reference) for each, references in named for reference in references]

    def refusal(self, declared: Target) -> str:
        """Why a target could not be declared, or nothing. Each of its names must lead to the file that it has."""
        try:
            for reference in (declared.root, *declared.references()):
                found = self._resolve(replace(declared, homes=()), reference)
                if found.scope.file.path != dict(declared.homes).get(reference):
                    return f"`{reference}` is not the project's own"
            _check_names(declared, self._resolve(declared, declared.root))
        except UsageError as error:
            return str(error).partition("does not resolve: ")[2]
        return ""

    def pipelined(self, cls: Class) -> list[Trace]:
        """Those under the train pipeline whose root is given a class, which is then built with any arguments."""
        wanted = (each for each in self.targets if any(tracer.traits.plans_lookups for tracer in self._tracers(each)))
        traces = (trace for declared in wanted for _, trace in self._traces_of(declared, cls.scope))
        pipelined = (each for each in traces if each.traits.plans_lookups)
        return [each for each in pipelined if any(part.cls is cls for part in given_modules(each.root))]

    def taking(self, cls: Class, left_out: Container[Target]) -> Iterator[Target]:
        """The targets that a class is an argument of, and those that build it, with that class as their root."""
        for declared in (each for each in self.targets if each not in left_out):
            root, named = self._resolve(declared, declared.root), replace(declared, name=_name(declared))
            if root is cls or (declared.with_subclasses and root in cls.mro):
                yield replace(named, root=records.reference(cls))
            elif isinstance(root, Function):
                built = _built(self._summaries.machine(cls.scope, TORCHREC), next(self._variants(declared, root.scope)))
                if built.cls is cls:
                    yield replace(named, root=records.reference(cls))
            elif any(self._resolve(declared, each) in cls.mro for each in declared.references()):
                yield replace(named, root=records.reference(root))

    @answer
    def _traces_of(self, declared: Target, scope: Scope) -> list[tuple[Target, Trace]]:
        found = []
        for variant in self._variants(declared, scope):
            for tracer in self._tracers(declared):
                target = _record(variant, tracer)
                if trace := self._trace(variant, target, tracer, scope):
                    found.append((target, trace))
                    break
        return found

    def _tracers(self, declared: Target) -> list[Tracer]:
        """In the order in which they are tried."""
        names = [declared.tracer] if declared.tracer else [TORCHREC.traits.name, TORCHREC_FX.traits.name]
        choice = self._symbols.project.options.tracer
        return [records.tracer_for(declared, name) for name in names if choice in (AUTO, name)]

    def _variants(self, declared: Target, scope: Scope) -> Iterator[_Variant]:
        root = self._resolve(declared, declared.root)
        named = {each: self._resolve(declared, each) for each in declared.references()}
        _check_names(declared, root)
        varied = {key: base for key, base in named.items() if isinstance(base, Class) and base.is_module}
        if root.scope is scope or (root.scope.installed and any(each.scope is scope for each in named.values())):
            yield _Variant(declared, root, named, root.name + "".join(f"[{base.name}]" for base in varied.values()))
        has_heirs = (varied or declared.with_subclasses) and not is_test_file(scope.file.path, scope.root)
        if not has_heirs:
            return
        for cls in self._symbols.module_classes(scope):
            for key, base in varied.items():
                if cls is not base and cls is not root and base in cls.mro:
                    yield _Variant(declared, root, {**named, key: cls}, f"{root.name}[{cls.name}]")
            if declared.with_subclasses and cls is not root and root in cls.mro and cls.has_forward:
                yield _Variant(declared, cls, named, cls.name)

    def _trace(self, variant: _Variant, target: Target, tracer: Tracer, scope: Scope) -> Trace | None:
        """None for a model without a lookup under the train pipeline, which does not trace it."""

        def attempt(m: SummarisingInterpreter) -> Trace | None:
            root = _built(m, variant)
            with m.within_limits():
                if tracer.traits.plans_lookups and not hierarchy.holds_lookup(m, root) and not m.limits:
                    return None
            is_built_plainly = isinstance(variant.root, Function) and variant.name == variant.root.name
            return m.finished(root, m.trace(root), name=root.type_name if is_built_plainly else variant.name)

        m = self._summaries.machine(scope, tracer)
        m.is_outermost, m.target = True, target
        if target.apply_jit or tracer.traits.exports:
            m.sharing = NO_SHARING
        if tracer.traits.exports:
            m.capture = records.capture_for(target, tracer)
        if tracer.traits.takes_concrete_args:
            m.concrete_args = {name: None if given is ... else _value(given) for name, given in target.concrete_args}
        return m.settled(attempt)

    def _resolve(self, declared: Target, reference: str) -> Named:
        project, (where, _, dotted) = self._symbols.project, reference.rpartition(":")
        anchor = project.anchor(declared.file.parent)
        if home := dict(declared.homes).get(reference):
            scope = project.module_in(home)
        elif where.endswith(".py"):
            scope = project.module_in(Path(os.path.normpath(declared.file.parent / where)))
        else:
            module = self._symbols.module(where, 0, anchor)
            scope = project.load(anchor, module.location) if isinstance(module, Namespace) else None
        if scope is None:
            known = _module_names(graph_around(project, anchor).files, declared.file.parent, where.endswith(".py"))
            hint = suggestion(where, known) or " If it lies under another folder, add that to `source-roots`."
            _refuse(declared, f"`{where}` was not found, or does not parse.{hint}")
        first, *rest = dotted.split(".")
        found = self._symbols.lookup(scope, first)
        for name in rest:
            found = found and self._symbols.member(found, name)
        if not isinstance(found, (Class, Function)):
            known = [name for name, bindings in scope.bindings.items() if not bindings[-1].alias]
            _refuse(declared, f"`{where}` has no class or function `{dotted}`.{suggestion(dotted, known)}")
        return found


def _record(variant: _Variant, tracer: Tracer) -> Target:
    declared = variant.declared
    name = declared.name or f"{declared.root_name} under {tracer.traits.name}"
    definitions = records.top_level(variant.root, *variant.named.values())
    return replace(records.under(declared, tracer), name=name, definitions=definitions)


def _name(declared: Target) -> str:
    return declared.name or declared.root


def _refuse(declared: Target, problem: str) -> NoReturn:
    raise UsageError(f"{declared.file}: the target `{_name(declared)}` does not resolve: {problem}")


def _module_names(files: list[str], folder: Path, as_paths: bool) -> list[str]:
    paths = [os.path.relpath(file, folder).replace(os.sep, "/") for file in files]
    names = (path.removesuffix(".py").removesuffix("/__init__").removeprefix("src/") for path in paths)
    return paths if as_paths else [name.replace("/", ".") for name in names]


def _check_names(declared: Target, root: Named) -> None:
    if isinstance(root, Class) and not (root.is_module and (root.has_forward or declared.with_subclasses)):
        _refuse(declared, f"`{root.name}` is not an nn.Module with a `forward`. Name the wrapper that is traced.")
    _check_parameters(declared, root, "arguments", declared.arguments, _constructor(root))
    if isinstance(root, Class):
        _check_parameters(declared, root, "concrete-args", declared.concrete_args, root.method("forward"))
        dynamic = Table((name, ...) for each in declared.dynamic_shapes if isinstance(name := each.address[0], str))
        _check_parameters(declared, root, "dynamic-shapes", dynamic, root.method("forward"))


def _check_parameters(declared: Target, root: Named, key: str, given: Table, function: Function | None) -> None:
    if function is None or function.node.args.kwarg:
        return
    known = [each.arg for each in _parameters(function)]
    for name, _ in given:
        if name not in known:
            hint = suggestion(name, known) or f" It takes: {', '.join(known) or 'nothing'}."
            _refuse(declared, f"`{key}` names `{name}`, which `{root.name}` does not take.{hint}")


def _constructor(root: Named) -> Function | None:
    return root.method("__init__") if isinstance(root, Class) else root


def _parameters(function: Function | None) -> list[ast.arg]:
    if function is None:
        return []
    return [*function.node.args.args[bool(function.owner) :], *function.node.args.kwonlyargs]


def _built(m: SummarisingInterpreter, variant: _Variant) -> Module:
    root, function, arguments = variant.root, _constructor(variant.root), variant.declared.arguments
    annotations = {each.arg: each.annotation for each in _parameters(function)}

    def value_of(takes_class: bool, text: str) -> Value:
        if not REFERENCE.fullmatch(text):
            return Const(text)
        named = variant.named[text]
        return named if takes_class else m.call(named, Arguments([], {}, open=True), root.node)

    model = Module(None, None, None)
    with m.within_limits():
        hints = {key: function and read_hint(m.symbols, node, function.scope) for key, node in annotations.items()}
        wanting_classes = {key for key, hint in hints.items() if hint and hint.name in ("type", "Callable")}
        keywords = {key: _value(given, partial(value_of, key in wanting_classes)) for key, given in arguments}
        if isinstance(root, Class):
            return m.instantiate(root, Arguments([], keywords, open=True))
        result = m.call(root, Arguments([], keywords, open=True), root.node)
        models = [each for each in options(result) if isinstance(each, Module) and not each.is_opaque]
        if not models:
            _refuse(variant.declared, f"the class of what `{root.name}` returns is not known. Name that class.")
        model = m.ready(models[0])
    return model


def _value(given: object, read_text: Callable[[str], Value] = Const) -> Value:
    """What a value of the configuration is to the tracer."""
    if isinstance(given, Table):
        return Collection("dict", [Entry(_value(each, read_text), Const(key)) for key, each in given])
    if isinstance(given, tuple):
        return Collection("list", [Entry(_value(each, read_text)) for each in given])
    if isinstance(given, str):
        return read_text(given)
    return NONE if given is None else Const(given)
