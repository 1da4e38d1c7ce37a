"""In-place changes to real tensors: buffers, and the constants that `forward` makes."""

from __future__ import annotations

import ast
from typing import NamedTuple

from fxlint.knowledge import operations
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Frame, Mutation, Site, Trace
from fxlint.trace.values import Op, Tensor, Traced, options


class TensorChange(NamedTuple):
    event: Mutation
    tensor: Tensor
    """The tensor that owns the memory."""
    traced_operands: list[Traced]
    """With any, the change becomes a node of the graph. With none, it happens once, while tracing."""
    accumulates: bool
    """Whether making the change twice differs from making it once."""


def tensor_changes(trace: Trace) -> list[TensorChange]:
    """Ask through `Trace.derived`."""
    found = []
    for event in trace.all(Mutation):
        if event.site.in_graph:
            for target in options(event.target):
                if (tensor := _owner(target)) is None:
                    continue
                operands, accumulates = _operands(event.site)
                values = [target, *(value for node in operands for value in event.site.frame.values(node))]
                traced = list(flow.traced_in(values))
                if traced or not fidelity.may_be_traced(trace, values, event):
                    found.append(TensorChange(event, tensor, traced, accumulates))
    return found


def frozen_reads(trace: Trace, tensor: Tensor) -> list[Site]:
    """The operations on a tensor that have no traced operand, so that tracing computes them once."""
    derived = [*fidelity.expressions(trace, ast.BinOp), *fidelity.expressions(trace, ast.Call)]
    return [
        site
        for node, site in derived
        if _viewed(node) is None
        and operations.METADATA.isdisjoint([last_name(node)])
        and not last_name(node).endswith("_like")
        and any(isinstance(result, Tensor) and result.site and result.site.node is node for result in _values(site))
        and any(_owner(value) is tensor for part in _parts(node) for value in site.frame.values(part))
    ]


def _values(site: Site) -> list[Value]:
    return site.frame.values(site.node)


def _parts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    assert isinstance(node, ast.Call)
    receiver = [node.func.value] if isinstance(node.func, ast.Attribute) else []
    return [*receiver, *node.args, *(keyword.value for keyword in node.keywords)]


def _operands(site: Site) -> tuple[list[ast.expr], bool]:
    node = site.node
    if isinstance(node, ast.Call):
        return _parts(node), last_name(node) not in operations.OVERWRITING and "out" not in [
            k.arg for k in node.keywords
        ]
    statement = syntax.statement_of(site.frame.scope.file, node)
    written = [statement.value] if isinstance(statement, (ast.Assign, ast.AugAssign)) else []
    index = [node.slice] if isinstance(node, ast.Subscript) else []
    return written + index, isinstance(statement, ast.AugAssign)


def _viewed(node: ast.AST) -> ast.expr | None:
    """The expression whose memory the result of this one shares."""
    if isinstance(node, ast.Subscript):
        return node.value
    if isinstance(node, ast.AugAssign):
        return node.target
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        name = node.func.attr
        return node.func.value if name in operations.MAY_SHARE or name.endswith("_") else None
    return None


def _owner(value: Value) -> Tensor | None:
    visited: set[Value] = set()
    while value not in visited:
        visited.add(value)
        if isinstance(value, Traced) and value.op is Op.METHOD and value.name in operations.MAY_SHARE:
            value = options(value.args[0])[0]
        elif isinstance(value, Tensor) and value.site and not value.holder and (base := _viewed(value.site.node)):
            value = _first_value(value.site.frame, base) or value
    return value if isinstance(value, Tensor) else None


def _first_value(frame: Frame, node: ast.expr) -> Value | None:
    return next(iter(frame.values(node)), None)
