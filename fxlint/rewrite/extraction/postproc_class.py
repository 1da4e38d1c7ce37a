"""Writes the class of a postproc module."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from fxlint.findings import Declined
from fxlint.knowledge import libraries
from fxlint.program.classes import Class
from fxlint.rewrite import constructors
from fxlint.rewrite.changes import Code, Definition, Insert, Part
from fxlint.rewrite.draft import Draft


class Postproc(NamedTuple):
    summary: str
    parameters: Sequence[str]
    arrow: str
    body: list[Part]
    settings: Sequence[str] = ()
    """The constructor's parameters, each kept as an attribute."""


def define(draft: Draft, owner: Class, names: Sequence[str], postproc: Postproc) -> Definition:
    """Define the class above `owner`, and import it wherever a module class mixes `owner` in."""
    lines = [
        f"class _({draft.imported(owner.scope, libraries.MODULE, owner.node)}):",
        f'\t"""{postproc.summary}"""',
        "",
    ]
    if postproc.settings:
        kept = [setting.partition(":")[0] for setting in postproc.settings]
        lines += [f"\tdef __init__({', '.join(['self', *postproc.settings])}) -> None:", "\t\tsuper().__init__()"]
        lines += [*(f"\t\tself.{each} = {each}" for each in kept), ""]
    lines += [f"\tdef forward({', '.join(['self', *postproc.parameters])}){postproc.arrow}:", "\t\t$0"]
    distant = [host for host in constructors.hosts(draft, owner) if host.scope is not owner.scope]
    code = Code("\n".join(lines), postproc.body)
    definition = draft.define(owner.scope, owner.node, names, code, [host.scope for host in distant])
    for host in distant:
        _import_beside(draft, host, owner, definition)
    return definition


def _import_beside(draft: Draft, host: Class, mixin: Class, definition: Definition) -> None:
    """Import the new class into another file, from wherever that file imports the mixin."""
    for statement in host.scope.file.tree.body:
        if isinstance(statement, ast.ImportFrom):
            source = draft.symbols.project.locate(host.scope, statement.module or "", statement.level)
            if source and draft.symbols.project.load(host.scope, source) is mixin.scope:
                line = Code(f"from {'.' * statement.level}{statement.module or ''} import $0", definition)
                draft.add(Insert(host.scope.file, statement, line, after=True))
                return
    raise Declined(f"`{host.name}` would need a new import from the file of `{mixin.name}`")
