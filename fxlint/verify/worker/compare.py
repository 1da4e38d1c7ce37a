"""Compares two sets of values, and keeps the first and the largest difference."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from fxlint.verify.protocol import Check, Conditions
from fxlint.verify.worker.values import Leaves

# (rtol, atol): room for the same sums in another order, and little more.
_TOLERANCES = {
    torch.float64: (1e-7, 1e-9),
    torch.complex128: (1e-7, 1e-9),
    torch.float32: (1e-4, 1e-5),
    torch.complex64: (1e-4, 1e-5),
    torch.float16: (4e-3, 1e-3),
    torch.bfloat16: (3e-2, 1e-2),
}
_COARSEST_TOLERANCE = (0.25, 0.1)


class Comparison:
    """One check, over any number of cases.

    With `scaled`, the default absolute tolerance grows with a tensor's largest entry. That suits
    gradients, where a small entry is often what is left of large terms. No tolerance is tighter than that of
    `precision`, the type in which some part of the model computes.
    """

    def __init__(
        self, name: str, conditions: Conditions, scaled: bool = False, precision: torch.dtype = torch.float64
    ) -> None:
        self._least = _TOLERANCES.get(precision, _COARSEST_TOLERANCE)
        self._name = name
        self._conditions = conditions
        self._scaled = scaled
        self._max_abs = self._max_rel = 0.0
        self.first_difference = ""

    def add(self, got: Leaves, want: Leaves, case: str) -> None:
        for path in [*want, *(path for path in got if path not in want)]:
            if path not in got or path not in want:
                problem = "is missing" if path in want else "is new"
            else:
                problem = self.difference(got[path], want[path])
            if problem and not self.first_difference:
                self.first_difference = f"{path} {problem} ({case})"

    def check(self, detail: str = "") -> Check:
        if self.first_difference:
            return Check(self._name, "failed", self.first_difference, "difference", self._max_abs, self._max_rel)
        return Check(self._name, "passed", detail, "", self._max_abs, self._max_rel)

    def difference(self, got: Any, want: Any) -> str:
        """How two leaves differ, or nothing."""
        if isinstance(got, float) and isinstance(want, float):
            # A Python float has usually come out of a single-precision tensor.
            return self._numbers(torch.tensor(got, dtype=torch.float64), torch.tensor(want, dtype=torch.float64), True)
        if not (isinstance(got, torch.Tensor) and isinstance(want, torch.Tensor)):
            same = type(got) is type(want) and got == want
            return "" if same else f"is {_brief(got)} and should be {_brief(want)}"
        if got.shape != want.shape:
            return f"has shape {tuple(got.shape)} and should have {tuple(want.shape)}"
        if got.dtype != want.dtype:
            return f"has dtype {got.dtype} and should have {want.dtype}"
        return self._numbers(got, want) if want.numel() else ""

    def _numbers(self, got: torch.Tensor, want: torch.Tensor, single_precision: bool = False) -> str:
        dtype = torch.float32 if single_precision else want.dtype
        if not (dtype.is_floating_point or dtype.is_complex):
            return self._beyond(got != want, (got.double() - want.double()).abs(), want.double().abs())
        wide = torch.complex128 if dtype.is_complex else torch.float64
        got, want = got.to(wide), want.to(wide)
        finite = want.isfinite() & got.isfinite()
        unmatched = ~finite & (got != want) & ~(got.isnan() & want.isnan())
        if unmatched.any():
            at = tuple(unmatched.nonzero()[0].tolist())
            return f"is {got[at].item():.6g} at index {list(at)} and should be {want[at].item():.6g}"
        gap, size = torch.where(finite, got - want, 0).abs(), torch.where(finite, want, 0).abs()
        rtol, atol = max(_TOLERANCES.get(dtype, _COARSEST_TOLERANCE), self._least)
        atol *= max(1.0, float(size.max())) if self._scaled else 1.0
        rtol = rtol if self._conditions.rtol is None else self._conditions.rtol
        atol = atol if self._conditions.atol is None else self._conditions.atol
        return self._beyond(gap > atol + rtol * size, gap, size)

    def _beyond(self, wrong: torch.Tensor, gap: torch.Tensor, size: torch.Tensor) -> str:
        largest = float(gap.max())
        relative = float(torch.where(size > 0, gap / size, 0).max())
        self._max_abs = max(self._max_abs, largest if math.isfinite(largest) else 0)
        self._max_rel = max(self._max_rel, relative if math.isfinite(relative) else 0)
        count = int(wrong.sum())
        return f"differs by up to {largest:.3g} in {count} of {wrong.numel()} elements" if count else ""


def coarsest(dtypes: Iterable[torch.dtype]) -> torch.dtype:
    return max(dtypes, key=lambda dtype: _TOLERANCES.get(dtype, _COARSEST_TOLERANCE), default=torch.float64)


def first_different_module(
    got: Mapping[tuple[str, int], Leaves], want: Mapping[tuple[str, int], Leaves], conditions: Conditions
) -> str:
    """As a clause to follow a difference. Each holds what modules returned, by name and the number of the call."""
    for key, sample in want.items():
        if key in got:
            comparison = Comparison("", conditions)
            comparison.add(got[key], sample, "")
            if comparison.first_difference:
                return f"; the first module whose output differs is `{key[0]}`"
    return ""


def _brief(leaf: Any) -> str:
    return f"a tensor of shape {tuple(leaf.shape)}" if isinstance(leaf, torch.Tensor) else repr(leaf)[:80]
