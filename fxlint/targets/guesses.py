"""Traces a class that no target is known to hold: on its own, with other parts, and inside wrappers.

class Training(nn.Module):
    def __init__(self, body: Body): ...     # its *variants* have each subclass of Body here
class Scoring(nn.Module):
    def __init__(self, inner): ...          # a *wrapper of any module*, tried with each class that has a `score`
    def forward(self, x): return self.inner.score(x)
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fxlint.budget import Exhausted
from fxlint.index.search import scopes_reaching
from fxlint.index.units import Unit
from fxlint.index.uses import has_part, uses_of
from fxlint.knowledge import libraries
from fxlint.options import Target
from fxlint.program import roles
from fxlint.program.classes import Class
from fxlint.program.hints import read_hint
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import records, survey
from fxlint.targets.builders import takes_one_batch
from fxlint.trace import tree
from fxlint.trace.record import Link, Trace
from fxlint.trace.values import Arguments, Module, Traced
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import Tracer
from fxlint.tracer.real.fx import FX
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries.interpreter import NO_SHARING, ChildKey, Summaries, SummarisingInterpreter


class _Attempt(NamedTuple):
    """A class under the train pipeline. It is only traced if it holds a lookup."""

    trace: Trace
    is_holder: bool
    assumed: list[Class]
    """The classes that it was given because an annotation names them."""
    only_called: dict[Class | None, ChildKey]
    """Those of them that it does nothing with but call, with the key of that call."""


class Guesses:
    """`is_declared` says whether a target has a wrapper with a class under a tracer."""

    def __init__(self, summaries: Summaries, is_declared: Callable[[Class, Class, str], bool]) -> None:
        self._is_declared = is_declared
        self._summaries = summaries
        self._symbols = summaries.symbols
        self._project = summaries.symbols.project
        self.store = self._project.store

    @answer
    def pipelined(self, cls: Class) -> list[Trace]:
        """A class and its variants under the train pipeline, as far as they hold lookups."""
        found: list[Trace] = []
        try:
            if self._symbols.references.may_hold_lookup(cls):
                plain = self._attempt(cls, {})
                for attempt in (plain, *self._variants_of(cls, plain)):
                    if attempt.is_holder or attempt.trace.limits:
                        found += self._with_wrappers(cls, attempt.trace)
        except Exhausted as limit:
            m = self._machine(cls, TORCHREC)
            m.limits.append(str(limit))
            found.append(m.finished(Module(cls, None, None), None))
        return found

    @answer
    def instance(self, cls: Class) -> Trace:
        """A class as built with any arguments, with nothing traced."""
        m = self._machine(cls, TORCHREC)
        return m.finished(m.instantiate(cls), None)

    @answer
    def as_a_part(self, cls: Class, tracer: Tracer) -> Trace:
        """A class on whatever a parent could pass, with the settings of a target."""

        def attempt(m: SummarisingInterpreter) -> Trace:
            root = m.instantiate(cls)
            return m.finished(root, m.trace(root), is_for_inference=tracer.training is False)

        return self._machine(cls, replace(tracer, habits=tracer.habits | FX.habits)).settled(attempt)

    def exported(self, cls: Class, tracer: Tracer, part_of: Target | None = None) -> Trace:
        """A class on its own, or with the settings of a call whose model may hold it."""
        m = self._machine(cls, tracer)
        m.sharing, m.capture = NO_SHARING, records.capture_for(part_of or records.guessed(cls, tracer), tracer)
        m.capture.is_whole = not (part_of or self.is_a_part(cls))
        root = m.instantiate(cls)
        return m.finished(root, m.trace(root), is_for_inference=tracer.training is False)

    @answer
    def in_any_wrapper(self, cls: Class, tracer: Tracer) -> list[Trace]:
        """A class inside each wrapper that takes any module, and calls methods that this one has."""
        return list(self._in_any_wrapper(cls, tracer))

    def _in_any_wrapper(self, cls: Class, tracer: Tracer) -> Iterator[Trace]:
        is_pipeline = tracer.traits.plans_lookups
        if is_test_file(cls.scope.file.path, cls.scope.root):
            return
        for found in self.wrappers(cls.scope):
            if not (is_pipeline or found.is_traced) or not _has_methods(cls, found.methods):
                continue
            if (is_pipeline and not self.may_hold_lookup(cls)) or self.is_a_part(cls):
                return
            scope = self._project.module_in(found.file)
            wrapper = scope and self._symbols.lookup(scope, found.name)
            if not isinstance(wrapper, Class) or wrapper is cls or not wrapper.is_module:
                continue
            if is_pipeline and not takes_one_batch(self._symbols, wrapper):
                continue
            if self._is_declared(wrapper, cls, tracer.name):
                continue
            if trace := self._wrapped(wrapper, found.parameter, cls, tracer):
                yield trace

    def wrappers(self, asker: Scope) -> tuple[survey.Wrapper, ...]:
        return survey.wrappers(self._project.files, self._project.repository(asker.file.path.parent))

    def is_data_helper(self, cls: Class, *, by_its_package: bool) -> bool:
        """Whether a class derives from a library's metric or transform, which nobody traces on its own.

        With `by_its_package`, it is one too if the project keeps it or a base with those, unless it may be a layer.
        """
        inherited = [name.rpartition(".")[0] for name in cls.lineage if not name.startswith("torch.")]
        inherited += [base.scope.name for base in cls.mro if base.scope.installed]
        if any(libraries.HELPER_PACKAGES.intersection(module.split(".")) for module in inherited):
            return True
        own = {package for base in cls.mro for package in base.scope.name.split(".")} if by_its_package else set()
        if own & libraries.AUGMENTATION_PACKAGES:
            return True
        return bool(own & libraries.HELPER_PACKAGES) and not self._has_parameters(cls)

    def _has_parameters(self, cls: Class) -> bool:
        m = self._machine(cls, FX)
        root, found = m.instantiate(cls), None
        with m.within_limits():
            found = tree.has_parameters(root, m.ready)
        return bool(found or m.limits)

    def _machine(self, cls: Class, tracer: Tracer) -> SummarisingInterpreter:
        m = self._summaries.machine(cls.scope, tracer)
        m.is_outermost = True
        return m

    def _attempt(self, cls: Class, substitutes: dict[Class, Class], *, insists: bool = False) -> _Attempt:
        name = cls.name + "".join(f"[{heir.name}]" for base, heir in substitutes.items() if heir is not base)
        varied = next(iter(substitutes.values()), None)

        def attempt(m: SummarisingInterpreter) -> _Attempt:
            root, is_holder = m.instantiate(cls), False
            with m.within_limits():
                is_holder = not m.limits and hierarchy.holds_lookup(m, root)
            assumed = list(dict.fromkeys(m.assumed))
            output = m.trace(root) if (is_holder or insists) and cls.has_forward else None
            only_called = m.only_called()
            return _Attempt(m.finished(root, output, name=name, varied=varied), is_holder, assumed, only_called)

        m = self._machine(cls, TORCHREC)
        m.substitutes = substitutes
        return m.settled(attempt)

    def _variants_of(self, cls: Class, plain: _Attempt) -> Iterator[_Attempt]:
        """The model with each subclass in place of a class that one of its annotations names.

        Where the model only calls that part, subclasses that look alike from outside need one variant between them.
        """
        for base in plain.assumed:
            call, asker = plain.only_called.get(base), self._machine(cls, TORCHREC)
            seen = {asker.interface(base, call)} if call else set()
            for heir in self._symbols.subclasses(base, cls.scope):
                if heir is cls or not (plain.is_holder or self._symbols.references.may_hold_lookup(heir)):
                    continue
                interface = call and asker.interface(heir, call)
                if interface and interface in seen:
                    continue
                variant = self._attempt(cls, {base: heir})
                call = call or variant.only_called.get(heir)
                seen.add(call and asker.interface(heir, call))
                yield variant

    def _with_wrappers(self, cls: Class, trace: Trace) -> Iterator[Trace]:
        """The lookups that `forward` does not call may be called by other methods, which a wrapper calls."""
        called = {node.target for node in trace.all(Traced)}
        summarised = (link.module for link in trace.all(Link) if link.module)
        called.update(below for module in summarised for below in tree.descendants(module))
        is_idle = any(module.is_lookup and module not in called for module in tree.descendants(trace.root))
        bases = cls.mro if is_idle or not cls.has_forward else []
        wrappers = [(each, base) for base in bases for each in self._annotating(base, cls.scope) if each is not cls]
        for wrapper, base in wrappers:
            yield self._attempt(wrapper, {base: cls}, insists=True).trace
        if cls.has_forward or not wrappers:
            yield trace

    def _annotating(self, base: Class, asker: Scope) -> Iterator[Class]:
        """The models whose constructors have a class for the annotation of a parameter."""

        def annotates(unit: Unit) -> bool:
            return has_part(unit.uses.annotations, base.name) and bool(unit.cls or unit.uses.derives)

        for scope in scopes_reaching(self._project, asker, base.name, base.scope, annotates):
            for wrapper in self._symbols.module_classes(scope):
                initializer = wrapper.method("__init__")
                if initializer and wrapper.method("forward") and uses_of(wrapper.node).mentions(base.name):
                    parameters = initializer.node.args.args + initializer.node.args.kwonlyargs
                    hints = (read_hint(self._symbols, each.annotation, initializer.scope) for each in parameters)
                    if any(hint and hint.cls is base for hint in hints):
                        yield wrapper

    def _wrapped(self, wrapper: Class, parameter: str, cls: Class, tracer: Tracer) -> Trace | None:
        def attempt(m: SummarisingInterpreter) -> Trace | None:
            inner = m.instantiate(cls)
            root = m.instantiate(wrapper, Arguments([], {parameter: inner}, open=True))
            with m.within_limits():
                if tracer.traits.plans_lookups and not hierarchy.holds_lookup(m, root) and not m.limits:
                    return None
            return m.finished(root, m.trace(root), name=f"{wrapper.name}[{cls.name}]", varied=cls)

        return self._machine(cls, tracer).settled(attempt)

    def may_hold_lookup(self, cls: Class) -> bool:
        try:
            return self._symbols.references.may_hold_lookup(cls)
        except Exhausted:  # `pipelined` reports it.
            return False

    def is_a_part(self, cls: Class) -> bool:
        """Whether another model builds it, so that a wrapper of whole models would not be given it."""
        try:
            return roles.is_part(self._symbols, cls)
        except Exhausted:  # So much code uses it that it is no whole model.
            return True


def _has_methods(cls: Class, names: tuple[str, ...]) -> bool:
    """Whether it has them all, and not only from a library, whose classes may well have a `predict` of their own."""
    methods = [cls.method(name) for name in names]
    return all(methods) and any(each and not each.scope.installed for each in methods)
