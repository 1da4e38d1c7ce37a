"""Repairs for a check of data, in the form that suits all the tracers of its model."""

import ast

from fxlint.findings import Declined, Fix
from fxlint.knowledge import exporting
from fxlint.knowledge.operations import Kind
from fxlint.rewrite.changes import Code, Part, Restate, joined
from fxlint.rewrite.draft import quoted
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace import elements
from fxlint.tracers import Traits


def other_tracers(place: Place) -> list[Traits]:
    """Those that may run a place, but for plain export. fx does not go into a wrapped function."""
    is_wrapped = any(place.symbols.is_wrapped(each.frame.function) for each in place.site.chain())
    tracers = {place.trace.traits, *place.trace.models.tracers_of(place.site)}
    others = (each for each in tracers if each.cuts_stages or not (each.exports or is_wrapped))
    return sorted(others, key=lambda each: each.name)


def as_a_mask(place: Place, test: ast.expr, *, negated: bool = False) -> Part:
    """A test as one tensor of booleans."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return as_a_mask(place, test.operand, negated=not negated)
    is_plain = all(each.site.node is test for each in place.demands(test)) and not isinstance(test, ast.BoolOp)
    if not (is_plain and place.is_always(test, Kind.TENSOR)) or _binds(test):
        raise Declined("the test is more than one tensor")
    mask = test if all(map(elements.is_mask, place.values(test))) else Code("$0.bool()", test)
    return Code("~$0", mask) if negated else mask


def repair_check(place: Place, check: ast.If | ast.Assert) -> Fix:
    if _binds(check.test) or place.may_be_caught() or getattr(check, "orelse", None):
        raise Declined("the check does more than raise")
    others = other_tracers(place)
    if others and all(each.cuts_stages for each in others):
        return _skip(place, check)
    try:
        return _keep(place, check, others)
    except Declined as reason:
        if others:
            raise Declined(f"{reason}, and skipping it does not suit {others[0].title}") from reason
        return _skip(place.afresh(), check)


def _keep(place: Place, check: ast.If | ast.Assert, others: list[Traits]) -> Fix:
    """fx records only `_assert_async`, and `_check` is the one that does not end a CUDA context."""
    is_assert, given, is_shared = isinstance(check, ast.Assert), _message(check), bool(others)
    if any(each.cuts_stages for each in others):
        raise Declined("the stages cannot keep the check")
    if given and place.demands(given):
        raise Declined("its message needs data")
    text = quoted(place.scope, f"expected {'' if is_assert else 'not '}{ast.unparse(check.test)}")
    message = given if given and syntax.text_in(given) is not None else text
    mask = as_a_mask(place, check.test, negated=not is_assert)
    name = "torch._assert_async" if is_shared else "torch._check"
    function = place.draft.imported(place.scope, name, check)
    call = Code(f"{function}($0, $1)" if is_shared else f"{function}($0.item(), lambda: $1)", mask, message)
    place.draft.add(Restate(place.file, [check], call))
    place.draft.risks.append("the check now raises a RuntimeError, with a fixed message, and also under `python -O`")
    if is_shared:
        place.draft.risks.append("on a GPU, a check that fails ends the process's CUDA context")
    return place.draft.fix(f"Use `{name}`")


def _message(check: ast.If | ast.Assert) -> ast.expr | None:
    if isinstance(check, ast.Assert):
        return check.msg
    if len(check.body) > 1 or not isinstance(raised := check.body[0], ast.Raise):
        raise Declined("it holds further checks")
    return raised.exc.args[0] if isinstance(raised.exc, ast.Call) and len(raised.exc.args) == 1 else None


def _skip(place: Place, check: ast.If | ast.Assert) -> Fix:
    is_new = place.symbols.project.environment(place.scope).torch_version >= exporting.HAS_IS_EXPORTING_SINCE
    flag = place.draft.imported(place.scope, f"torch.compiler.is_{'exporting' if is_new else 'compiling'}", check)
    if isinstance(check, ast.Assert):
        place.replace(check.test, Code(f"{flag}() or $0", check.test))
    else:
        test = check.test
        operands = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
        place.replace(test, joined(" and ", [f"not {flag}()", *operands]))
    place.draft.risks.append(f"{'the stages' if place.trace.staging else 'the program'} will not make the check")
    return place.draft.fix("Skip the check while exporting")


def _binds(test: ast.expr) -> bool:
    return any(isinstance(each, ast.NamedExpr) for each in syntax.walk(test))
