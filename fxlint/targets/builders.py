"""Finds the models that a file's own code builds and hands to tracers, with the very arguments that it passes."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import NamedTuple

from fxlint.knowledge import entry_points, libraries
from fxlint.program.classes import Class
from fxlint.program.definitions import Function
from fxlint.program.hints import read_hint
from fxlint.program.symbols import Symbols
from fxlint.source.discovery import is_test_file
from fxlint.source.scope import Scope
from fxlint.targets.handovers import Handover
from fxlint.targets.reach import Made, Reach, copies_the_pipeline
from fxlint.targets.skimmer import Skimmer
from fxlint.targets.staging import StageSkimmer
from fxlint.trace import tree
from fxlint.trace.record import PipelineBuilt, Site, Target, Trace
from fxlint.trace.staging import Staging
from fxlint.trace.values import Module, leaves
from fxlint.tracer import hierarchy
from fxlint.tracer.machine import NO_SHARING, Sharing
from fxlint.tracer.real.behaviour import Tracer
from fxlint.tracer.real.torchrec import TORCHREC
from fxlint.tracer.summaries import assumptions
from fxlint.tracer.summaries.store import Summaries

Code = Function | list[ast.stmt]
_NOT_BUILDERS = libraries.PIPELINES | entry_points.TRACERS


class Model(NamedTuple):
    """A root that a builder made. Without a target, it was only assembled from parts."""

    root: Module
    tracer: Tracer = TORCHREC
    target: Target | None = None
    pipelines: tuple[PipelineBuilt, ...] = ()
    has_undecided_leaves: bool = False
    staging: Staging | None = None


class Builder(NamedTuple):
    code: Code
    skimmer: type[Skimmer]


class Builders:
    def __init__(self, summaries: Summaries, sharing: Sharing, entries: frozenset[str]) -> None:
        self._sharing = sharing
        self._summaries = summaries
        self._reach = Reach(summaries.symbols, entries)

    def traces(self, scope: Scope, wanted: Made) -> Iterator[Trace]:
        """The models that say more than their classes do: those under a tracer, or with parts passed in.

        A test assembles and traces models for all kinds of purposes, so there only a pipeline counts.
        """
        wanted &= Made.PIPELINE if is_test_file(scope.file.path, scope.root) else wanted
        for builder in self.builders(scope, wanted):
            yield from self._run(builder, scope, wanted)

    def builders(self, scope: Scope, wanted: Made) -> list[Builder]:
        body, builds = scope.file.tree.body, self._reach.builds
        # Reach stops at a pipeline, whatever else there may be.
        wanted |= Made.PIPELINE if wanted else wanted
        top_level = [s for s in body if not isinstance(s, (ast.FunctionDef, ast.ClassDef))]
        functions = [Function(s, scope) for s in body if isinstance(s, ast.FunctionDef)]
        for cls in self._summaries.symbols.classes_in(scope):
            if not (cls.is_module or cls.lineage & _NOT_BUILDERS or copies_the_pipeline(cls)):
                functions += [Function(method, scope, cls) for method in cls.methods]
        made: list[tuple[Code, Made]] = [(each, builds(each.node, scope)) for each in functions]
        statements = (s for s in top_level if not isinstance(s, (ast.Import, ast.ImportFrom)))
        made.append((top_level, reduce(or_, (builds(each, scope) for each in statements), Made(0))))
        kinds = ((wanted & ~Made.STAGES, Skimmer), (wanted & Made.STAGES, StageSkimmer))
        return [Builder(code, skimmer) for code, what in made for taken, skimmer in kinds if what & taken]

    def skimmed(self, builder: Builder, scope: Scope) -> Skimmer:
        m = builder.skimmer(self._summaries, self._reach, scope)
        with m.within_limits():
            m.run_unaided(builder.code)
        m.is_in_builder = False
        return m

    def _run(self, builder: Builder, scope: Scope, wanted: Made) -> list[Trace]:
        sharing = self._sharing
        while True:
            m, found, traces = self.skimmed(builder, scope), [], []
            with m.within_limits():
                found = [] if m.limits else list(_models(m, wanted))
            if m.limits:
                name = builder.code.name if isinstance(builder.code, Function) else scope.file.path.name
                return [m.finished(Module(None, None, None), None, name=name)]
            for model in found:
                m.given_tracer, m.precision, m.target = model.tracer, model.tracer.precision, model.target
                m.sharing, m.limits, m.staging = _sharing_for(model, sharing), [], model.staging
                m.conditions.renew()
                output = m.trace(model.root)
                if not m.limits and assumptions.needed(m) != m.sharing:
                    sharing = NO_SHARING
                    break
                traces.append(m.finished(model.root, output, pipelines=model.pipelines, is_specific=True))
            else:
                return traces


def _sharing_for(model: Model, sharing: Sharing) -> Sharing:
    if model.staging or (model.pipelines and model.target and (model.target.runs_graph or model.target.forward)):
        return NO_SHARING
    # Whether a pipeline runs postprocs concerns every route below it.
    return sharing._replace(holders=False) if model.pipelines else sharing


def _models(m: Skimmer, wanted: Made) -> Iterator[Model]:
    created, under = list(m.built), dict[object, Model]()
    for handover in m.handovers:
        is_wanted = handover.staging or (Made.PIPELINE if handover.pipeline else Made.TRACE) in wanted
        if is_wanted and (model := resolved(m, handover)):
            under.setdefault(
                (model.root, model.tracer, model.staging, handover.site.node, place_of(handover).node), model
            )
    yield from (model for model in under.values() if not model.pipelines or hierarchy.holds_lookup(m, model.root))
    taken = {part for module in created for part in _parts(module)} | {each.model for each in m.handovers}
    for module in created if Made.MODULE in wanted and not m.fakes_tensors else ():
        is_assembled = module not in taken and module.holder is None and any(_parts(module))
        cls = module.cls if is_assembled and not module.is_lookup else None
        if cls and cls.has_forward and takes_one_batch(m.symbols, cls) and hierarchy.holds_lookup(m, module):
            yield Model(module)


def resolved(m: Skimmer, handover: Handover) -> Model | None:
    """None where the root or the tracer is not known."""
    root, tracer, undecided = handover.model, handover.tracer, False
    if not isinstance(root, Module) or handover.doubt or root.is_lookup:
        return None
    if not (root.cls.has_forward if root.cls else root.library == libraries.SEQUENTIAL):
        return None
    if handover.is_leaf:
        hierarchy.name_tree(m, root, whole=True)
        answers = {each: handover.is_leaf(each) for each in tree.descendants(root) if each.cls and each is not root}
        undecided = None in answers.values()
        tracer = replace(tracer, leaves=frozenset(each for each, answer in answers.items() if answer is not False))
    site = place_of(handover)
    name = f"{root.type_name} under {handover.target.name} at {label(site)}"
    pipelines = (kept(handover.pipeline, root),) if handover.pipeline else ()
    return Model(root, tracer, handover.target._replace(name=name), pipelines, undecided, handover.staging)


def kept(built: PipelineBuilt, root: Module | None) -> PipelineBuilt:
    """A pipeline may get other models too, unless the function that builds it also builds this one."""
    is_own = root and root.site and any(each.frame is built.site.frame for each in root.site.chain())
    return built._replace(site=built.site.bare(), is_shared=not is_own)


def place_of(handover: Handover) -> Site:
    """The call that hands a model over, in the function that has built it, or else in the outermost."""
    chain, made = list(handover.site.chain()), getattr(handover.model, "site", None)
    frames = {each.frame for each in made.chain()} if made else set()
    inside = chain[:-1] if chain[1:] and isinstance(chain[-1].node, ast.FunctionDef) else chain
    return next((each for each in inside if each.frame in frames), inside[-1])


def label(site: Site) -> str:
    path, root = site.frame.scope.file.path, site.frame.scope.root
    return f"{path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name}:{site.node.lineno}"


def takes_one_batch(symbols: Symbols, cls: Class) -> bool:
    """Whether a pipeline could call the model at all. It refuses a plain container for a batch."""
    forward = cls.method("forward")
    if forward is None:
        return True
    parameters = forward.node.args.args[1:]
    batch = read_hint(symbols, parameters[0].annotation, forward.scope) if parameters else None
    return len(parameters) - len(forward.node.args.defaults) <= 1 and not (batch and batch.is_container)


def _parts(module: Module) -> list[object]:
    given = (leaf for argument in (module.arguments.all if module.arguments else ()) for leaf in leaves(argument))
    return [value for value in given if isinstance(value, (Module, Class, Function))]
