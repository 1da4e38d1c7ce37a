"""Draws the outline of a model, as a tree or as JSON."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from fxlint.phrases import counted, only_if
from fxlint.queries.pipeline.outline import ModelOutline, ModuleOutline
from fxlint.queries.stages.outline import StageOutline
from fxlint.report.terminal import Line
from fxlint.tracer.real import tracer_named

_VERDICT_STYLES = {"pipelined": "bold green", "unknown": "bold yellow"}


def as_json(models: Sequence[ModelOutline]) -> str:
    described = [
        {
            "filename": str(model.path),
            "row": model.row,
            "model": model.name,
            "tracer": model.tracer,
            "torchrec_version": model.torchrec_version,
            "built_by": model.built_by,
            "target": model.target,
            "stops": [{"filename": str(at.path), **at.start._asdict(), "needs": n} for at, n in model.stops.items()],
            "lookups": list(_lookups(model.root, ())),
            "tree": asdict(model.root),
            "stages": [asdict(stage) for stage in model.stages],
            "unread_cuts": model.unread_cuts,
        }
        for model in models
    ]
    return json.dumps(described, indent=2) + "\n"


def as_tree(models: Sequence[ModelOutline]) -> Iterator[Line]:
    for index, model in enumerate(models):
        title = tracer_named(model.tracer).traits.title
        tracer = f"TorchRec {model.torchrec_version}" if model.torchrec_version else title
        built = f", as built by {model.built_by}" if model.built_by else ""
        if index:
            yield []
        yield [(model.name, "bold"), (f"  {os.path.relpath(model.path)}:{model.row}, traced by {tracer}{built}", "dim")]
        if model.target:
            yield [("target: ", "dim"), (model.target, "")]
        for span, needs in model.stops.items():
            place = f" at {os.path.relpath(span.path)}:{span.start.row}{only_if(needs)}"
            yield [("tracing stops", "bold yellow" if needs else "bold red"), (place, "")]
        if model.unread_cuts:
            yield [("the cuts could not be read", "bold yellow"), (f": {model.unread_cuts}", "")]
        yield from _stages(model.stages) if len(model.stages) > 1 else _children(model.root, "")


def _stages(stages: Sequence[StageOutline]) -> Iterator[Line]:
    for index, stage in enumerate(stages):
        is_last = stage is stages[-1]
        size = "" if stage.parameters is None else f"  {counted(stage.parameters, 'parameter')}"
        size += "" if stage.share is None else f" ({stage.share:.0%})"
        yield [("└── " if is_last else "├── ", "dim"), (f"stage {index}", "bold"), (size, "")]
        rows = [("starts at", stage.starts_at), *(("receives", each) for each in stage.receives)]
        for label, text in (*rows, ("modules", ", ".join(stage.modules))):
            if text:
                yield [(f"{'    ' if is_last else '│   '}{label}: ", "dim"), (text, "")]


def _children(parent: ModuleOutline, prefix: str) -> Iterator[Line]:
    for module in parent.children:
        is_last = module is parent.children[-1]
        inner = prefix + ("    " if is_last else "│   ")
        line = [(prefix + ("└── " if is_last else "├── "), "dim"), (module.name, "bold"), (f": {module.type} ", "")]
        line.append((f"({module.role})", "dim"))
        if module.verdict:
            line.append((f" {module.verdict}", _VERDICT_STYLES.get(module.verdict, "bold red")))
        yield line
        for route in module.inputs:
            yield [(f"{inner}input: ", "dim"), (route, "")]
        if module.reason:
            yield [(f"{inner}cause: ", "dim"), (module.reason, "")]
        yield from _children(module, inner)


def _lookups(parent: ModuleOutline, path: tuple[str, ...]) -> Iterator[dict[str, object]]:
    for module in parent.children:
        if module.verdict:
            name = ".".join((*path, module.name))
            yield {"name": name, "verdict": module.verdict, "reason": module.reason, "inputs": module.inputs}
        yield from _lookups(module, (*path, module.name))
