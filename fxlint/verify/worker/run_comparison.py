"""Compares what two runs of the user's trainer have computed, one event at a time."""

import glob
import itertools
from collections.abc import Callable, Collection, Iterator

import torch

from fxlint.verify.journal import CALLS, SAVED, WEIGHTS, Difference, appended
from fxlint.verify.protocol import Check, Conditions, Project
from fxlint.verify.worker import pickling
from fxlint.verify.worker.compare import Comparison, first_different_module
from fxlint.verify.worker.run_record import Event
from fxlint.verify.worker.values import Leaves

Events = Callable[[str], Iterator[Event]]


def compare_processes(
    before: str, after: str, ignored: Collection[str], is_untraced: bool, conditions: Conditions, project: Project
) -> Difference:
    """Each process is given by the path that its files start with. `ignored` are classes whose calls do not count."""

    def events(path: str) -> Iterator[Event]:
        loaded = (pickling.loads(data, project, torch.device("cpu")) for data in appended(path))
        return (event for event in loaded if event.optional not in ignored)

    comparisons: dict[str, Comparison] = {}
    step: int | None = None
    has_weights = False
    for old, new in itertools.zip_longest(events(before + CALLS), events(after + CALLS)):
        if old is None or new is None or old.check != new.check:
            failures = [each.check() for each in comparisons.values() if each.first_difference]
            astray = Check("outputs", "failed", _another_course(old, new), "difference")
            return Difference(failures or [astray], step or (old or new).step, old is None and step is None)
        has_weights |= old.check == "outputs" and not old.optional
        comparison = comparisons.setdefault(old.check, Comparison(old.check, conditions))
        if not comparison.first_difference:
            comparison.add(new.values, old.values, old.where)
            if comparison.first_difference:
                step = step or old.step
                comparison.first_difference += first_different_module(new.parts, old.parts, conditions)
    checks = [comparison.check() for comparison in comparisons.values()]
    if has_weights:
        checks.append(_weights_check(before, after, events, is_untraced, conditions))
    return Difference(checks, step, False)


def _weights_check(before: str, after: str, events: Events, is_untraced: bool, conditions: Conditions) -> Check:
    """A graph holds only the weights that it uses, so against an untraced run only those of both are compared."""
    weights = Comparison("weights", conditions, scaled=True)
    models = sorted(_suffixes(before, WEIGHTS) | _suffixes(after, WEIGHTS), key=lambda each: (len(each), each))
    for suffix in models:
        old, new = (next(events(stem + suffix), None) for stem in (before, after))
        if old and new:
            weights.add(*(_shared(new, old) if is_untraced else (new.values, old.values)), old.where)
        elif event := old or new:
            weights.add({}, {f"a model of {'the original' if old else 'this version'}": None}, event.where)
    for suffix in sorted(_suffixes(before, SAVED) & _suffixes(after, SAVED)):
        for old, new in zip(events(before + suffix), events(after + suffix), strict=False):
            weights.add(*_shared(new, old), old.where)
    if not (models or weights.first_difference):
        return Check("weights", "skipped", "those of a process are unknown, since it was killed or could not stop")
    return weights.check()


def _shared(new: Event, old: Event) -> tuple[Leaves, Leaves]:
    paths = [path for path in old.values if path in new.values]
    return {path: new.values[path] for path in paths}, {path: old.values[path] for path in paths}


def _suffixes(stem: str, kind: str) -> set[str]:
    return {path.removeprefix(stem) for path in glob.glob(f"{glob.escape(stem)}{kind}-*")}


def _another_course(old: Event | None, new: Event | None) -> str:
    def doing(event: Event | None) -> str:
        if event is None:
            return "does no more"
        return f"{'calls a model' if event.check == 'outputs' else 'runs a backward pass'} ({event.where})"

    return f"it {doing(new)}, where the original {doing(old)}"
