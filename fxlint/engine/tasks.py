"""What a run has to check: its own files, and the targets in other files that may reach them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from fxlint.coverage import Owners
from fxlint.engine.analyser import Analyser, Overlay
from fxlint.engine.outcome import Outcome, Profile, Task
from fxlint.source.discovery import project_file_names, repository_of

ProfileOf = Callable[[Path], Profile]


def outcomes_for(
    files: Sequence[Path], profile_of: ProfileOf, analyser: Analyser, overlay: Overlay
) -> dict[Path, Outcome]:
    """Of a file that only owns a target, the outcome is kept if it rests on one of `files`."""
    own: list[Task] = []
    others: list[Task] = []
    for (top, profile), paths in _by_repository(files, profile_of).items():
        owners = analyser.outcomes([(top, Profile(profile.options, (), ()))], overlay)[top].owners
        assert owners
        profile = profile._replace(survey=owners.survey)
        own += [(path, profile) for path in paths]
        reaching = _reaching(owners, paths, set(map(str, files)), top, overlay)
        others += [(Path(file), profile._replace(only_targets=True)) for file in reaching]
    found, checked = analyser.outcomes([*own, *others], overlay), set(files)
    return {path: each for path, each in found.items() if path in checked or checked & each.dependencies().files}


def _by_repository(files: Iterable[Path], profile_of: ProfileOf) -> dict[Task, list[Path]]:
    by_folder = defaultdict(list)
    for path in files:
        by_folder[os.path.dirname(path)].append(path)
    groups: dict[Task, list[Path]] = defaultdict(list)
    for paths in by_folder.values():
        groups[repository_of(paths[0]), profile_of(paths[0])] += paths
    return groups


def _reaching(owners: Owners, paths: list[Path], checked: set[str], top: Path, overlay: Overlay) -> list[str]:
    unchecked = [file for file in owners.files if file not in checked]
    if not unchecked:
        return []
    from fxlint.source.imports import ImportGraph

    graph, wanted = ImportGraph(project_file_names(top), overlay), list(map(str, paths))
    return unchecked if graph.importing(owners.shared, wanted) else graph.importing(unchecked, wanted)
