"""Decides what to trace for a file: its classes, their variants, and the models that its functions build."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from fxlint.budget import MAX_SOURCE_OF_ALL_MODELS, Exhausted
from fxlint.coverage import Survey
from fxlint.findings import Declined
from fxlint.knowledge import libraries
from fxlint.options import Target
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.program.hints import read_hint
from fxlint.program.symbols import Symbols
from fxlint.source.discovery import is_test_file
from fxlint.source.project import Filter, Project
from fxlint.source.scope import Scope
from fxlint.targets import records
from fxlint.targets.builders import Builders, takes_one_batch
from fxlint.targets.declared import Declared
from fxlint.targets.discovery import Discovery
from fxlint.targets.helpers import is_data_helper
from fxlint.targets.reach import Made
from fxlint.targets.users import Users, holdings_of
from fxlint.trace import tree
from fxlint.trace.flow import Place
from fxlint.trace.record import Link, Part, PipelineBuilt, Trace
from fxlint.trace.staging import Staging
from fxlint.trace.values import Arguments, Collection, Const, Module, Traced, options
from fxlint.tracer import hierarchy
from fxlint.tracer.interpreter import Interpreter
from fxlint.tracer.machine import NO_SHARING, Sharing
from fxlint.tracer.real import tracer_named
from fxlint.tracer.real.behaviour import Tracer
from fxlint.tracer.real.fx import FX, TORCHREC_FX
from fxlint.tracer.real.stages import STAGES
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries import assumptions, holders, parts
from fxlint.tracer.summaries.outlines import Outline
from fxlint.tracer.summaries.store import Summaries


class _Attempt(NamedTuple):
    """A class under the train pipeline. It is only traced if it holds a lookup."""

    trace: Trace
    is_holder: bool
    assumed: list[Class]
    """The classes that it was given because an annotation names them."""
    only_called: dict[Class | None, tuple[Outline, Outline]]
    """Those of them that it does nothing with but call, with the outlines of that call."""


class Model(NamedTuple):
    target: Target
    trace: Part


class Models:
    """With `whole`, no summary stands for a call, so that each trace shows all of its model."""

    def __init__(self, project: Project, survey: Survey, *, whole: bool = False, in_haste: bool = False) -> None:
        self.project = project
        self.symbols = Symbols(project)
        self.summaries = Summaries(self.symbols, self, Interpreter)
        self._survey = survey
        self._in_haste = in_haste
        self._sharing = NO_SHARING if whole else Sharing()
        self._builders = Builders(self.summaries, self._sharing, frozenset(survey.entries))
        self.declared = Declared(self.summaries, self._sharing)
        self.discovery = Discovery(project, self._builders, survey)
        self._users = Users(self.symbols, self.pipelined, self._built_in, self.instance)
        self._instances: dict[Class, Trace] = {}

    def traces(self, scope: Scope, *, only_targets: bool = False) -> Iterator[Part]:
        return (model.trace for model in self.models(scope, only_targets=only_targets))

    def models(self, scope: Scope, *, only_targets: bool = False) -> Iterator[Model]:
        """Each is made when it is asked for, so that the one before can be let go."""
        if self.project.options.targets:
            yield from (Model(target, Part(trace)) for target, trace in self.declared.traces(scope))
            return
        choice, is_pipelined, wanted = self.project.options.tracer, False, Made(0)
        classes = [] if only_targets else self.symbols.module_classes(scope)
        if choice == "stages":
            built = self._builders.traces(scope, Made.STAGES) if self.discovery.is_entry(scope) else ()
            yield from (Model(target, Part(trace)) for target, trace in built)
            for cls in classes:
                if cls.has_forward and not self.is_data_helper(cls):
                    yield _guess(self._as_stages(cls))
            return
        for cls in classes if choice != "fx" else ():
            for trace in chain(self.pipelined(cls), self._in_any_wrapper(cls, TORCHREC)):
                is_pipelined = True
                yield _guess(Part(trace))
        if self.discovery.is_entry(scope):
            wanted = {"fx": Made.TRACE, "torchrec": Made.PIPELINE}.get(choice, Made.TARGET)
        if choice != "fx" and not only_targets and (is_pipelined or self._is_near_torchrec(scope)):
            wanted |= Made.PIPELINE | Made.MODULE
        for target, trace in self._builders.traces(scope, wanted) if wanted else ():
            is_pipelined = is_pipelined or trace.tracer == "torchrec"
            yield Model(target, Part(trace))
        staged: set[Class] = set()
        for cls in filter(_marks_its_cuts, classes) if choice == "auto" else ():
            model = self._as_stages(cls)
            staged |= holdings_of(filter(None, [model.trace])).held
            yield _guess(model)
        if choice != "fx" and (is_pipelined or choice == "torchrec" or scope.imports_package("torchrec")):
            return
        for cls in classes:
            if cls not in staged and not self.symbols.is_declared_leaf(cls) and not self.is_data_helper(cls):
                yield from [_guess(self._under_fx(cls))] if cls.has_forward else ()
                yield from (_guess(Part(trace)) for trace in self._in_any_wrapper(cls, TORCHREC_FX))

    def is_settled(self, model: Part, asker: Scope) -> bool:
        """Whether a class was traced on a guess, and the project's own targets show how it really is."""
        cls = None if model.target else model.varied or model.cls
        return cls is not None and self.discovery.settles(cls, model.tracer, asker)

    def classes_defined(self, scope: Scope) -> list[str]:
        """The models of a file, where declared targets may leave some out."""
        is_counted = self.project.options.targets and not is_test_file(scope.file.path, scope.root)
        classes = self.symbols.module_classes(scope) if is_counted else []
        return [_key(cls) for cls in classes if not is_data_helper(cls, False, lambda: True)]

    def classes_reached(self, model: Part) -> list[str]:
        if not (self.project.options.targets and model.trace):
            return []
        holdings = holdings_of([model.trace])
        return [_key(cls) for cls in holdings.held | holdings.entered]

    def unresolved_stages(self, scope: Scope) -> list[tuple[str, str]]:
        is_wanted = not self.project.options.targets and self.project.options.tracer in ("auto", "stages")
        found = self.discovery.unresolved_stages(scope) if is_wanted else []
        return [(each.call, each.unresolved) for each in found]

    def loose_pipelines(self, asker: Scope) -> Sequence[PipelineBuilt]:
        return self.discovery.loose_pipelines(asker)

    def all_pipelined(self, asker: Scope) -> Iterator[Trace]:
        sizes = self.project.own_files_with(asker, "forward") | self.project.own_files_with(asker, "torchrec")
        if sum(sizes.values()) > MAX_SOURCE_OF_ALL_MODELS:
            raise Exhausted("the limit of source to read for one fix")
        for scope in filter(None, (self.project.used_by(asker, path) for path in sizes)):
            for cls in self.symbols.module_classes(scope):
                yield from chain(self.pipelined(cls), self._in_any_wrapper(cls, TORCHREC))
            yield from self._built_in(scope)

    def pipelined(self, cls: Class) -> Iterator[Trace]:
        """A class and its variants, as far as they hold lookups."""
        try:
            if not self.symbols.references.may_hold_lookup(cls):
                return
            plain = self._attempt(cls, {})
            for attempt in (plain, *self._variants_of(cls, plain)):
                if attempt.is_holder or attempt.trace.limits:
                    yield from self._with_wrappers(cls, attempt.trace)
        except Exhausted as limit:
            m = self._machine(cls, TORCHREC)
            m.limits.append(str(limit))
            yield m.finished(Module(cls, None, None), None)

    def instance(self, cls: Class) -> Trace:
        if cls not in self._instances:
            m = self._machine(cls, TORCHREC)
            self._instances[cls] = m.finished(m.instantiate(cls), None)
        if limits := self._instances[cls].limits:
            raise Exhausted(limits[0])
        return self._instances[cls]

    def users(self, cls: Class) -> Sequence[Trace]:
        if self._in_haste and self._users.are_many(cls):
            raise Declined(f"many models use `{cls.name}`, and only `--fix` or a whole run looks at them all for a fix")
        return self._users.traces(cls)

    def forget_plans(self) -> None:
        """Let go of the traces that were made for planning fixes."""
        self._instances.clear()
        self._users.forget_traces()

    def is_left_alone(self, model: Part) -> bool:
        """Whether the project uses a class only where the train pipeline does not trace it, so that fx is moot."""
        cls = model.varied or model.cls
        if model.target or model.tracer != "fx" or cls is None or self.project.options.tracer != "auto":
            return False
        return self.project.mentions(cls.scope, "torchrec") and self._users.only_hold(cls)

    def is_data_helper(self, cls: Class) -> bool:
        def has_parameters() -> bool:
            m = self._machine(cls, FX)
            root, found = m.instantiate(cls), None
            with m.within_limits():
                found = tree.has_parameters(root, m.ready)
            return bool(found or m.limits)

        return is_data_helper(cls, self.project.options.tracer == "auto", has_parameters)

    def _machine(self, cls: Class, tracer: Tracer) -> Interpreter:
        m = self.summaries.machine(cls.scope, tracer)
        m.is_outermost, m.sharing = True, self._sharing
        return m

    def _under_fx(self, cls: Class) -> Part:
        if self._sharing != NO_SHARING:
            return parts.own_trace(self.summaries, cls, FX)
        m = self._machine(cls, FX)
        root = m.instantiate(cls)
        return Part(m.finished(root, m.trace(root)))

    def _as_stages(self, cls: Class) -> Part:
        m = self._machine(cls, STAGES)
        m.fakes_tensors, m.sharing, m.staging = True, NO_SHARING, Staging(is_whole=not self._is_a_part(cls))
        root = m.instantiate(cls)
        return Part(m.finished(root, m.trace(root)))

    def _attempt(self, cls: Class, substitutes: dict[Class, Class], *, insists: bool = False) -> _Attempt:
        name = cls.name + "".join(f"[{heir.name}]" for base, heir in substitutes.items() if heir is not base)
        varied = next(iter(substitutes.values()), None)

        def attempt(m: Interpreter) -> _Attempt:
            root, is_holder = m.instantiate(cls), False
            with m.within_limits():
                is_holder = not m.limits and hierarchy.holds_lookup(m, root)
            assumed = list(dict.fromkeys(m.assumed))
            output = m.trace(root) if (is_holder or insists) and cls.has_forward else None
            called = {call.module: call.key for call in m.holder_calls if not call.module.is_inspected}
            used_otherwise = {module.cls for module in m.built if module not in called}
            only_called = {module.cls: key for module, key in called.items() if module.cls not in used_otherwise}
            return _Attempt(m.finished(root, output, name=name, varied=varied), is_holder, assumed, only_called)

        m = self._machine(cls, TORCHREC)
        m.substitutes = substitutes
        return assumptions.settled(m, attempt)

    def _variants_of(self, cls: Class, plain: _Attempt) -> Iterator[_Attempt]:
        """The model with each subclass in place of a class that one of its annotations names.

        Where the model only calls that part, subclasses that look alike from outside need one variant between them.
        """
        for base in plain.assumed:
            call, asker = plain.only_called.get(base), self._machine(cls, TORCHREC)
            seen = {self._interface(asker, base, call)} if call else set()
            for heir in self.symbols.subclasses(base, cls.scope):
                if heir is cls or not (plain.is_holder or self.symbols.references.may_hold_lookup(heir)):
                    continue
                interface = call and self._interface(asker, heir, call)
                if interface and interface in seen and self._sharing != NO_SHARING:
                    continue
                variant = self._attempt(cls, {base: heir})
                call = call or variant.only_called.get(heir)
                seen.add(call and self._interface(asker, heir, call))
                yield variant

    def _interface(self, m: Interpreter, cls: Class, call: tuple[Outline, Outline]) -> object:
        summary = holders.summary_of(m, cls, call)
        return (
            summary
            and not summary.trace.limits
            and (_form(summary.result), _steps(summary.changes), _steps(summary.lookups_read))
        )

    def _with_wrappers(self, cls: Class, trace: Trace) -> Iterator[Trace]:
        """The lookups that `forward` does not call may be called by other methods, which a wrapper calls."""
        called = {node.target for node in trace.all(Traced)}
        summarised = (link.module for link in trace.all(Link) if link.module)
        called.update(below for module in summarised for below in tree.descendants(module))
        is_idle = any(module.is_lookup and module not in called for module in tree.descendants(trace.root))
        wrappers = list(self._wrappers_of(cls)) if is_idle or not cls.has_forward else []
        for wrapper, base in wrappers:
            yield self._attempt(wrapper, {base: cls}, insists=True).trace
        if cls.has_forward or not wrappers:
            yield trace

    def _wrappers_of(self, cls: Class) -> Iterator[tuple[Class, Class]]:
        for base in cls.mro:
            for scope in self.project.scopes_mentioning(cls.scope, base.name, base.scope, _may_wrap(base)):
                for wrapper in self.symbols.module_classes(scope):
                    initializer = wrapper.method("__init__") if base.name in wrapper.text else None
                    if initializer is None or wrapper is cls or not wrapper.method("forward"):
                        continue
                    parameters = initializer.node.args.args + initializer.node.args.kwonlyargs
                    hints = [read_hint(self.symbols, p.annotation, initializer.scope) for p in parameters]
                    if any(hint and hint.cls is base for hint in hints):
                        yield wrapper, base

    def _in_any_wrapper(self, cls: Class, tracer: Tracer) -> Iterator[Trace]:
        """A class inside each wrapper that takes any module, and calls methods that this one has."""
        for found in (each for each in self._survey.wrappers if tracer is TORCHREC or each.is_traced):
            if not all(map(cls.method, found.methods)) or is_test_file(cls.scope.file.path, cls.scope.root):
                continue
            if (tracer is TORCHREC and not self.symbols.references.may_hold_lookup(cls)) or self._is_a_part(cls):
                return
            scope = self.project.used_by(cls.scope, Path(found.file))
            wrapper = scope and self.symbols.lookup(scope, found.name)
            if not isinstance(wrapper, Class) or wrapper is cls or not wrapper.is_module:
                continue
            if tracer is not TORCHREC or takes_one_batch(self.symbols, wrapper):
                attempt = partial(_wrapped, wrapper, found.parameter, cls)
                yield from filter(None, [assumptions.settled(self._machine(cls, tracer), attempt)])

    def _is_a_part(self, cls: Class) -> bool:
        """Whether another model builds it, so that a wrapper of whole models would not be given it."""
        built = f"{cls.name}("
        usage = Filter(re.compile(rb"= *[\w.]*\b%b" % re.escape(built).encode()).search, with_tests=False)
        scopes = self.project.scopes_mentioning(cls.scope, cls.name, usage=usage)
        others = (other for scope in scopes for other in self.symbols.module_classes(scope) if cls not in other.mro)
        return any(re.search(rf"\b{re.escape(built)}", other.text) for other in others)

    def _is_near_torchrec(self, scope: Scope) -> bool:
        """Whether a file imports TorchRec, or a module of the project that mentions it."""
        if scope.imports_package("torchrec"):
            return True
        is_script = not self.symbols.module_classes(scope)
        return is_script and self.project.imports_file_with(scope, "torchrec", libraries.NEVER_READ)

    def _built_in(self, scope: Scope) -> Iterator[Trace]:
        return (trace for _, trace in self._builders.traces(scope, Made.PIPELINE | Made.MODULE))


def _guess(part: Part) -> Model:
    assert part.cls
    return Model(records.guessed(part.cls, tracer_named(part.tracer), part.varied), part)


def _marks_its_cuts(cls: Class) -> bool:
    return "pipe_split(" in cls.text and cls.has_forward


def _key(cls: Class) -> str:
    return f"{cls.scope.file.path}:{cls.name}"


def _wrapped(wrapper: Class, parameter: str, cls: Class, m: Interpreter) -> Trace | None:
    inner = m.instantiate(cls)
    root = m.instantiate(wrapper, Arguments([], {parameter: inner}, open=True))
    with m.within_limits():
        if m.given_tracer is TORCHREC and not hierarchy.holds_lookup(m, root) and not m.limits:
            return None
    return m.finished(root, m.trace(root), name=f"{wrapper.name}[{cls.name}]", varied=cls)


def _may_wrap(base: Class) -> Filter:
    """Passes a file that may have a class in the annotation of a parameter."""
    annotation = re.compile(rb"\w: *[\w.\[\]|'\",\s]*\b%b\b" % re.escape(base.name).encode())
    return Filter(annotation.search, only_inside=base.scope.name.partition(".")[0])


def _form(result: Value) -> object:
    """All of a result that can decide whether its user traces."""
    return frozenset(
        (each.type, *((_form(entry.value), entry.key and _form(entry.key), entry.repeated) for entry in each.entries))
        if isinstance(each, Collection)
        else (each.kind, each.certain)
        if isinstance(each, Traced)
        else (each.value if isinstance(each, Const) else getattr(each, "cls", type(each)))
        for each in options(result)
    )


def _steps(places: set[Place]) -> object:
    return frozenset((getattr(owner, "name", None), steps) for owner, steps in places)
