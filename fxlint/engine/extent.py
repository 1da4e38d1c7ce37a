"""What a run has to check: the files that are named, and the targets in other files that reach them."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from fxlint.engine import problems
from fxlint.engine.questions import Outcome, Profile, Task
from fxlint.findings import Finding
from fxlint.options import AnalysisOptions, Definition
from fxlint.source.discovery import repository_of
from fxlint.source.files import Files
from fxlint.source.limits import on_deep_stack

Seed = Path | Definition
_OF_NO_MODEL = (problems.SYNTAX_ERROR.code, problems.UNREADABLE_FILE.code)


class Extent:
    """Each file is checked as a whole run would check it, so that the two share their outcomes."""

    def __init__(
        self,
        files: Files,
        seeds: Sequence[Seed],
        profile_of: Callable[[Path], Profile],
        is_included: Callable[[Path], bool],
    ) -> None:
        self._named = {_file_of(seed) for seed in seeds}
        self._reaching: set[Definition] = set()
        paths = set(self._named)
        for (top, options), own in _by_repository(seeds, profile_of).items():
            others, reaching = on_deep_stack(partial(self._others, files, top, frozenset(own), options, is_included))
            paths |= others
            self._reaching |= reaching
        self.tasks = [
            Task(path, profile_of(path), not is_included(path) and path not in self._named) for path in sorted(paths)
        ]

    def narrowed(self, outcomes: Mapping[Task, Outcome]) -> dict[Path, Outcome]:
        """Without the findings of the models that have nothing to do with the seeds."""
        return {
            task.path: outcome
            if task.path in self._named
            else outcome._replace(findings=tuple(each for each in outcome.findings if self._concerns(each, outcome)))
            for task, outcome in outcomes.items()
        }

    def _concerns(self, finding: Finding, outcome: Outcome) -> bool:
        if finding.defect not in outcome.reached_from:
            return finding.code not in _OF_NO_MODEL
        return finding.span.path in self._named or not self._reaching.isdisjoint(outcome.reached_from[finding.defect])

    def _others(
        self,
        files: Files,
        top: Path,
        seeds: frozenset[Seed],
        options: AnalysisOptions,
        is_included: Callable[[Path], bool],
    ) -> tuple[set[Path], frozenset[Definition]]:
        every = (*files.project_files(top), *files.notebooks(top))
        rest = [path for path in every if path not in self._named and not os.path.islink(path)]
        if not rest:
            return set(), frozenset()
        from fxlint.targets import needed_files, reaching, survey

        wanted = set(filter(is_included, rest)) | set(rest).intersection(survey.owners(files, top, options.targets))
        if not wanted:
            return set(), frozenset()
        return wanted & needed_files.files_to_check(files, top, seeds, options), reaching.reaching(
            files, top, seeds, options
        )


def _file_of(seed: Seed) -> Path:
    return seed if isinstance(seed, Path) else seed[0]


def _by_repository(
    seeds: Sequence[Seed], profile_of: Callable[[Path], Profile]
) -> dict[tuple[Path, AnalysisOptions], list[Seed]]:
    by_folder = defaultdict(list)
    for seed in seeds:
        by_folder[os.path.dirname(_file_of(seed))].append(seed)
    groups = defaultdict[tuple[Path, AnalysisOptions], list[Seed]](list)
    for own in by_folder.values():
        groups[repository_of(_file_of(own[0])), profile_of(_file_of(own[0])).options] += own
    return groups
