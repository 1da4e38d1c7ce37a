"""The places where a Proxy meets code that neither records it nor is known to stop, so the graph may be wrong."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from fxlint.knowledge import proxies
from fxlint.knowledge.operations import Kind
from fxlint.program.classes import last_name
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.conditions import Condition
from fxlint.trace.record import Frame, Site, Trace
from fxlint.trace.values import Op, Traced

_RECORDING = ("torch.nn.functional", "torch.linalg", "torch.fft", "torch.special", "torch.ops", "torch.Tensor")
_BY_KEY = ("get", "pop", "index", "count", "setdefault")
_MAKING_TEXT = ("str", "repr", "format")


def blind_spots(trace: Trace) -> Iterator[tuple[Site, Condition]]:
    """Ask through `Trace.gathered`."""
    for node in trace.all(Traced):
        if (
            node.site.in_graph
            and (node.op is Op.OPAQUE or _is_traced_through(node))
            and not _is_for_a_message(node.site)
        ):
            yield node.site, node.site.when
            yield from ((each, each.when) for each in _sizes_given(node.site))
    for frame in trace.all(Frame):
        for seen in frame.seen:
            if isinstance(seen, ast.expr) and (operands := _taken_as_they_are(seen)):
                when = next((w for each in operands for w, v in frame.evaluations(each) if flow.traced_in([v])), None)
                if when and not flow.traced_in(frame.values(seen) if isinstance(seen, ast.Subscript) else ()):
                    site = Site(seen, frame, when, (), True)
                    if not (_is_for_a_message(site) or _is_recorded(frame, seen)):
                        yield site, when


def _sizes_given(call: Site) -> Iterator[Site]:
    """Each is a spot of its own, since code that copes with a traced tensor may still need a real number."""
    for argument in (*getattr(call.node, "args", ()), *(each.value for each in getattr(call.node, "keywords", ()))):
        if any(each.kind in (Kind.NUMBER, Kind.SHAPE) for each in flow.traced_in(call.frame.values(argument))):
            yield call._replace(node=argument)


def _is_traced_through(node: Traced) -> bool:
    """Whether one of torch's utilities gets a Proxy from a wrapped function, where it may need an object."""
    is_utility = node.op is Op.FUNCTION and node.name.startswith("torch.") and node.name.count(".") > 1
    is_given_one = any(
        each.op is Op.WRAPPED and each.kind is Kind.UNKNOWN and flow.operation(each) not in proxies.EINOPS
        for each in flow.traced_in(node.inputs)
    )
    return is_utility and is_given_one and not node.name.startswith(_RECORDING)


def _taken_as_they_are(node: ast.expr) -> list[ast.expr]:
    """The operands that Python would use as a key, or turn into text."""
    if isinstance(node, ast.JoinedStr):
        return [each.value for each in node.values if isinstance(each, ast.FormattedValue)]
    if isinstance(node, ast.Subscript):
        return [node.slice]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod) and isinstance(node.left, ast.Constant):
        return [node.right] if isinstance(node.left.value, str) else []
    if isinstance(node, ast.Call) and last_name(node) in (*_BY_KEY, *_MAKING_TEXT):
        return node.args[:1] if last_name(node) in _BY_KEY else node.args
    return []


def _is_recorded(frame: Frame, node: ast.expr) -> bool:
    receiver = getattr(getattr(node, "func", None), "value", None)
    return receiver is not None and any(isinstance(each, Traced) for each in frame.values(receiver))


def _is_for_a_message(site: Site) -> bool:
    statement = syntax.statement_of(site.frame.scope.file, site.node)
    return isinstance(statement, (ast.Raise, ast.Assert, ast.Expr))
