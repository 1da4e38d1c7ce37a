"""Finds tensors that are cut, reshaped piece by piece and joined again, and works out the fused form of each."""

from __future__ import annotations

import ast
from typing import NamedTuple

from fxlint.findings import Declined
from fxlint.knowledge.operations import Kind
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.queries.fusion import facts
from fxlint.queries.fusion.patterns import SPLITTERS, NoMatch, Pattern, Reader, integer
from fxlint.rewrite.draft import Draft
from fxlint.rewrite.fusion import algebra, removal
from fxlint.rewrite.fusion.algebra import Cut, Rewrite
from fxlint.trace import flow
from fxlint.trace.record import LibraryCall, Mutation, Site, Trace
from fxlint.trace.values import Collection, Op, Traced, options

_JOINS = ("torch.cat", "torch.concat", "torch.concatenate", "torch.stack")


class Fusion(NamedTuple):
    join: Site
    pattern: Pattern
    rewrite: Rewrite | str
    """The fused form, or why there is none."""
    parts: tuple[ast.expr, ...] = ()
    """What the holes in the fused form stand for."""


class _Holes(list[ast.expr]):
    def of(self, node: ast.expr) -> str:
        """Numbers and variables are written out, since the algebra tells them apart."""
        if isinstance(node, ast.Name) or integer(node) is not None:
            return ast.unparse(node)
        self.append(node)
        return f"${len(self) - 1}"


def fusions(trace: Trace) -> list[Fusion]:
    """Ask through `Trace.derived`."""
    splits = [n for n in trace.all(Traced) if n.op in (Op.METHOD, Op.FUNCTION) and flow.operation(n) in SPLITTERS]
    frames = {split.site.frame for split in splits}
    calls = [call for call in trace.all(LibraryCall) if call.site.frame in frames and call.name.startswith("torch.")]
    functions: set[ast.AST] = {call.site.node for call in calls}
    found: dict[ast.AST, Fusion] = {}
    for call in calls:
        if call.name in _JOINS and (fusion := _fusion(trace, call, splits, functions)):
            first = found.setdefault(call.site.node, fusion)
            if first.rewrite != fusion.rewrite:
                found[call.site.node] = first._replace(rewrite="its calls need different rewrites")
    return list(found.values())


def fused_nodes(trace: Trace) -> set[ast.AST]:
    """The iterated expressions that a fused form does away with."""
    fixable = [f for f in trace.derived(fusions) if isinstance(f.rewrite, Rewrite)]
    return {fusion.pattern.iterated for fusion in fixable if fusion.pattern.iterated}


def _fusion(trace: Trace, join: LibraryCall, splits: list[Traced], functions: set[ast.AST]) -> Fusion | None:
    node, frame = join.site.node, join.site.frame
    if not isinstance(node, ast.Call) or join.arguments.open or not isinstance(join.result, Traced):
        return None
    written = dict(zip(("tensors", "dim"), node.args, strict=False)) | {k.arg or "": k.value for k in node.keywords}
    if "tensors" not in written or written.keys() - {"tensors", "dim", "axis"}:
        return None
    try:
        pattern = Reader(frame.scope.file, node, functions).read(written["tensors"])
    except NoMatch:
        return None
    earlier = [s for s in splits if s.site.node is pattern.split and trace.order(s) < trace.order(join)]
    if not earlier or not earlier[-1].args or getattr(earlier[-1].args[0], "kind", None) is Kind.JAGGED:
        return None
    holes = _Holes()
    try:
        join_dim = _dimension(written.get("dim") or written.get("axis"))
        rewrite = _rewrite(trace, join, pattern, earlier[-1], join_dim, holes)
        removal.check(join.site, pattern, needs_statement=bool(rewrite.prelude))
    except Declined as reason:
        # Without a loop the code traces, and there is nothing to say unless it can be improved.
        return Fusion(join.site, pattern, str(reason)) if pattern.iterated else None
    return Fusion(join.site, pattern, rewrite, tuple(holes))


def _rewrite(trace: Trace, join: LibraryCall, pattern: Pattern, split: Traced, join_dim: int, holes: _Holes) -> Rewrite:
    between = range(trace.order(split), trace.order(join))
    changes = (change for change in trace.all(Mutation) if trace.order(change) in between)
    if any(not isinstance(target, Collection) for change in changes for target in options(change.target)):
        raise Declined("something is changed in place between the cut and the join")
    readers = (r for source in flow.traced_in(split.args[:1]) for r in trace.derived(fidelity.readers)[source])
    if any(reader.target and trace.order(reader) in between for reader in readers):
        raise Declined("a call between the cut and the join may change the source in place")
    cut, prelude = _cut(trace, join, pattern, split, holes)
    name, arguments = pattern.reshaping.name, pattern.reshaping.arguments
    if name == "reshape":
        rewrite = _reshaped(trace, join, pattern, split.args[0], cut, join_dim, holes)
    elif join.name == "torch.stack" or len(arguments) > 1:
        raise Declined(f"this use of `{name}` has no shorter form")
    elif name == "flatten":
        rewrite = algebra.flattened(cut, _dimension(next(iter(arguments), None)), join_dim)
    else:
        rewrite = algebra.unsqueezed(cut, _dimension(next(iter(arguments), None)), join_dim)
    return rewrite._replace(prelude=(*prelude, *rewrite.prelude))


def _cut(
    trace: Trace, join: LibraryCall, pattern: Pattern, split: Traced, holes: _Holes
) -> tuple[Cut, tuple[str, ...]]:
    """The cut, and the assignment that keeps its source evaluated where it was."""
    frame, source, call = join.site.frame, split.args[0], pattern.cut
    amount, dim = call.get(0, "chunks", "split_size", "split_size_or_sections"), _dimension(call.get(1, "dim"))
    torch = Draft(trace.symbols).spelling(frame.scope, "torch", join.site.node)
    if amount is None or torch is None:
        raise Declined("the file does not import `torch`" if amount else "the size of the pieces is not given")
    count, width = holes.of(pattern.count) if pattern.count else None, None
    size, number = facts.last_size(trace, source, frame) if dim == -1 else None, integer(amount)
    if size and number and number > 0:
        step = -(-size // number) if call.name == "chunk" else min(number, size)
        if size % step == 0:
            count, width = str(size // step), step
    if count is None and isinstance(amount, (ast.List, ast.Tuple)) and pattern.reshaping.name == "reshape":
        count = None if any(isinstance(each, ast.Starred) for each in amount.elts) else str(len(amount.elts))

    spare, written = removal.spare_name(join.site, pattern), holes.of(call.subject)
    prelude: tuple[str, ...] = ()
    if not isinstance(call.subject, ast.Name) and removal.needs_own_statement(join.site, pattern):
        prelude, written = (f"{spare} = {written}",), spare
    assert isinstance(join.result, Traced)
    may_share = facts.may_share(trace, source, pattern.split, join.result)
    is_dense = facts.is_dense(trace, source, frame)
    return Cut(written, spare, call.name, holes.of(amount), dim, count, width, may_share, is_dense, torch), prelude


def _reshaped(
    trace: Trace, join: LibraryCall, pattern: Pattern, source: Value, cut: Cut, join_dim: int, holes: _Holes
) -> Rewrite:
    frame, sizes = join.site.frame, pattern.reshaping.arguments
    if len(sizes) == 1 and isinstance(sizes[0], (ast.Tuple, ast.List)):
        sizes = sizes[0].elts
    elif len(sizes) == 1 and integer(sizes[0]) is None:
        raise Declined("the number of dimensions of the new shape is not known")
    shape, kept = [], 0
    for position, size in enumerate(sizes):
        measured = removal.piece_dimension(size, pattern.reshaping.piece)
        if measured is not None and (measured == cut.dim or ((measured < 0) != (cut.dim < 0) and measured != 0)):
            raise Declined("the new shape depends on the size of each piece")
        if measured is not None and (not cut.source.isidentifier() or (cut.dim < 0 and measured == 0)):
            raise Declined("the new shape may depend on the size of each piece")
        shape.append(holes.of(size) if measured is None else f"{cut.source}.size({measured})")
        values = frame.values(size)
        is_kept = bool(values) and all(facts.is_size_of(trace, value, source, position, frame) for value in values)
        of_source = removal.piece_dimension(size, ast.unparse(pattern.cut.subject))
        kept += kept == position and (is_kept or position in (measured, of_source))
    if join.name == "torch.stack":
        join_dim %= len(shape) + 1
        shape.insert(join_dim, "1")
        kept = min(kept, join_dim)
    return algebra.reshaped(cut, shape, join_dim, kept)


def _dimension(node: ast.expr | None) -> int:
    value = 0 if node is None else integer(node)
    if value is None:
        raise Declined("a dimension is not written as a number")
    return value
