"""Writes the source of a generated postproc module."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fxlint.findings import Declined
from fxlint.knowledge import libraries
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import Class
from fxlint.program.definitions import Value
from fxlint.rewrite import text
from fxlint.rewrite.draft import Draft
from fxlint.trace.values import Config, Const, Traced


class Postproc(NamedTuple):
    summary: str
    parameters: Sequence[str]
    returns: str | None
    body: str
    """Whole lines, indented for the body of a method."""
    settings: Sequence[str] = ()
    """The constructor's parameters, each kept as an attribute."""


def define(draft: Draft, owner: Class, names: Sequence[str], postproc: Postproc) -> Callable[[Class], str]:
    """Define the class above `owner`. The result names it, as seen from a class that registers it."""
    scope, file = owner.scope, owner.scope.file
    unit, base = text.indent_unit(file), draft.imported(scope, libraries.MODULE, owner.node)

    def render(name: str) -> str:
        lines = [f"class {name}({base}):", f'{unit}"""{postproc.summary}"""', ""]
        if postproc.settings:
            lines += text.signature(file, unit, "__init__", ["self", *postproc.settings], "None")
            kept = [setting.partition(":")[0] for setting in postproc.settings]
            lines += [f"{unit * 2}super().__init__()", *(f"{unit * 2}self.{each} = {each}" for each in kept), ""]
        lines += text.signature(file, unit, "forward", ["self", *postproc.parameters], postproc.returns)
        return "\n".join([*lines, postproc.body])

    name = draft.define(scope, owner.node, names, render)

    def seen_from(host: Class) -> str:
        if host.scope is not scope and not (name in host.scope.bindings and draft.symbols.lookup(scope, name)):
            _import_beside(draft, host, owner, name)
        return name

    return seen_from


def annotation(draft: Draft, owner: Class, values: Sequence[Value]) -> str | None:
    written = {_annotation(draft, owner, value) for value in values}
    return written.pop() if len(written) == 1 else None


def parameter(draft: Draft, owner: Class, name: str, values: Sequence[Value]) -> str:
    written = annotation(draft, owner, values)
    return f"{name}: {written}" if written else name


def _annotation(draft: Draft, owner: Class, value: Value) -> str | None:
    if isinstance(value, Const):
        return type(value.value).__name__ if isinstance(value.value, (int, float, str)) else None
    if isinstance(value, (Traced, Config)) and (written := draft.annotation(owner.scope, value.hint, owner.node)):
        return written
    if isinstance(value, Traced) and value.kind is Kind.TENSOR:
        return draft.spelling(owner.scope, "torch.Tensor", owner.node)
    if isinstance(value, Traced) and value.kind is Kind.JAGGED:
        if value.name.startswith("KeyedJaggedTensor"):
            return draft.spelling(owner.scope, "torchrec.KeyedJaggedTensor", owner.node)
        return _annotation(draft, owner, value.args[0]) if value.args and value.name in ("to", "permute") else None
    return None


def _import_beside(draft: Draft, host: Class, mixin: Class, name: str) -> None:
    """Import the new class into another file, from wherever that file imports the mixin."""
    for statement in host.scope.file.tree.body:
        if isinstance(statement, ast.ImportFrom) and not host.scope.mentions(name):
            source = draft.symbols.project.locate(host.scope, statement.module or "", statement.level)
            if source and draft.symbols.project.load(host.scope, source) is mixin.scope:
                line = f"from {'.' * statement.level}{statement.module or ''} import {name}"
                draft.edits.append(text.lines_after(host.scope.file, statement, [line]))
                return
    raise Declined(f"`{host.name}` would need a new import from the file of `{mixin.name}`")
