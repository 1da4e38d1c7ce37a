"""Puts the fused form in place of a chunk, reshape and concat."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.rewrite import torchscript
from fxlint.rewrite.changes import Code, Insert, Part, Restate
from fxlint.rewrite.fusion.plans import Fusion
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.record import Trace


def fuse(trace: Trace, fusion: Fusion) -> Fix:
    rewrite, pattern, place = fusion.rewrite, fusion.pattern, Place(trace, fusion.join)
    if isinstance(rewrite, str):
        raise Declined(rewrite)
    file, draft, holder = place.file, place.draft, syntax.statement_of(place.file, pattern.split)
    prelude: list[Part] = [Code(line, *fusion.parts) for line in rewrite.prelude]
    assert isinstance(place.node, ast.expr)
    place.replace(place.node, Code(rewrite.expression, *fusion.parts))
    if holder not in pattern.statements and prelude:
        draft.add(Insert(file, holder, prelude))
    for statement in pattern.statements:
        draft.add(Restate(file, [statement], prelude if statement is holder else []))
    for line in rewrite.prelude:
        draft.claim(place.scope, f"{place.site.frame.qualified_name}:{line.split()[0]}")
        torchscript.may_reject(place, "may not let a variable take another type")
    if pattern.iterated:
        place.check_is_not_caught(place.node)
    if rewrite.risk:
        draft.risks.append(rewrite.risk)
    return draft.fix("Reshape the whole tensor at once")
