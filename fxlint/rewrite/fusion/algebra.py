"""The fewest tensor operations that equal cutting a tensor, reshaping each piece and joining the pieces.

Everything here is a template or a small integer, and each size is one operand. Equality is owed only where the
original does not raise, and that is what proves pieces equal: a join accepts different sizes
along its own dimension alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from fxlint.findings import Declined


@dataclass(frozen=True)
class Cut:
    source: str
    """A variable, or the hole for an expression."""
    spare_name: str
    splitter: str
    amount: str
    dim: int
    count: str | None
    """The number of pieces, where that is proven."""
    width: int | None
    """The size of every piece along `dim`, where that is proven."""
    may_share: bool
    """Whether nothing could tell a view of the source from a copy."""
    is_contiguous: bool
    torch: str

    @property
    def axis(self) -> int:
        """The dimension that counts the pieces, once `dim` is unflattened."""
        return self.dim if self.dim >= 0 else self.dim - 1

    @property
    def pieces(self) -> str:
        return f"{self.source}.{self.splitter}({self.amount}, dim={self.dim})"

    @property
    def may_be_batch(self) -> bool:
        return self.dim == 0 or self.dim < -1


class Rewrite(NamedTuple):
    expression: str
    prelude: tuple[str, ...] = ()
    """Assignments that must come first."""
    risk: str | None = None


def unsqueezed(cut: Cut, new_axis: int, join_dim: int) -> Rewrite:
    """`cat([piece.unsqueeze(new_axis) ...], join_dim)`."""
    if new_axis != join_dim:
        if (new_axis < 0) != (join_dim < 0):
            raise Declined("which dimension is joined depends on the rank of the tensor")
        inner = join_dim if abs(join_dim) < abs(new_axis) else join_dim - (1 if join_dim > 0 else -1)
        if inner == cut.dim:
            return Rewrite(_finished(cut, f"{cut.source}.unsqueeze({new_axis})"))
        return Rewrite(f"{cut.torch}.cat({cut.pieces}, dim={inner}).unsqueeze({new_axis})")
    is_moved = cut.axis != join_dim
    if cut.count is None:
        return Rewrite(f"{cut.torch}.stack({cut.pieces}, dim={join_dim})")
    rewrite = _unflattened(cut)
    moved = rewrite.expression + _moved(cut.axis, join_dim)
    return rewrite._replace(expression=_finished(cut, moved, is_moved))


def flattened(cut: Cut, start: int, join_dim: int) -> Rewrite:
    """`cat([piece.flatten(start) ...], join_dim)`."""
    if start == 0:
        return reshaped(cut, ["-1"], 0, 0)
    if start < 0 or cut.dim != start or join_dim not in (start, -1):
        raise Declined("the flattened pieces are interleaved, and their sizes are not known")
    return Rewrite(_finished(cut, f"{cut.source}.flatten({start})"))


def reshaped(cut: Cut, shape: list[str], join_dim: int, kept: int) -> Rewrite:
    """`cat([piece.reshape(shape) ...], join_dim)`, where the first `kept` sizes are those of the source."""
    if not -len(shape) <= join_dim < len(shape):
        raise Declined("the pieces have no such dimension to be joined along")
    at = join_dim % len(shape)
    in_order = 0 <= cut.dim == at <= kept or _fills_whole_rows(cut, shape[at:])
    if in_order and shape[at] == "-1":
        return Rewrite(_finished(cut, f"{cut.source}.reshape({', '.join(shape)})"))
    if shape[at] == "-1" and cut.width is None:
        raise Declined("the pieces may differ in size, and then no reshape gives their order")
    if in_order and cut.count:
        return Rewrite(_finished(cut, f"{cut.source}.reshape({_scaled(shape, at, cut.count)})"))
    has_fixed_rows = all(map(str.isdigit, shape if cut.may_be_batch else shape[at + 1 :]))
    if in_order and "-1" not in shape and has_fixed_rows:
        rest = f".unflatten({at}, (-1, {', '.join(shape[at + 1 :])}))" if shape[at + 1 :] else ""
        return Rewrite(_finished(cut, f"{cut.source}.flatten({at}){rest}"))

    rewrite = _unflattened(cut)
    result, count = rewrite.expression + ("" if in_order else _moved(cut.axis, 0)), cut.count
    if count is None:
        rewrite = rewrite._replace(prelude=(*rewrite.prelude, f"{cut.spare_name} = {result}"))
        result, count = cut.spare_name, f"{cut.spare_name}.size({at if in_order else 0})"
    if in_order or at == 0:
        result += f".reshape({_scaled(shape, at, count)})"
    elif shape[at] == "1":
        result += f".reshape({', '.join([count, *shape[:at], *shape[at + 1 :]])}){_moved(0, at)}"
    else:
        result += f".reshape({', '.join([count, *shape])}){_moved(0, at)}.flatten({at}, {at + 1})"
    return rewrite._replace(expression=_finished(cut, result, not in_order))


def _unflattened(cut: Cut) -> Rewrite:
    """The source with `dim` divided into the number of pieces and their common size."""
    if cut.count:
        return Rewrite(f"{cut.source}.unflatten({cut.dim}, ({cut.count}, -1))")
    if cut.splitter == "split":
        risk = f"it raises unless the pieces have one size, which divides dimension {cut.dim}"
        return Rewrite(f"{cut.source}.unflatten({cut.dim}, (-1, {cut.amount}))", risk=risk)
    prelude: tuple[str, ...] = ()
    if not cut.source.isidentifier():
        prelude, cut = (f"{cut.spare_name} = {cut.source}",), replace(cut, source=cut.spare_name)
    # `chunk` rounds the size of a piece up, and so can give fewer pieces than it was asked for.
    amount = cut.amount
    spare = f"{int(amount) - 1}" if amount.isdigit() else f"{amount} - 1"
    width = f"({cut.source}.size({cut.dim}) + {spare}) // {amount}"
    empty = f"it raises if dimension {cut.dim} is empty"
    return Rewrite(f"{cut.source}.unflatten({cut.dim}, (-1, {width}))", prelude, empty)


def _fills_whole_rows(cut: Cut, sizes: list[str]) -> bool:
    """Whether some trailing sizes hold just the elements that a piece has along the last dimension."""
    return cut.dim == -1 and all(map(str.isdigit, sizes)) and math.prod(map(int, sizes)) == cut.width


def _scaled(shape: list[str], at: int, count: str) -> str:
    size = shape[at]
    if size.isdigit() and count.isdigit():
        size = str(int(size) * int(count))
    elif size != "-1":
        size = count if size == "1" else f"{count} * {size}"
    return ", ".join([*shape[:at], size, *shape[at + 1 :]])


def _moved(source: int, destination: int) -> str:
    return "" if source == destination else f".movedim({source}, {destination})"


def _finished(cut: Cut, expression: str, is_permuted: bool = False) -> str:
    """A join gives a new, dense tensor. A view may stand in for it only where neither can matter."""
    is_dense = cut.is_contiguous and not is_permuted
    if not cut.may_share:
        return f"{expression}.clone({'' if is_dense else f'memory_format={cut.torch}.contiguous_format'})"
    return expression if is_dense else f"{expression}.contiguous()"
