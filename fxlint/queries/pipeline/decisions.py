"""Finds the decisions on a route that the running model makes anew, and that the pipeline makes only once."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from fxlint.knowledge import gradients
from fxlint.program.binding import parameters_by_name
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.queries.pipeline.routes import Route
from fxlint.source import syntax
from fxlint.trace.flow import is_read_from_batch, place_of
from fxlint.trace.record import Frame, Site, Trace
from fxlint.trace.values import Config, Traced, is_none, leaves


def frozen_decisions(trace: Trace, route: Route, has_rivals: bool) -> Iterator[str]:
    """`has_rivals` says that the lookup is also called elsewhere, so that where it is called is a decision too."""
    for _, node in _around(trace, route, has_rivals):
        if isinstance(node, (ast.If, ast.IfExp)):
            yield f"the pipeline would decide `{ast.unparse(node.test)}` once, while tracing"
        else:
            yield f"a postproc would run outside the block at line {node.lineno}"


def tests_for_none(trace: Trace, route: Route) -> Iterator[Site]:
    """The tests of a part of the batch against None, which a Proxy never is, that choose what a lookup is given."""
    for frame, branch in _around(trace, route, True):
        for test in _test_of(branch):
            if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot)):
                tested = [each for each in frame.values(test.left) if isinstance(each, Traced)]
                is_read = any(each.args and is_read_from_batch(each) and _is_replayed(route, each) for each in tested)
                if _is_none_otherwise(frame, test.left) and not any(
                    each.hint and each.hint.optional for each in tested
                ):
                    continue
                if is_read and all(map(is_none, frame.values(test.comparators[0]))):
                    yield route.call.site._replace(node=test, frame=frame)


def _is_none_otherwise(frame: Frame, tested: ast.expr) -> bool:
    """Whether a variable starts as None and is then assigned. Its test is no sign that the batch may lack a part."""
    if not (isinstance(tested, ast.Name) and frame.function):
        return False
    parameter = parameters_by_name(frame.function.node.args).get(tested.id)
    values = [syntax.assigned_to(frame.scope.file, each) for each in syntax.stores_to(frame.function.node, tested.id)]
    values += [parameter.default] if parameter else []
    return len(values) > 1 and any(isinstance(each, ast.Constant) and each.value is None for each in values)


def tests_of_the_mode(trace: Trace, route: Route, has_rivals: bool) -> Iterator[Site]:
    for frame, branch in _around(trace, route, has_rivals):
        for part in _test_of(branch):
            if isinstance(part, ast.Attribute) and any(
                getattr(v, "volatile", "") == "training" for v in frame.values(part)
            ):
                yield route.call.site._replace(node=part, frame=frame)


def _test_of(block: ast.AST) -> tuple[ast.AST, ...]:
    """The nodes of a branch's test. A `with` or `try` has none."""
    return syntax.walk(block.test) if isinstance(block, (ast.If, ast.IfExp)) else ()


def _is_replayed(route: Route, value: Traced) -> bool:
    return any(place_of(read) == place_of(value) for read, _ in route.reads)


def _around(trace: Trace, route: Route, has_rivals: bool) -> Iterator[tuple[Frame, ast.stmt | ast.IfExp]]:
    """The branches that steer a route by something that can change, and the blocks that matter to its code."""
    nodes = [*route.computed, *route.postprocs]
    if has_rivals:
        nodes.append(route.call)
    values: set[Value] = {*nodes, *(value for value, _ in route.reads if value.args)}
    sites = [site for node in nodes for site in node.site.chain()]
    read_at = [site for value, _ in route.reads if value.args for site in value.site.chain()]
    for frame in dict.fromkeys(site.frame for site in (*sites, *route.call.site.chain(), *read_at)):
        own = [site for site in sites if site.frame is frame]
        for node in trace.derived(_open_blocks).get(frame, ()):
            if isinstance(node, (ast.If, ast.IfExp)):
                if _steers(frame, node, own, values):
                    yield frame, node
            elif any(syntax.encloses(node, site.node) for site in own):
                contexts = {last_name(item.context_expr) for item in getattr(node, "items", ())}
                if getattr(node, "handlers", None) or contexts - gradients.HARMLESS_CONTEXTS:
                    yield frame, node


def _open_blocks(trace: Trace) -> dict[Frame, list[ast.stmt | ast.IfExp]]:
    """In each call of the project's code, the `with` and `try` blocks and the branches whose tests can change."""
    return {
        frame: [
            node
            for node in _blocks(frame.function.node)
            if not isinstance(node, (ast.If, ast.IfExp)) or _can_change(frame, node.test)
        ]
        for frame in trace.all(Frame)
        if frame.function and not frame.scope.installed
    }


@syntax.remembered
def _blocks(function: ast.AST) -> list[ast.stmt | ast.IfExp]:
    return [node for node in syntax.walk(function) if isinstance(node, (ast.If, ast.IfExp, ast.With, ast.Try))]


def _can_change(frame: Frame, test: ast.expr) -> bool:
    """A test that traces and yet depends on the batch, such as `is None`, or on the mode or a counter."""
    parts = (value for node in syntax.walk(test) for value in frame.values(node))
    return any(isinstance(value, Traced) or (isinstance(value, Config) and value.volatile) for value in parts)


def _steers(frame: Frame, branch: ast.If | ast.IfExp, sites: list[Site], values: set[Value]) -> bool:
    def is_on_route(node: ast.AST) -> bool:
        return any(leaf in values for value in frame.values(node) for leaf in leaves(value))

    assert frame.function
    if is_on_route(branch) or any(syntax.encloses(branch, site.node) for site in sites):
        return True
    after_test = syntax.end(branch.test) if isinstance(branch, ast.If) else syntax.end(branch)
    leaves_early = any(isinstance(node, (ast.Return, ast.Continue, ast.Break)) for node in syntax.walk(branch))
    if leaves_early and any(syntax.start(site.node) > after_test for site in sites):
        return True
    results = syntax.returned_in(frame.function.node)
    if leaves_early and any(syntax.start(each) > after_test and is_on_route(each) for each in results):
        return True
    rebound = {name.id for name in syntax.names_in(branch, ast.Store)}
    later = (name for name in syntax.names_in(frame.function.node, ast.Load) if syntax.start(name) > after_test)
    return any(name.id in rebound and is_on_route(name) for name in later)
