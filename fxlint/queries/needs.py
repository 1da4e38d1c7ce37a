"""The settings, optional arguments and modes without which tracing never gets to a place, in the code's own words."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import takewhile
from typing import NamedTuple, TypeGuard

from fxlint.budget import MAX_WAYS
from fxlint.findings import least_needed
from fxlint.knowledge import libraries
from fxlint.program.definitions import Value
from fxlint.queries.contexts import frames_by_function
from fxlint.source import syntax
from fxlint.source.file import SourceFile
from fxlint.trace.record import Frame, Link, Site, Trace
from fxlint.trace.values import Collection, Config, Const, Module, Traced, Unknown, guarded, is_none, leaves

_Test = tuple[ast.expr, bool]
_OPPOSITES: dict[type, type[ast.cmpop]] = {
    one: other
    for pair in ((ast.Is, ast.IsNot), (ast.Eq, ast.NotEq), (ast.In, ast.NotIn))
    for one, other in (pair, pair[::-1])
}


class SiteNeeds(NamedTuple):
    """What a site needs within its own trace, which it names without keeping it alive."""

    trace: int = 0
    needs: tuple[str, ...] = ()


class Needs:
    """What a model needs to get to a place in its own trace, or in one that it links to."""

    def __init__(self, model: Trace) -> None:
        self._model = model
        self._ways: dict[int, tuple[str, ...]] = {id(model.events): ()}

    def of(self, place: SiteNeeds) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self._way_to(place.trace), *place.needs)))

    def _way_to(self, trace: int) -> tuple[str, ...]:
        if trace not in self._ways:
            links = self._links.get(trace, [])[:MAX_WAYS]
            ways = [self.of(caller.derived(_LinkPlaces).of(link)) for caller, link in links]
            self._ways[trace] = reduce(least_needed, ways) if ways else ()
        return self._ways[trace]

    @cached_property
    def _links(self) -> dict[int, list[tuple[Trace, Link]]]:
        found: dict[int, list[tuple[Trace, Link]]] = {}
        for caller in self._model.linked():
            for link in caller.all(Link):
                found.setdefault(id(link.callee.events), []).append((caller, link))
        return found


class _LinkPlaces:
    """The places of a trace's links, which every model that shares the trace asks for."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._places: dict[int, SiteNeeds] = {}

    def of(self, link: Link) -> SiteNeeds:
        if id(link) not in self._places:
            self._places[id(link)] = SiteNeeds(id(self._trace.events), _along(self._trace, link.site))
        return self._places[id(link)]


def site_needs(trace: Trace, site: Site) -> SiteNeeds:
    """A defect is reported for the first call that meets it, and another call may meet it more easily."""
    needs = _along(trace, site)
    if needs and _is_traced(site.frame, site.node):
        function = site.frame.function
        frames = trace.derived(frames_by_function).get(function.node, ()) if function else ()
        calls = (each for each in frames if each.function is function and each is not site.frame)
        for frame in [each for each in calls if _is_traced(each, site.node)][:MAX_WAYS]:
            needs = least_needed(needs, _along(trace, site._replace(frame=frame)))
    return SiteNeeds(id(trace.events), needs)


def _along(trace: Trace, site: Site) -> tuple[str, ...]:
    found: list[str] = []
    for step in reversed(list(site.chain())):
        if step.frame.seen:
            tests = [test for test in guards(step.frame.scope.file, step.node) if _is_open(trace, step.frame, test[0])]
            found += [*_choice_of_child(step.frame), *_worded(tests)]
    return tuple(dict.fromkeys(found))


def lies_behind_an_unknown(trace: Trace, site: Site) -> bool:
    """Whether a test on the way to a site asks about a variable that could not be followed."""
    for step in site.chain():
        for test, _ in guards(step.frame.scope.file, step.node) if step.frame.seen else ():
            values = (each for name in syntax.names_in(test, ast.Load) for each in step.frame.values(name))
            if any(isinstance(each, Unknown) for each in values) and _is_open(trace, step.frame, test):
                return True
    return False


def guards(file: SourceFile, node: ast.AST) -> list[_Test]:
    """The tests that lead to a node within its function, each with the answer that does, the outermost first."""
    known = _known_guards(file.tree)
    if node not in known:
        outer = syntax.parent(file, node)
        earlier = [] if outer is None or isinstance(outer, (ast.FunctionDef, ast.Lambda)) else guards(file, outer)
        known[node] = earlier + [part for test in _tests_between(outer, node) for part in _conjuncts(*test)]
    return known[node]


@syntax.remembered
def _known_guards(tree: ast.AST) -> dict[ast.AST, list[_Test]]:
    return {}


def _tests_between(outer: ast.AST | None, inner: ast.AST) -> Iterator[_Test]:
    if isinstance(outer, ast.BoolOp):
        operands = takewhile(lambda each: each is not inner, outer.values)
        yield from ((each, isinstance(outer.op, ast.And)) for each in operands)
    elif isinstance(outer, ast.IfExp) and inner is not outer.test:
        yield outer.test, inner is outer.body
    elif isinstance(inner, ast.stmt):
        if isinstance(outer, ast.If):
            is_then = inner in outer.body
            # Where the other arm only raises, every model that works takes this one.
            other = outer.orelse if is_then else outer.body
            is_forced = other and isinstance(other[-1], ast.Raise) and not (is_then and _compares(outer.test, ast.Eq))
            if not is_forced:
                yield outer.test, is_then
        blocks = (getattr(outer, name, ()) for name in ("body", "orelse"))
        for earlier in (each for block in blocks if inner in block for each in block[: block.index(inner)]):
            if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], (ast.Return, ast.Continue, ast.Break)):
                yield earlier.test, False


def _conjuncts(test: ast.expr, answer: bool) -> list[_Test]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _conjuncts(test.operand, not answer)
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == answer:
        return [part for each in test.values for part in _conjuncts(each, answer)]
    return [(test, answer)]


def _is_open(trace: Trace, frame: Frame, test: ast.expr) -> bool:
    """Whether the tracer can find a test true or false. A test of a traced value is a defect and no condition."""
    if isinstance(test, ast.UnaryOp):
        return _is_open(trace, frame, test.operand)
    answers: set[bool] = set()
    for path, value in frame.evaluations(test):
        for when, option in guarded(value):
            if not trace.conditions.meet(trace.conditions.both(path, trace.while_tracing), when):
                continue
            if isinstance(option, (Traced, Unknown)):
                return False
            is_unsure = isinstance(option, Config) or (isinstance(option, Collection) and _may_be_empty(option))
            answers |= {True, False} if is_unsure else {not isinstance(option, Const) or bool(option.value)}
    # In a loop that is unrolled, a test may be settled one way in one pass and the other way in the next.
    is_settled_each_time = all(isinstance(value, Const) for _, value in frame.evaluations(test))
    return len(answers) > 1 and not is_settled_each_time


def _may_be_empty(collection: Collection) -> bool:
    return bool(collection.entries) and all(entry.repeated for entry in collection.entries)


def _choice_of_child(frame: Frame) -> list[str]:
    """Where a constructor picks one of several classes for a child."""
    call = frame.caller
    if not (frame.entered and call and isinstance(call.node, ast.Call) and isinstance(frame.owner, Module)):
        return []
    choices = (guarded(value) for _, value in call.frame.evaluations(call.node.func))
    kinds = ({getattr(each, "type_name", "") for _, each in choice if _is_a_kind(each)} for choice in choices)
    is_chosen = any(len(each) > 1 and frame.owner.type_name in each for each in kinds)
    return [f"isinstance({ast.unparse(call.node.func)}, {frame.owner.type_name})"] if is_chosen else []


def _is_a_kind(child: Value) -> bool:
    """A sharded model is of the same kind as the plain one."""
    return not (is_none(child) or (isinstance(child, Module) and child.lineage & libraries.SHARDING_WRAPPERS))


def _worded(tests: list[_Test]) -> Iterator[str]:
    """Of a chain of comparisons with one setting, the one that holds says it all."""
    equal = {_as_true(test.left) for test, answer in tests if answer and _compares(test, ast.Eq)}
    for test, answer in tests:
        if answer:
            yield _as_true(test)
        elif not (_compares(test, ast.Eq) and _as_true(test.left) in equal):
            yield _as_false(test)


@syntax.remembered
def _as_true(test: ast.AST) -> str:
    return ast.unparse(test)


@syntax.remembered
def _as_false(test: ast.AST) -> str:
    assert isinstance(test, ast.expr)
    if _compares(test, *_OPPOSITES):
        return ast.unparse(ast.Compare(test.left, [_OPPOSITES[type(test.ops[0])]()], test.comparators))
    return ast.unparse(ast.UnaryOp(ast.Not(), test))


def _compares(test: ast.expr, *operators: type) -> TypeGuard[ast.Compare]:
    return isinstance(test, ast.Compare) and len(test.ops) == 1 and isinstance(test.ops[0], operators)


def _is_traced(frame: Frame, node: ast.AST) -> bool:
    return any(isinstance(leaf, Traced) for _, value in frame.evaluations(node) for leaf in leaves(value))
