"""What a trace proves about a tensor that is cut up. It holds for any caller, and any model of the project."""

from __future__ import annotations

import ast

from fxlint.knowledge import operations
from fxlint.program.classes import last_name
from fxlint.program.definitions import Value
from fxlint.program.escapes.questions import of_objects
from fxlint.program.escapes.touches import ANY_NAME, WRITES, Act, Subject
from fxlint.queries import fidelity
from fxlint.queries.fusion.patterns import integer
from fxlint.source import syntax
from fxlint.trace import flow
from fxlint.trace.record import Frame, Mutation, Trace
from fxlint.trace.values import Const, Module, Op, Traced


def is_dense(trace: Trace, source: Value, frame: Frame) -> bool:
    return (
        isinstance(source, Traced)
        and source.site.frame is frame
        and _operation(trace, source) in operations.DENSE_LAYERS
    )


def last_size(trace: Trace, source: Value, frame: Frame) -> int | None:
    """The width of a linear layer's output, where the module's own constructor spells it out."""
    if not (isinstance(source, Traced) and source.site.frame is frame and _operation(trace, source) == "Linear"):
        return None
    layer = source.module
    assert layer.site and layer.holder and frame.function and frame.function.owner
    usage = of_objects(
        trace.symbols, frame.function.owner, Subject((layer.holder[1], ANY_NAME), 1, layer.library, 1, True)
    )
    is_resized = any(each.name == "data" for each in usage.of(Act.SET, depth=2))
    if usage.escapes or is_resized or usage.of(*WRITES, Act.HOOK, depth=1):
        return None
    if not isinstance(call := layer.site.node, ast.Call) or any(isinstance(a, ast.Starred) for a in call.args):
        return None
    named = (keyword.value for keyword in call.keywords if keyword.arg == "out_features")
    return integer(call.args[1] if len(call.args) > 1 else next(named, None))


def is_size_of(trace: Trace, size: Value, source: Value, dim: int, frame: Frame) -> bool:
    """Whether a value is `source.size(dim)`. A linear layer keeps the sizes before the last, and `dim` is one."""
    if not (isinstance(size, Traced) and size.site.frame is frame and len(size.args) == 2):
        return False
    base, index = size.args
    if size.op is Op.ITEM and isinstance(base, Traced) and base.name in ("shape", "size") and len(base.args) == 1:
        base = base.args[0]
    elif not (size.op is Op.METHOD and size.name == "size"):
        return False
    if not (isinstance(index, Const) and index.value == dim):
        return False
    is_projected = isinstance(source, Traced) and source.site.frame is frame and _operation(trace, source) == "Linear"
    return base is source or (is_projected and isinstance(source, Traced) and source.args[:1] == [base])


def may_share(trace: Trace, source: Value, split: ast.Call, joined: Traced) -> bool:
    """Whether `joined` can be a view of `source` without anything seeing a change through the other."""
    frame = joined.site.frame
    if not isinstance(source, Traced):
        return False
    readers = trace.derived(fidelity.readers).get(source, [])
    others = [reader for reader in readers if reader.site.node is not split and flow.reads_data(reader)]
    made = _operation(trace, source) if source.site.frame is frame and not _escapes(source, frame, split) else ""
    uses = [use for use in trace.derived(fidelity.readers).get(joined, []) if flow.reads_data(use)]
    later = (change for change in trace.all(Mutation) if trace.order(change) > trace.order(joined))
    if _escapes(joined, frame, None) or any(isinstance(change.target, Traced) for change in later):
        return False
    if not all(_operation(trace, reader) in operations.COPYING for reader in (*uses, *others)):
        return False
    # A caller may change its own tensor afterwards, which spoils a view that was kept for the backward pass.
    return made in operations.COPYING or all(_operation(trace, use) in operations.KEEPING_NO_INPUT for use in uses)


def _operation(trace: Trace, node: Traced) -> str:
    if node.op is not Op.MODULE:
        return flow.operation(node) if node.op in (Op.METHOD, Op.FUNCTION, Op.OPERATOR) else ""
    layer, owner = node.target, node.site.frame.owner
    # A layer that was handed in, or is one of several, may be another kind for another caller.
    is_own = isinstance(layer, Module) and layer.cls is None and layer.site and layer.site.frame.owner is owner
    callee = node.site.node.func if isinstance(node.site.node, ast.Call) else None
    is_the_only_one = callee is not None and set(node.site.frame.values(callee)) == {layer}
    cls = node.site.frame.function.owner if node.site.frame.function else None
    if not (
        is_own and is_the_only_one and cls and isinstance(callee, ast.Attribute) and last_name(callee.value) == "self"
    ):
        return ""
    usage = of_objects(trace.symbols, cls, Subject())
    return node.name if len(usage.of(*WRITES, name=callee.attr)) == 1 and not usage.escapes else ""


def _escapes(value: Traced, frame: Frame, split: ast.Call | None) -> bool:
    """Whether a value is returned, stored or handed to code outside the graph."""
    file = frame.scope.file
    for node in frame.seen:
        if value not in frame.values(node) or (around := syntax.parent(file, node)) is split:
            continue
        if isinstance(around, (ast.keyword, ast.List, ast.Tuple)):
            around = syntax.parent(file, around)
        if isinstance(around, ast.Assign):
            stays = all(isinstance(target, ast.Name) for target in around.targets) and around.value is node
        elif isinstance(around, ast.Call):
            results = frame.values(around)
            stays = bool(results) and all(isinstance(r, Traced) and r.site.node is around for r in results)
        else:
            stays = isinstance(around, (ast.Attribute, ast.BinOp))
        if not stays:
            return True
    return False
