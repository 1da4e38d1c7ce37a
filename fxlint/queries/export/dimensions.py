"""Which dynamic dimensions a model's branches and loops fix, and where that is not worked out.

This is no solver. A dimension is followed through the operations that plainly keep it. A number that is computed
from one such dimension and constants is then tried at some sizes of its range:

    x = self.linear(x).relu()       # dimension 0 is still `batch`
    if x.size(0) > 8: ...           # false at 2 and true at 9, so the program cannot hold for both
    if x.view(-1).size(0) > 8: ...  # not followed, so the verdict is unknown
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fxlint.knowledge import operations
from fxlint.knowledge.operations import Kind
from fxlint.options import DynamicAxis
from fxlint.program.definitions import Value
from fxlint.queries import fidelity
from fxlint.queries.export.strictness import runs_python
from fxlint.queries.stages.tensors import dimension_of, first_operand, keeps_rows
from fxlint.trace import elements, flow
from fxlint.trace.capture import DynamicInput, Guard, Undecided
from fxlint.trace.record import Need, Site, Trace
from fxlint.trace.values import Const, Op, Traced

_ARITHMETIC: dict[str, Callable[..., Any]] = {kind.__name__: fold for kind, fold in operations.FOLDS.items()}
_ARITHMETIC |= {"Eq": operator.eq, "NotEq": operator.ne}
_NEAREST, _FAR = 32, 1 << 40
_SMALLEST = 2
"""torch.export takes no dynamic size to be 0 or 1."""


class Fixed(NamedTuple):
    site: Site
    need: Need
    axis: DynamicAxis


class _Shape(NamedTuple):
    """The dynamic axes of a tensor whose others are static."""

    axes: dict[int, DynamicAxis]
    rank: int | None

    def at(self, axis: object) -> DynamicAxis | bool:
        """True for a static one, and False where it is not known."""
        if type(axis) is not int or (axis < 0 and self.rank is None):
            return False
        return self.axes.get(axis % self.rank if self.rank else axis, True)


class _NotFollowed(Exception):
    pass


class Dimensions:
    """Ask through `Trace.derived`."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._shapes: dict[Traced, _Shape | None] = {}
        """Of the nodes that depend on a dynamic size. None where it is not followed."""
        self._examples: dict[DynamicAxis, object] = {}
        self.fixed: list[Fixed] = []
        self.undecided: list[Undecided] = []
        for each in trace.all(DynamicInput):
            rank = None if each.sizes is None else len(each.sizes)
            axes = {one.axis % rank if rank else one.axis: one for one in each.axes if not one.is_optional}
            self._shapes[each.node] = _Shape(axes, rank) if len(axes) == len(each.axes) and min(axes) >= 0 else None
            self._examples |= {
                axes[at]: getattr(size, "value", None) for at, size in enumerate(each.sizes or ()) if at in axes
            }
        for node in trace.all(Traced) if self._shapes else ():
            self._follow(node)
        for guard in trace.all(Guard):
            if guard.need not in (Need.LENGTH, Need.NUMBER) or runs_python(trace, guard.site):
                self._judge(guard)
        asked = {*(each.value for each in trace.all(Guard)), *flow.traced_in([trace.output] if trace.output else [])}
        for size in (each for each in self._shapes if each.is_size and each.kind is Kind.NUMBER):
            # As a key, or as the count of a list's copies. A name that is unpacked and never used is harmless.
            is_unpacked = isinstance(size.site.node, (ast.Tuple, ast.List))
            if not (is_unpacked or size in asked or size in trace.derived(fidelity.readers)):
                self.undecided.append(Undecided(size.site, "is used by Python, which may fix it"))

    def _follow(self, node: Traced) -> None:
        sources = [each for each in flow.traced_in(node.inputs) if each in self._shapes]
        if not sources:
            return
        shapes = [self._shapes[each] for each in sources if not each.is_size]
        given = self._shapes.get(first_operand(node) or node) or (shapes[0] if shapes else None)
        is_followed = given and not node.is_size and all(each == given for each in shapes)
        self._shapes[node] = shape = self._kept(node, given) if is_followed and given else None
        if shape is None and not node.is_size and None not in shapes:
            self.undecided.append(Undecided(node.site, "may hold for some sizes only"))

    def _kept(self, node: Traced, given: _Shape) -> _Shape | None:
        name, is_only_rows = flow.operation(node), list(given.axes) == [0]
        if node.op is Op.OPAQUE:
            return None
        if name in ("unbind", "split") and all(isinstance(each, Const) for each in node.inputs[1:]):
            along = dimension_of(node, 1 if name == "unbind" else 2)
            if isinstance(axis := given.at(along or 0), DynamicAxis) and (axis.name or name == "unbind"):
                self.fixed.append(Fixed(node.site, Need.ITERATION, axis))
            return None
        if name in ("transpose", "swapaxes") and given.rank:
            pair = [getattr(each, "value", None) for each in node.args[1:]]
            if len(pair) == 2 and all(type(each) is int for each in pair):
                first, second = (int(each or 0) % given.rank for each in pair)
                swapped = {first: second, second: first}
                return given._replace(axes={swapped.get(at, at): axis for at, axis in given.axes.items()})
        is_pointwise = name in operations.ELEMENTWISE or name in ("softmax", "log_softmax", "contiguous")
        if is_pointwise or (elements.is_mask(node) and name not in ("all", "any", *operations.RESHAPING)):
            others = (each for each in flow.traced_in(node.inputs) if not (each in self._shapes or each.is_size))
            is_weight = all(each.op is Op.PARAMETER and is_only_rows and given.rank != 1 for each in others)
            return given if is_weight else None
        if name in ("embedding", "Embedding"):
            return given._replace(rank=given.rank and given.rank + 1)
        if name in operations.ON_LAST_DIMENSIONS and given.rank and given.rank - 1 not in given.axes:
            return given
        return _Shape(given.axes, None) if is_only_rows and keeps_rows(node, name) else None

    def _judge(self, guard: Guard) -> None:
        value = guard.value
        if value not in self._shapes:
            return
        try:
            if guard.need in (Need.LENGTH, Need.ITERATION, Need.STAR):
                if value.kind is Kind.TENSOR and (axis := self._axis(value, 0)):
                    self.fixed.append(Fixed(guard.site, guard.need, axis))
            elif value.is_size:
                self._try_sizes(guard)
        except (_NotFollowed, ArithmeticError):
            self.undecided.append(Undecided(guard.site, "may fix a dynamic dimension"))

    def _try_sizes(self, guard: Guard) -> None:
        parts = list(self._parts(guard.value))
        axes = {each for each in parts if isinstance(each, DynamicAxis)}
        if not axes:
            return
        axis = axes.pop()
        if any(not axis.name or each.name != axis.name for each in axes):
            raise _NotFollowed

        def answer(size: int) -> object:
            number = self._evaluated(guard.value, size)
            return bool(number) if guard.need is Need.TRUTH else int(number) if guard.need is Need.INDEX else number

        low, high, example = max(axis.low, _SMALLEST), axis.high or _FAR, self._examples.get(axis)
        near = (int(each) + step for each in parts if isinstance(each, (int, float)) for step in (-1, 0, 1))
        sizes = {size for size in (*range(low, low + _NEAREST), *near, high) if low <= size <= high}
        answers = [answer(size) for size in sizes]
        is_the_examples_alone = any(answers.count(answer(size)) == 1 for size in sizes if size == example)
        if len(set(answers)) == 1:
            if axis.low <= 1 and answer(1) != answers[0] and not fidelity.is_check(guard.site):
                self.undecided.append(Undecided(guard.site, "has another answer at size 1, which the program lacks"))
        elif axis.name or len(set(answers)) == len(sizes) or is_the_examples_alone:
            self.fixed.append(Fixed(guard.site, guard.need, axis))
        else:
            self.undecided.append(Undecided(guard.site, "narrows the range of a dynamic dimension"))

    def _parts(self, value: Value) -> Iterator[object]:
        """The dynamic axes and the constants of a formula."""
        if isinstance(value, Traced) and value.op is Op.OPERATOR:
            for operand in value.args:
                yield from self._parts(operand)
        else:
            yield value.value if isinstance(value, Const) else self._size(value)

    def _evaluated(self, value: Value, size: int) -> Any:
        if isinstance(value, Traced) and value.op is Op.OPERATOR and value.name in _ARITHMETIC:
            return _ARITHMETIC[value.name](*(self._evaluated(each, size) for each in value.args))
        if isinstance(value, Const) and isinstance(value.value, (int, float)):
            return value.value
        if self._size(value) is None:
            raise _NotFollowed
        return size

    def _size(self, value: Value) -> DynamicAxis | None:
        """The axis that a number is the size of. None for a number that is static."""
        if not isinstance(value, Traced) or value not in self._shapes:
            if flow.traced_in([value]) and not isinstance(value, Traced):
                raise _NotFollowed
            return None
        whole = value.args[0] if value.args else None
        if value.op is Op.ITEM and isinstance(whole, Traced) and whole.op is Op.METHOD and whole.kind is Kind.SHAPE:
            whole = whole.args[0]
        elif not (value.op is Op.METHOD and value.name == "size"):
            raise _NotFollowed
        return self._axis(whole, getattr(value.args[-1], "value", None))

    def _axis(self, tensor: Value | None, axis: object) -> DynamicAxis | None:
        shape = self._shapes.get(tensor) if isinstance(tensor, Traced) else None
        if not (found := shape and shape.at(axis)):
            raise _NotFollowed
        return found if isinstance(found, DynamicAxis) else None
