"""Finds the models that a file's own code builds and hands to tracers, with the very arguments that it passes.

A *builder* is a function, or a file's top-level code, that may make a model. A *skimmer* runs it and notes each
*handover*: a call that gives a model to a tracer.

    def export(path):
        config = read(path)                                 skipped, and gives an unknown setting
        model = Serving(Net(config, depth=2)).eval()        run, so the root and its arguments are known
        symbolic_trace(model)                               a handover, in eval mode

The root is then traced on the same interpreter.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from fxlint.knowledge import entry_points, libraries
from fxlint.options import Definition, Provenance, Table, Target
from fxlint.program.classes import Class
from fxlint.program.definitions import Function, Value
from fxlint.program.hints import read_hint
from fxlint.program.symbols import Symbols
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.store import answer
from fxlint.targets import records
from fxlint.targets.handovers import Handover, LeafTest
from fxlint.targets.makers import Made, Makers
from fxlint.targets.own_pipelines import copies_the_pipeline
from fxlint.targets.skimmer import Skimmer, given_to
from fxlint.targets.staging import StageSkimmer
from fxlint.targets.training import TrainerSkimmer
from fxlint.trace import tree
from fxlint.trace.record import Approximation, PipelineBuilt, Site, Trace
from fxlint.trace.staging import Staging
from fxlint.trace.values import Const, Module
from fxlint.tracer import hierarchy
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries.interpreter import NO_SHARING, Sharing, Summaries

Code = Function | list[ast.stmt]
_NOT_BUILDERS = libraries.PIPELINES | entry_points.TRACERS


class Builder(NamedTuple):
    code: Code
    skimmer: type[Skimmer]


class Builders:
    def __init__(self, summaries: Summaries, makers: Makers, recorded: Callable[[Path], tuple[Target, ...]]) -> None:
        self.store = makers.store
        self._summaries = summaries
        self._makers = makers
        self._recorded = recorded

    @answer
    def traces(self, scope: Scope, wanted: Made) -> list[tuple[Target, Trace]]:
        """The models that say more than their classes do: those under a tracer, or with parts passed in."""
        wanted = self.looked_for(scope, wanted)
        return [each for builder in self.builders(scope, wanted) for each in self._run(builder, scope, wanted)]

    def looked_for(self, scope: Scope, wanted: Made) -> Made:
        """A test assembles and traces models for all kinds of purposes, so there only a pipeline counts."""
        if wanted and is_test_file(scope.file.path, scope.root):
            return wanted & Made.PIPELINE if self._makers.may_test_a_pipeline(scope) else Made(0)
        return wanted

    def builders(self, scope: Scope, wanted: Made) -> list[Builder]:
        if not wanted:
            return []
        wanted |= Made.PIPELINE  # `made_by` stops at a pipeline, whatever else there may be.
        body, made_by = scope.file.tree.body, self._makers.made_by
        top_level = [s for s in body if not isinstance(s, (ast.FunctionDef, ast.ClassDef))]
        functions = [Function(s, scope) for s in body if isinstance(s, ast.FunctionDef)]
        for cls in self._summaries.symbols.classes_in(scope):
            if not (cls.is_module or cls.lineage & _NOT_BUILDERS or copies_the_pipeline(cls)):
                functions += [Function(method, scope, cls) for method in cls.methods]
        made: list[tuple[Code, Made]] = [(each, made_by(each.node, scope)) for each in functions]
        statements = (s for s in top_level if not isinstance(s, (ast.Import, ast.ImportFrom)))
        made.append((top_level, reduce(or_, (made_by(each, scope) for each in statements), Made(0))))
        found = []
        for code, what in made:
            if what & wanted & ~Made.CAPTURE:
                found.append(Builder(code, TrainerSkimmer if Made.PIPELINE in what else Skimmer))
            if what & wanted & Made.CAPTURE:
                found.append(Builder(code, StageSkimmer))
        return found

    def skimmed(self, builder: Builder, scope: Scope) -> Skimmer:
        m = builder.skimmer(self._summaries, self._makers, scope)
        with m.within_limits():
            m.run_unaided(builder.code)
        m.is_in_builder = False
        if m.limits and builder.skimmer is TrainerSkimmer:  # A trainer that is too long must not hide its model.
            short = self.skimmed(builder._replace(skimmer=Skimmer), scope)
            name = builder.code.name if isinstance(builder.code, Function) else ""
            short.approximations.add(Approximation(m.limits[0], scope.file.path, name, is_loss=True))
            with short.within_limits():
                short.handovers = [_with_lookups(short, each) for each in short.handovers]
            return short
        return m

    def _run(self, builder: Builder, scope: Scope, wanted: Made) -> list[tuple[Target, Trace]]:
        sharing = Sharing() if self._summaries.enabled else NO_SHARING
        if builder.skimmer is TrainerSkimmer and self._makers.is_entry(scope):
            # A trainer takes long to follow, and matters here only if its pipeline is seen to get lookups.
            own = (each for each in self._recorded(scope.file.path) if each.builder == _definition(builder))
            builder = builder if any(each.has_lookups for each in own) else builder._replace(skimmer=Skimmer)
        while True:
            m, found, traces = self.skimmed(builder, scope), [], []
            with m.within_limits():
                found = [] if m.limits else list(_models(m, builder, wanted))
            if m.limits:
                name = builder.code.name if isinstance(builder.code, Function) else scope.file.path.name
                cut = Target(Provenance.GUESSED, scope.file.path, name=name, definitions=_top_level(builder, scope))
                return [(cut, m.finished(Module(None, None, None), None, name=name))]
            for model in found:
                root, target = model.model, model.target
                assert isinstance(root, Module)
                m.given_tracer, m.precision = model.tracer, model.tracer.precision
                m.concrete_args, m.custom_forward = model.concrete_args, model.custom_forward
                m.target = None if target.provenance is Provenance.GUESSED else target
                m.sharing, m.limits, m.capture = _sharing_for(model, sharing), [], model.capture
                m.conditions.renew()
                with m.as_handed_over(model):
                    output = m.trace(root)
                if not m.limits and m.sharing_needed() != m.sharing:
                    sharing = NO_SHARING
                    break
                pipelines = (model.pipeline,) if model.pipeline else ()
                traces.append((target, m.finished(root, output, pipelines=pipelines, is_specific=True)))
            else:
                return traces


def _with_lookups(m: Skimmer, found: Handover) -> Handover:
    has_lookups = isinstance(found.model, Module) and hierarchy.holds_lookup(m, found.model)
    return found._replace(pipeline=found.pipeline and found.pipeline._replace(has_lookups=has_lookups))


def _sharing_for(model: Handover, sharing: Sharing) -> Sharing:
    if model.capture or (model.pipeline and (model.target.runs_graph or model.custom_forward)):
        return NO_SHARING
    # Whether a pipeline runs postprocs concerns every route below it, and a fix has to know that a child is specific.
    return sharing if model.target.provenance is Provenance.GUESSED else sharing._replace(children=False)


def _models(m: Skimmer, builder: Builder, wanted: Made) -> Iterator[Handover]:
    created, distinct = list(m.built), dict[object, Handover]()
    for handover in m.handovers:
        is_wanted = handover.capture or (Made.PIPELINE if handover.pipeline else Made.TRACE) in wanted
        if is_wanted and (found := resolved(m, builder, handover)).target.name:
            key = found.model, found.tracer, found.capture, found.site.node, place_of(found).node
            distinct.setdefault(key, found)
    for found in distinct.values():
        if not found.pipeline or (isinstance(found.model, Module) and hierarchy.holds_lookup(m, found.model)):
            yield found
    if Made.MODULE in wanted and builder.skimmer is not StageSkimmer:
        yield from _assembled(m, builder, created)


def _assembled(m: Skimmer, builder: Builder, created: list[Module]) -> Iterator[Handover]:
    """The models with lookups that a builder puts together from parts, and is not seen to hand over."""
    taken = {part for module in created for part in given_to(module)} | {each.model for each in m.handovers}
    for module in created:
        is_assembled = module not in taken and module.holder is None and any(given_to(module))
        cls = module.cls if is_assembled and not module.is_lookup else None
        if cls and cls.has_forward and takes_one_batch(m.symbols, cls) and hierarchy.holds_lookup(m, module):
            found = Handover(records.guessed(cls, TORCHREC), module, m.site(cls.node), TORCHREC)
            yield found.noting(file=m.scope.file.path, definitions=_definitions(m, builder, module))


def resolved(m: Skimmer, builder: Builder, handover: Handover) -> Handover:
    """A handover with its record filled in. That has a name only if the root and the tracer are known."""
    root, own = handover.model, _definition(builder)
    functions = (each.frame.function for each in handover.site.chain())
    found = handover._replace(target=records.under(handover.target, handover.tracer)).noting(
        file=m.scope.file.path,
        place=records.label(place_of(handover)),
        builder=own,
        helpers=frozenset(records.definition(each) for each in functions if each and not each.closure) - {own},
        definitions=_top_level(builder, m.scope),
        concrete_args=Table((name, _constant(value)) for name, value in (handover.concrete_args or {}).items()),
        pipeline_postproc=handover.pipeline.runs_postprocs if handover.pipeline else None,
        split_spec=_spelled(handover.capture) if isinstance(handover.capture, Staging) else None,
    )
    if (capture := handover.capture) and not isinstance(capture, Staging):
        found = found.noting(strict=capture.strict, has_gradients=capture.has_gradients)
        found = found.noting(dynamic_shapes=capture.dynamic, unread_shapes=capture.unread_shapes)
    if found.target.unresolved or not (isinstance(root, Module) and _has_forward(root)):
        unresolved = found.target.unresolved or records.NOT_KNOWN
        return found.noting(unresolved=unresolved)._replace(pipeline=found.pipeline and _kept(found.pipeline, None))
    if found.is_leaf:
        found = _with_leaves(m, found, root, found.is_leaf)
    return found._replace(pipeline=found.pipeline and _kept(found.pipeline, root)).noting(
        root=records.root_reference(root),
        name=f"{root.type_name} under {found.target.call}",
        definitions=_definitions(m, builder, root),
    )


def _has_forward(root: Module) -> bool:
    is_callable = root.cls.has_forward if root.cls else root.library == libraries.SEQUENTIAL or bool(root.function)
    return is_callable and not root.is_lookup


def _with_leaves(m: Skimmer, found: Handover, root: Module, is_leaf: LeafTest) -> Handover:
    hierarchy.name_tree(m, root, whole=True)
    answers = {each: is_leaf(each) for each in tree.descendants(root) if each.cls and each is not root}
    kept = frozenset(each for each, is_kept in answers.items() if is_kept is not False)
    found = found._replace(tracer=replace(found.tracer, leaves=kept))
    if None in answers.values():
        return found.noting(unresolved="its leaves depend on values that are not known")
    names = [*found.target.leaf_names, *sorted(each.type_name for each in kept)]
    return found.noting(leaf_names=tuple(dict.fromkeys(names)))


def _constant(value: Value | None) -> object:
    return value.value if isinstance(value, Const) else ...


def _spelled(staging: Staging) -> tuple[tuple[str, str], ...] | None:
    if staging.unread or any(tree.ANY_NAME in each.name for each in staging.points):
        return None
    return tuple((each.name, "END" if each.is_after else "BEGINNING") for each in staging.points)


def _definition(builder: Builder) -> Definition | None:
    return records.definition(builder.code) if isinstance(builder.code, Function) else None


def _top_level(builder: Builder, scope: Scope) -> frozenset[Definition]:
    return records.top_level(builder.code) if isinstance(builder.code, Function) else frozenset({(scope.file.path, "")})


def _definitions(m: Skimmer, builder: Builder, root: Module) -> frozenset[Definition]:
    given = [each.cls if isinstance(each, Module) else each for each in given_to(root)]
    return records.top_level(root.cls, root.function, *given) | _top_level(builder, m.scope)


def _kept(built: PipelineBuilt, root: Module | None) -> PipelineBuilt:
    """A pipeline may get other models too, unless the function that builds it also builds this one."""
    is_own = root and root.site and any(each.frame is built.site.frame for each in root.site.chain())
    return built._replace(site=built.site.bare(), is_shared=not is_own)


def place_of(handover: Handover) -> Site:
    """The call that hands a model over, in the function that has built it, or else in the outermost."""
    chain, made = list(handover.site.chain()), getattr(handover.model, "site", None)
    frames = {each.frame for each in made.chain()} if made else set()
    inside = chain[:-1] if chain[1:] and isinstance(chain[-1].node, ast.FunctionDef) else chain
    return next((each for each in inside if each.frame in frames), inside[-1])


def takes_one_batch(symbols: Symbols, cls: Class) -> bool:
    """Whether a pipeline could call the model at all. It refuses a plain container for a batch."""
    forward = cls.method("forward")
    if forward is None:
        return True
    parameters = forward.node.args.args[1:]
    batch = read_hint(symbols, parameters[0].annotation, forward.scope) if parameters else None
    return len(parameters) - len(forward.node.args.defaults) <= 1 and not (batch and batch.is_container)
