"""A traced model as a tree of modules, with the route and verdict of each lookup."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path

from fxlint.findings import Span
from fxlint.knowledge import libraries
from fxlint.program.definitions import Value
from fxlint.queries.pipeline.causes import host_site
from fxlint.queries.pipeline.verdicts import Pipeline
from fxlint.queries.stages.outline import StageOutline, stage_outlines
from fxlint.queries.stages.partition import Partition
from fxlint.queries.stops import stop_sites
from fxlint.trace import tree
from fxlint.trace.record import Trace
from fxlint.trace.values import Collection, Config, Const, Either, Module, Op, Tensor, Traced, options

_MAX_DEPTH = 12
_MAX_LENGTH = 300
_OPERATORS = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%", "Pow": "**"}


@dataclass
class ModuleOutline:
    name: str
    type: str
    role: str
    """`traced`, `leaf`, `postproc`, `container` or `lookup`."""
    children: list[ModuleOutline] = field(default_factory=list)
    verdict: str | None = None
    reason: str | None = None
    inputs: list[str] = field(default_factory=list)
    """For each call of a lookup, how its arguments come from the batch."""


@dataclass
class ModelOutline:
    path: Path
    row: int
    name: str
    tracer: str
    torchrec_version: str | None
    built_by: str | None
    """The function whose arguments were used. None stands for any arguments."""
    stops: dict[Span, tuple[str, ...]]
    """Each with what it needs."""
    root: ModuleOutline
    target: str | None
    stages: list[StageOutline]
    unread_cuts: str | None
    """Why the stages are not known, or not exactly."""


def outline(trace: Trace) -> ModelOutline:
    pipeline, home = trace.derived(Pipeline), trace.root.cls or trace.root.site
    postprocs = {call.module for route in pipeline.routes for call in route.postprocs}
    seen = {trace.root}

    def below(name: str, module: Module) -> ModuleOutline:
        role = (
            "lookup"
            if module.is_lookup
            else "leaf"
            if module in trace.leaves and module is not trace.root
            else "traced"
        )
        node = ModuleOutline(name, module.type_name, "postproc" if module in postprocs else role)
        is_container = module.library in (libraries.MODULE_LIST, libraries.MODULE_DICT)
        if module.is_lookup and trace.traits.plans_lookups:
            verdict, reason = pipeline.verdict(module, despite_some_stops=True)
            node.verdict, node.reason = verdict.value, reason or None
            node.inputs = [_arguments(trace, r.call, _MAX_DEPTH) for r in pipeline.routes if r.lookup is module]
        elif role == "traced" or is_container:
            node.role = "container" if is_container else node.role
            for child_name, child in tree.children(module):
                if child not in seen:
                    seen.add(child)
                    node.children.append(below(child_name, child))
        return node

    partition = trace.derived(Partition) if trace.staging else None
    builder = list(trace.root.site.chain())[-2:][0].frame if trace.is_specific and trace.root.site else None
    return ModelOutline(
        trace.scope.file.path,
        home.node.lineno if home else 1,
        trace.name,
        trace.tracer,
        ".".join(map(str, pipeline.version)) if trace.traits.plans_lookups else None,
        (builder.qualified_name or "the top level") if builder else None,
        {(site.in_project() or site).span: needs for site, needs in trace.derived(stop_sites).items()},
        below("", trace.root),
        trace.target.name if trace.target else None,
        stage_outlines(trace) if partition else [],
        (partition.unread or partition.assumed or None) if partition else None,
    )


def _arguments(trace: Trace, call: Traced, depth: int, skip: int = 0) -> str:
    written: list[str] = []
    for name, value in [*(("", value) for value in call.args[skip:]), *call.kwargs.items()]:
        is_long = sum(map(len, written)) > _MAX_LENGTH
        shown = "..." if is_long else _expression(trace, value, depth - 1)
        written.append(f"{name}={shown}" if name else shown)
    return ", ".join(written)


def _expression(trace: Trace, value: Value, depth: int) -> str:
    if isinstance(value, Const):
        return repr(value.value)
    if isinstance(value, (Config, Tensor)):
        return f"self.{value.holder[1]}" if value.holder else "<constant>"
    if depth <= 0 or not isinstance(value, (Either, Collection, Traced)):
        return "..."
    if isinstance(value, Either):
        return f"({' or '.join(dict.fromkeys(_expression(trace, option, depth - 2) for option in options(value)[:4]))})"
    if isinstance(value, Collection):
        opening, closing = {"list": ("[", "]"), "dict": ("{", "}")}.get(value.type, ("(", ")"))
        return opening + ", ".join(_expression(trace, entry.value, depth - 2) for entry in value.entries[:4]) + closing
    if value.op in (Op.INPUT, Op.PARAMETER):
        return value.name if value.op is Op.INPUT else f"self.{value.name}"
    if value.op is not Op.MODULE and (call := host_site(trace, value.site)) is not value.site:
        return ast.unparse(call.node)  # what a function or postproc was traced through to
    if value.op in (Op.ATTRIBUTE, Op.ITEM, Op.METHOD):
        base, rest = _expression(trace, value.args[0], depth - 1), _arguments(trace, value, depth, skip=1)
        return base + {Op.ATTRIBUTE: f".{value.name}", Op.ITEM: f"[{rest}]"}.get(value.op, f".{value.name}({rest})")
    if value.op is Op.OPERATOR and value.name in _OPERATORS:
        return (
            f"({f' {_OPERATORS[value.name]} '.join(_expression(trace, operand, depth - 1) for operand in value.args)})"
        )
    return f"{f'self.{value.module.path}' if value.op is Op.MODULE else value.name}({_arguments(trace, value, depth)})"
