"""Compares what two runs of the user's trainer have computed, one event at a time."""

import glob
import itertools
from collections.abc import Collection, Iterator

import torch

from fxlint.verify.journal import CALLS, WEIGHTS, Difference, appended
from fxlint.verify.protocol import Check, Conditions, Project
from fxlint.verify.worker import pickling
from fxlint.verify.worker.compare import Comparison, first_different_module
from fxlint.verify.worker.run_record import Event


def compare_processes(
    before: str, after: str, ignored: Collection[str], is_untraced: bool, conditions: Conditions, project: Project
) -> Difference:
    """Each process is given by the path that its files start with. `ignored` are classes whose calls do not count.

    A graph holds only the weights that it uses, so with `is_untraced` only the weights of both are compared.
    """

    def events(path: str) -> Iterator[Event]:
        loaded = (pickling.loads(data, project, torch.device("cpu")) for data in appended(path))
        return (event for event in loaded if event.optional not in ignored)

    comparisons = {name: Comparison(name, conditions) for name in ("outputs", "losses")}
    step: int | None = None
    seen = set()
    for old, new in itertools.zip_longest(events(before + CALLS), events(after + CALLS)):
        if old is None or new is None or old.check != new.check:
            outputs = comparisons["outputs"]
            goes_further = old is None and step is None
            step = step or (old or new).step
            outputs.first_difference = outputs.first_difference or _another_course(old, new)
            return Difference([check for check in _checks(comparisons) if check.status == "failed"], step, goes_further)
        comparison = comparisons[old.check]
        seen.add(old.check)
        if not comparison.first_difference:
            comparison.add(new.values, old.values, old.where)
            if comparison.first_difference:
                step = step or old.step
                comparison.first_difference += first_different_module(new.parts, old.parts, conditions)
    weights = Comparison("weights", conditions, scaled=True)
    models = _numbers(before) | _numbers(after)
    for number in sorted(models):
        old, new = (next(events(f"{stem}{WEIGHTS}-{number}"), None) for stem in (before, after))
        if old and new:
            shared = old.values.keys() & new.values.keys() if is_untraced else {**old.values, **new.values}
            got, wanted = ({path: each for path, each in side.values.items() if path in shared} for side in (new, old))
            weights.add(got, wanted, old.where)
        elif event := old or new:
            weights.add({}, {f"a model of {'the original' if old else 'this version'}": None}, event.where)
    compared = {name: comparison for name, comparison in comparisons.items() if name in seen}
    return Difference(_checks(compared | {"weights": weights} if models else compared), step, False)


def _checks(comparisons: dict[str, Comparison]) -> list[Check]:
    return [comparison.check() for comparison in comparisons.values()]


def _numbers(stem: str) -> set[int]:
    return {int(path.rpartition("-")[2]) for path in glob.glob(f"{glob.escape(stem)}{WEIGHTS}-*")}


def _another_course(old: Event | None, new: Event | None) -> str:
    def doing(event: Event | None) -> str:
        if event is None:
            return "does no more"
        return f"{'calls a model' if event.check == 'outputs' else 'runs a backward pass'} ({event.where})"

    return f"it {doing(new)}, where the original {doing(old)}"
