"""Repairs for assertions and type checks, which have to wait for the real values."""

import ast

from fxlint.findings import Fix
from fxlint.rewrite.changes import Code, Part, Restate
from fxlint.rewrite.draft import quoted
from fxlint.rewrite.place import Place
from fxlint.rewrite.tracing import regions
from fxlint.source import syntax
from fxlint.trace.record import Need, Raised
from fxlint.trace.values import Traced


def traceable_assert(place: Place) -> Fix | None:
    """`assert a and b, "message"` becomes one `torch._assert` for each condition."""
    statement = syntax.statement_of(place.file, place.node)
    if not isinstance(statement, ast.Assert):
        return None
    # Any other message would be built on every call, and from Proxies while tracing.
    is_literal = syntax.text_in(statement.msg) is not None
    if not (is_literal or statement.msg is None):
        return None
    test = statement.test
    conditions = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
    asked = place.demands(test)
    if any(demand.need is not Need.TRUTH or demand.site.node not in (*conditions, test) for demand in asked):
        return None
    if any(
        demand.parent not in (statement, test) or isinstance(demand.parent, (ast.Compare, ast.UnaryOp))
        for demand in asked
    ):
        return None
    if not all(_is_recorded(place, condition) for condition in conditions):
        return None
    function = place.draft.imported(place.scope, "torch._assert", statement)
    calls: list[Part] = [
        Code(f"{function}($0, $1)", each, statement.msg or quoted(place.scope, f"expected {ast.unparse(each)}"))
        for each in conditions
    ]
    place.draft.add(Restate(place.file, [statement], calls))
    place.draft.risks.append("`python -O` skips an `assert`, but still evaluates the arguments of `torch._assert`")
    return place.draft.fix("Use `torch._assert`")


def deferred_type_check(place: Place) -> Fix | None:
    """Move the check into a helper, where it sees the real value."""
    for raised in place.trace.all(Raised):
        sites = [raised.site, *raised.cause.site.chain()]
        if not any(site.frame is place.site.frame and syntax.encloses(place.node, site.node) for site in sites):
            continue
        # The statement to move is the innermost one that both decides and leads to the error.
        frames = {site.frame for site in raised.site.chain()}
        deciding = next((site for site in raised.cause.site.chain() if site.frame in frames), None)
        if deciding and not deciding.frame.scope.installed:
            statement = syntax.statement_of(deciding.frame.scope.file, deciding.node)
            if isinstance(statement, (ast.If, ast.Assert)):
                return regions.extract(Place(place.trace, deciding, place.obstacle), statement)
    return None


def _is_recorded(place: Place, condition: ast.expr) -> bool:
    """Whether a condition gives a Proxy. A type test gives a plain False, on which `torch._assert` raises as well."""
    return any(isinstance(value, Traced) for value in place.values(condition))
