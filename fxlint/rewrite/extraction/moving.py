"""Writes a region as the body of a function, and a call in its place."""

import ast

from fxlint.rewrite.changes import Code, Moved, Part, Restate, bare_tuple, joined
from fxlint.rewrite.extraction.region import Region


def body_of(region: Region, renamed: dict[ast.expr, Part]) -> list[Part]:
    """The statements of a function that runs the region and returns its results."""
    file, first = region.place.file, region.nodes[0]
    if region.guards:
        assert isinstance(first, ast.If) and isinstance(first.test, ast.BoolOp)
        kept: list[Part] = [Moved(file, [part], renamed) for part in first.test.values[len(region.guards) :]]
        renamed = {**renamed, first.test: joined(" and ", kept)}
    body: list[Part] = [Moved(file, region.statements, renamed)] if region.statements else []
    if region.expression:
        return [*body, Code("return $0", Moved(file, [region.expression], renamed))]
    return [*body, Code("return $0", bare_tuple(list(region.outputs)))] if region.outputs else body


def put_call(region: Region, call: Code) -> None:
    statement: Part = call
    if region.expression:
        region.place.replace(region.expression, call)
        statement = []
    elif region.returns:
        statement = Code("return $0", call)
    elif region.outputs:
        statement = Code("$0 = $1", bare_tuple(list(region.outputs)), call)
    if region.guards:
        statement = Code("if $0:\n\t$1", joined(" and ", list(region.guards)), statement)
    if region.statements:
        region.place.draft.add(Restate(region.place.file, region.statements, statement))
