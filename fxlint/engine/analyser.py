"""Gives the outcome for each file, doing only the work that no earlier answer covers."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fxlint.engine.cache.results import ResultCache
from fxlint.engine.outcome import Outcome, Profile, Task
from fxlint.source.search import WordSearch, searchable

Overlay = Mapping[Path, bytes]
Progress = Callable[[int, int], None]
"""Called with the number of files that are done, and the number to do."""


class _Answer(NamedTuple):
    overlay: Overlay
    outcome: Outcome


class Analyser:
    """Assumes that the files on disk do not change during its life."""

    def __init__(self, cache: ResultCache | None, jobs: int | None, progress: Progress | None) -> None:
        self._cache = cache
        self._jobs = jobs
        self._progress = progress
        self._answers: dict[Task, list[_Answer]] = {}
        """The first answer and the latest, since fixing may start again from the files as they were."""

    def outcomes(self, tasks: Sequence[Task], overlay: Overlay) -> dict[Path, Outcome]:
        overlay = dict(overlay)
        if self._cache:
            saved: Overlay = {}
            stored = self._cache.load(task for task in tasks if task not in self._answers)
            self._answers.update({task: [_Answer(saved, outcome)] for task, outcome in stored.items()})
        known = self._still_valid(tasks, overlay)
        new = self._compute([task for task in tasks if task not in known], overlay)
        if self._cache and new and not overlay:
            self._cache.store(new)
        known.update(new)
        for task in tasks:
            self._answers[task] = [*self._answers.get(task, [])[:1], _Answer(overlay, known[task])]
        return {task[0]: known[task] for task in tasks}

    def _still_valid(self, tasks: Sequence[Task], overlay: Overlay) -> dict[Task, Outcome]:
        changes: dict[int, dict[Path, bytes]] = {}
        valid = {}
        for task in tasks:
            for earlier, outcome in reversed(self._answers.get(task, [])):
                if id(earlier) not in changes:
                    changed = (path for path in {*earlier, *overlay} if earlier.get(path) != overlay.get(path))
                    changes[id(earlier)] = {path: searchable(path, overlay.get(path)) for path in changed}
                if not outcome.is_affected_by(changes[id(earlier)]):
                    valid[task] = outcome
                    break
        return valid

    def _compute(self, tasks: list[Task], overlay: Overlay) -> dict[Task, Outcome]:
        if not tasks:
            return {}
        if tasks[0][1].survey is None:
            return {task: _surveyed(*task, overlay) for task in tasks}
        from fxlint.engine.parallel import check_all  # Imports the analysis, which a cached run does without.

        outcomes = {}
        for task, outcome in check_all(tasks, overlay, self._jobs):
            outcomes[task] = outcome
            if self._progress:
                self._progress(len(outcomes), len(tasks))
        return outcomes


def _surveyed(top: Path, profile: Profile, overlay: Overlay) -> Outcome:
    from fxlint.targets.survey import Surveyor

    surveyor = Surveyor(top, overlay, WordSearch(overlay))
    owners = surveyor.owners(profile.options.targets)
    return Outcome([], [], surveyor.dependencies, owners=owners)
