"""Checks that one Proxy can stand for each thing that a helper or a postproc returns."""

import ast
from collections.abc import Iterator, Sequence

from fxlint.findings import Declined
from fxlint.knowledge import operations
from fxlint.program import dataflow
from fxlint.program.definitions import Value
from fxlint.queries.contexts import frames_by_function
from fxlint.rewrite.extraction.region import Region
from fxlint.rewrite.place import Place
from fxlint.source import syntax
from fxlint.trace.record import Obstacle
from fxlint.trace.values import (
    NONE,
    Collection,
    Config,
    Const,
    Op,
    Parameter,
    Tensor,
    Traced,
    Unknown,
    is_none,
    leaves,
    options,
)

_TESTS = (ast.If, ast.IfExp, ast.While, ast.Assert, ast.BoolOp, ast.UnaryOp)
_TAKING_PROXIES = (Op.MODULE, Op.WRAPPED, Op.FUNCTION, Op.METHOD, Op.CONSTRUCT)


def of_helper(region: Region) -> list[Value]:
    """All that it may return. Raises Declined."""
    place = region.place
    if region.expression:
        _check_result(place, place.values(region.expression), [region.expression], "the result")
        return place.values(region.expression)
    if region.returns:
        return _check_returns(place, region)
    found = []
    for name, uses in region.outputs.items():
        values = _values_of(place, region, name, uses)
        declared = place.declaration(uses[0]) if uses and name in region.handed_through else None
        if declared and declared.optional and not region.guards and not _is_used(place, region, name):
            values.append(NONE)
        _check_result(place, values, list(uses), f"`{name}`")
        found += values
    return found


def check_collection_takes_proxy(place: Place, call: ast.Call) -> None:
    uses: Sequence[ast.expr] = [call]
    if isinstance(around := place.parent(call), ast.Assign) and [type(each) for each in around.targets] == [ast.Name]:
        uses = [n for n in dataflow.reads_after(place.file, around) if n.id in dataflow.bound_in(around.targets)]
    if not all(_takes_proxy(place, use) for use in uses):
        raise Declined("the result is used as a Python collection, and a wrapped function gives one Proxy")


def check_of_postproc(region: Region) -> None:
    """The pipeline replays what takes a postproc's result, so a collection may only be handed on or indexed."""
    place, frame = region.place, region.place.site.frame
    uses: list[ast.expr] = [read for reads in region.outputs.values() for read in reads if not region.contains(read)]
    if region.expression:
        statement, uses = place.parent(region.expression), [region.expression]
        if isinstance(statement, ast.Assign) and [type(each) for each in statement.targets] == [ast.Name]:
            later, names = dataflow.reads_after(place.file, statement), dataflow.bound_in(statement.targets)
            uses = [n for n in later if n.id in names and set(frame.values(n)) & set(frame.values(region.expression))]
    elif not uses:
        raise Declined("the code has no result to hand to the lookup")
    for use in uses:
        values = frame.values(use)
        if not all(isinstance(value, Traced) for value in values) and not _is_only_handed_on(place, use, values):
            raise Declined(f"{syntax.quoted(use)} is used as a Python value, which a postproc's result is not")


def _is_only_handed_on(place: Place, use: ast.expr, values: Sequence[Value]) -> bool:
    user = place.parent(use)
    user = place.parent(user) if isinstance(user, ast.keyword) and user.arg else user
    results = place.site.frame.values(user) if user else []
    if isinstance(user, ast.Assign):
        return all(isinstance(leaf, Traced) for value in values for leaf in leaves(value)) and _takes_proxy(place, use)
    if isinstance(user, ast.Call):
        return all(isinstance(r, Traced) and r.op in _TAKING_PROXIES and r.site.node is user for r in results)
    if isinstance(user, (ast.Subscript, ast.Attribute)):
        return isinstance(user.ctx, ast.Load) and bool(results) and all(isinstance(r, Traced) for r in results)
    return isinstance(user, (ast.List, ast.Dict, ast.Tuple)) and all(isinstance(value, Collection) for value in values)


def _is_used(place: Place, region: Region, name: str) -> bool:
    """Whether a region always reads an attribute of a variable, which then cannot be None."""
    reads = (read for read in region.free_reads if read.id == name)
    return any(isinstance(place.parent(read), ast.Attribute) and region.always_evaluates(read) for read in reads)


def _values_of(place: Place, region: Region, name: str, later: list[ast.Name]) -> list[Value]:
    if not region.guards:
        return [value for read in later for value in place.values(read)] + _assigned(place, region, name)
    inside = [node for node in region.walk() if isinstance(node, ast.Name) and node.id == name]
    known = [value for read in inside for value in place.values(read)]
    return (known or [value for read in later for value in place.values(read)]) + _assigned(place, region, name)


def _assigned(place: Place, region: Region, name: str) -> list[Value]:
    assignments = [node for node in region.walk() if isinstance(node, ast.Assign)]
    whole = [a for a in assignments if any(isinstance(t, ast.Name) and t.id == name for t in a.targets)]
    return [value for assignment in whole for value in place.values(assignment.value)]


def _check_returns(place: Place, region: Region) -> list[Value]:
    if not dataflow.ends_flow(region.statements):
        raise Declined("the code returns on only some paths, which a wrapped helper cannot pass on")
    values = [value for each in region.returns for value in (place.values(each.value) if each.value else options(NONE))]
    if any(isinstance(value, Collection) for value in values):
        place.draft.risks.append("while tracing, callers get one Proxy in place of a Python collection")
    if any(isinstance(value, Const) for value in values) and any(isinstance(each, _TESTS) for each in _users(place)):
        raise Declined(f"a caller of `{place.function.name}` tests its result, which would become a Proxy")
    _check_result(place, values, [], "the result")
    return values


def _users(place: Place) -> Iterator[ast.AST | None]:
    """What takes the function's result."""
    for frame in place.trace.derived(frames_by_function)[place.function.node]:
        if frame.caller:
            yield syntax.parent(frame.caller.frame.scope.file, frame.caller.node)
    yield from (syntax.parent(scope.file, call) for scope, call in place.calls())


def _check_result(place: Place, values: list[Value], uses: list[ast.AST], what: str) -> None:
    for value in values:
        if is_none(value):
            raise Declined(f"{what} can be None, and the Proxy from a wrapped helper never is")
        if isinstance(value, Const) and not isinstance(value.value, (int, float)):
            place.draft.risks.append(f"{what} becomes a Proxy while tracing, where it was a constant")
        is_data = all(isinstance(v, (Traced, Const, Config, Tensor, Parameter, Unknown)) for v in leaves(value))
        is_returned_object = place.obstacle is Obstacle.OUTPUT and all(
            isinstance(place.parent(u), ast.Return) for u in uses
        )
        if not (is_data or is_returned_object) or (isinstance(value, Collection) and value.type == "iterator"):
            raise Declined(f"{what} is not data, so the Proxy from a wrapped helper cannot stand for it")
        if isinstance(value, Collection) and not all(_takes_proxy(place, use) for use in uses):
            raise Declined(f"{what} is used as a Python collection, and a wrapped helper gives one Proxy")
    if any(_tests_identity(place, use, values) for use in uses):
        raise Declined(f"the type or identity of {what} is tested, and a wrapped helper gives a Proxy")


def _takes_proxy(place: Place, use: ast.AST) -> bool:
    """Whether a use of a list or tuple works with a Proxy in its place."""
    around = place.parent(use)
    if isinstance(around, ast.keyword):
        around = place.parent(around)
    if isinstance(around, ast.Assign) and isinstance(use, ast.expr):
        targets = around.targets
        return all(isinstance(t, ast.Tuple) and not any(isinstance(e, ast.Starred) for e in t.elts) for t in targets)
    if isinstance(around, ast.Call):
        is_sized = isinstance(around.func, ast.Attribute) and around.func.attr in operations.TAKING_SIZES
        return is_sized or place.library_name(around.func) in operations.JOINING
    if isinstance(around, ast.Subscript):
        return around.value is use and isinstance(around.ctx, ast.Load) and not isinstance(around.slice, ast.Slice)
    if isinstance(around, ast.Return):
        place.draft.risks.append("while tracing, callers get one Proxy in place of a Python collection")
    return isinstance(around, ast.Return)


def _tests_identity(place: Place, use: ast.AST, values: list[Value]) -> bool:
    """Whether a use asks something of a concrete value that a Proxy would answer wrongly, without an error."""
    around = place.parent(use)
    is_type_test = isinstance(around, ast.Call) and place.library_name(around.func) in (
        "builtins.isinstance",
        "builtins.type",
        "builtins.hasattr",
        "torch.is_tensor",
    )
    is_identity = isinstance(around, ast.Compare) and isinstance(around.ops[0], (ast.Is, ast.IsNot))
    if is_type_test:
        return not all(isinstance(value, Traced) for value in values)
    return is_identity and not all(isinstance(value, (Traced, Tensor)) for value in values)
