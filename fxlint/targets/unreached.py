"""The calls of tracers that no builder gets to, as in a method of a model, in a callback or behind a registry."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator
from dataclasses import replace

from fxlint.index.uses import last_part, uses_of
from fxlint.knowledge import entry_points, exporting, libraries, pipelining
from fxlint.options import Provenance, Target
from fxlint.program.classes import Class, last_name
from fxlint.program.definitions import Function, Library, Value
from fxlint.program.symbols import Symbols
from fxlint.program.usage.calls import resolved
from fxlint.source import syntax
from fxlint.source.scope import Scope, flattened
from fxlint.targets import records, stand_ins
from fxlint.targets.own_pipelines import copies_the_pipeline, sends_ids
from fxlint.trace.conditions import ALWAYS
from fxlint.trace.record import Frame, PipelineBuilt, Site
from fxlint.tracer.machine import Tracer
from fxlint.tracer.real.export import EXPORT
from fxlint.tracer.real.fx import TORCHREC_FX
from fxlint.tracer.real.stages import STAGES
from fxlint.tracer.real.torchrec import TORCHREC

REGISTERED = "the pipeline is only seen to be registered here, and not what it is given"
_FX_TRACERS = entry_points.TRACERS - {entry_points.PIPELINE_TRACER}
_NAMES = {
    "trace",
    *exporting.NAMES,
    *map(last_part, (*entry_points.TAKING_A_MODEL, *libraries.PIPELINES, pipelining.PIPELINE)),
}
"""Those that are worth resolving, which may parse another file."""


def unreached_calls(symbols: Symbols, scope: Scope, reached: Container[ast.AST]) -> Iterator[Target]:
    aliases = {each.asname for statement in scope.imports for each in statement.names if each.name in _NAMES}
    for call in syntax.walk(scope.file.tree):
        if type(call) is not ast.Call or call in reached:
            continue
        if not (last_name(call) in _NAMES or last_name(call) in aliases or "Pipeline" in last_name(call)):
            continue
        around = syntax.ancestors(scope.file, call)
        function = next((each for each in around if isinstance(each, (ast.FunctionDef, ast.Lambda))), None)
        holder = function and syntax.parent(scope.file, function)
        owner = symbols.class_of(holder, scope) if isinstance(holder, ast.ClassDef) else None
        if tracer := _tracer_of(symbols, scope, call, function or scope.file.tree):
            site = Site(call, Frame(scope, Function(function, scope, owner) if function else None), ALWAYS, (), False)
            found = Target(Provenance.DISCOVERED, scope.file.path, entry=last_name(call), unresolved=records.NOT_KNOWN)
            yield stand_ins.for_an_unknown_root(
                symbols, replace(records.under(found, tracer), innermost=site.span), site
            )


def registered_pipelines(symbols: Symbols, scope: Scope) -> Iterator[tuple[Target, PipelineBuilt]]:
    """Those whose classes a file's top level puts into a registry, from which other code may take them by name."""
    for statement in flattened(scope.file.tree.body):
        for node, registered in _registered_by(statement):
            cls = (
                symbols.class_of(registered, scope)
                if isinstance(registered, ast.ClassDef)
                else resolved(symbols, scope, registered)
            )
            if _is_pipeline(cls):
                name = last_part(getattr(cls, "name", ""))
                found = Target(Provenance.DISCOVERED, scope.file.path, entry=name, unresolved=REGISTERED)
                site, traces = (
                    Site(node, Frame(scope), ALWAYS, (), False),
                    not (isinstance(cls, Class) and sends_ids(cls)),
                )
                built = PipelineBuilt(site, name, None, None, is_shared=True, traces=traces)
                yield records.placed(records.under(found, TORCHREC), site), built


def _registered_by(statement: ast.stmt) -> list[tuple[ast.expr, ast.expr | ast.ClassDef]]:
    if isinstance(statement, ast.ClassDef):
        return [(each, statement) for each in statement.decorator_list if "regist" in last_name(each).lower()]
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        return [(call, each) for each in (*call.args, *(keyword.value for keyword in call.keywords))]
    is_stored = isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Subscript)
    return [(statement.value, statement.value)] if isinstance(statement, ast.Assign) and is_stored else []


def _is_pipeline(value: Value | None) -> bool:
    if isinstance(value, Class):
        return bool(value.lineage & libraries.PIPELINES) or copies_the_pipeline(value)
    return isinstance(value, Library) and value.name in libraries.PIPELINES


def _tracer_of(symbols: Symbols, scope: Scope, call: ast.Call, function: ast.AST) -> Tracer | None:
    if isinstance(call.func, ast.Attribute) and call.func.attr == "trace":
        receiver = call.func.value
        stores = syntax.stores_to(function, receiver.id) if isinstance(receiver, ast.Name) else ()
        made = (receiver, *(syntax.assigned_to(scope.file, each) for each in stores))
        is_fx = any(_called(symbols, scope, each) & _FX_TRACERS for each in made if isinstance(each, ast.Call))
        return TORCHREC_FX if is_fx else None
    if _is_pipeline(resolved(symbols, scope, call.func)):
        return TORCHREC
    names = _called(symbols, scope, call)
    if names & (entry_points.TAKING_A_MODEL - entry_points.TRACERS):
        return TORCHREC_FX
    if exporting.ONNX in names:
        switch = next((getattr(each.value, "value", True) for each in call.keywords if each.arg == "dynamo"), None)
        return EXPORT if exporting.onnx_may_export(symbols.project.environment(scope).torch_version, switch) else None
    if not names.isdisjoint(exporting.EXPORTERS):
        return EXPORT
    return STAGES if pipelining.PIPELINE in names else None


def _called(symbols: Symbols, scope: Scope, call: ast.Call) -> frozenset[str]:
    """The library's names for a callee. The tracer inside a copy of the train pipeline has none."""
    callee = resolved(symbols, scope, call.func)
    if not isinstance(callee, Class):
        return frozenset([callee.name] if isinstance(callee, Library) else [])
    return callee.lineage - _FX_TRACERS if uses_of(callee.node).mentions("ShardedModule") else callee.lineage
