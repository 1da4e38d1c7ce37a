"""What a run has to check: its own files, and the targets in other files that may reach them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from fxlint.coverage import Owners
from fxlint.engine.analyser import Analyser, Overlay
from fxlint.engine.outcome import Outcome, Profile, Task
from fxlint.options import AnalysisOptions
from fxlint.source.discovery import repository_of
from fxlint.source.files import Files

ProfileOf = Callable[[Path], Profile]


def outcomes_for(
    files: Sequence[Path], profile_of: ProfileOf, analyser: Analyser, overlay: Overlay
) -> tuple[dict[Path, Outcome], int]:
    """The outcomes, and the number of files with variants that a sample has left out.

    Of a file that only owns a target, the outcome is kept if it rests on one of `files`.
    """
    passed_over = 0
    own: list[Task] = []
    others: list[Task] = []
    for (top, profile), paths in _by_repository(files, profile_of).items():
        owners = analyser.outcomes([(top, Profile(profile.options, (), ()))], overlay)[top].owners
        assert owners
        reaching, left = _reaching(owners, paths, set(map(str, files)), top, overlay)
        passed_over += left
        profile = profile._replace(survey=owners.survey, in_haste=profile.in_haste and bool(reaching))
        own += [(path, profile) for path in paths]
        others += [(Path(file), profile._replace(only_targets=True)) for file in reaching]
    found, checked = analyser.outcomes([*own, *others], overlay), set(files)
    kept = {path: each for path, each in found.items() if checked}
    return kept, passed_over


def owners_reaching(files: Sequence[Path], options: AnalysisOptions, overlay: Overlay) -> list[Path]:
    """The other files whose targets may reach some files."""
    found: list[str] = []
    for task, paths in _by_repository(files, lambda _: Profile(options, (), ())).items():
        owners = Analyser(None, 1, None).outcomes([task], overlay)[task[0]].owners
        assert owners
        found += _reaching(owners, paths, set(map(str, files)), task[0], overlay)[0]
    return list(map(Path, found))


def _by_repository(files: Iterable[Path], profile_of: ProfileOf) -> dict[Task, list[Path]]:
    by_folder = defaultdict(list)
    for path in files:
        by_folder[os.path.dirname(path)].append(path)
    groups: dict[Task, list[Path]] = defaultdict(list)
    for paths in by_folder.values():
        groups[repository_of(paths[0]), profile_of(paths[0])] += paths
    return groups


def _reaching(
    owners: Owners, paths: list[Path], checked: set[str], top: Path, overlay: Overlay
) -> tuple[list[str], int]:
    unchecked = [file for file in owners.files if file not in checked]
    if not unchecked:
        return [], 0
    from fxlint.engine.sampling import sample
    from fxlint.source.imports import ImportGraph

    graph, changed = ImportGraph(Files(overlay), top), list(map(str, paths))
    reaching = unchecked if graph.importing(owners.shared, changed) else graph.importing(unchecked, changed)
    chosen = sample(reaching, owners.shared, changed, graph, overlay) if owners.shared else reaching
    return chosen, len(reaching) - len(chosen)
