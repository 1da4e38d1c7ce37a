"""Finds the decisions on a route that the running model makes anew, and that the pipeline would make only once."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from fxlint.knowledge import gradients
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.queries.pipeline.routes import Route
from fxlint.source import syntax
from fxlint.trace.record import Frame, Site
from fxlint.trace.values import Config, Traced, leaves


def frozen_decisions(route: Route, has_rivals: bool) -> Iterator[str]:
    """`has_rivals` says that the lookup is also called elsewhere, so that where it is called is a decision too."""
    nodes = [*route.computed, *route.postprocs, *[route.call] * has_rivals]
    values: set[Value] = {*nodes, *(value for value, _ in route.reads if value.args)}
    sites = [site for node in nodes for site in node.site.chain()]
    for frame in dict.fromkeys(site.frame for site in (*sites, *route.call.site.chain())):
        if frame.function is None or frame.scope.installed:
            continue
        own = [site for site in sites if site.frame is frame]
        for node in syntax.walk(frame.function.node):
            if (
                isinstance(node, (ast.If, ast.IfExp))
                and _can_change(frame, node.test)
                and _steers(frame, node, own, values)
            ):
                yield f"the pipeline would decide `{ast.unparse(node.test)}` once, while tracing"
            elif isinstance(node, (ast.With, ast.Try)) and any(syntax.encloses(node, site.node) for site in own):
                contexts = {last_name(item.context_expr) for item in getattr(node, "items", ())}
                if getattr(node, "handlers", None) or contexts - gradients.HARMLESS_CONTEXTS:
                    yield f"a postproc would run outside the block at line {node.lineno}"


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
    leaves_early = any(isinstance(node, (ast.Return, ast.Continue, ast.Break)) for node in syntax.walk(branch))
    if leaves_early and any(site.node.lineno > branch.lineno for site in sites):
        return True
    rebound = {name.id for name in syntax.names_in(branch, ast.Store)}
    later = (name for name in syntax.names_in(frame.function.node, ast.Load) if name.lineno > branch.lineno)
    return any(name.id in rebound and is_on_route(name) for name in later)
