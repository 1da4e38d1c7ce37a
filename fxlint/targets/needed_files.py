"""The files that a run on some others has to check, since they own the targets that reach those."""

from __future__ import annotations

from pathlib import Path

from fxlint.index.units import index_of
from fxlint.options import AnalysisOptions, Target
from fxlint.source.files import Files
from fxlint.store import fact
from fxlint.targets import survey
from fxlint.targets.reaching import Seeds, files_defining, reaching
from fxlint.targets.relatives import Relatives


@fact
def files_to_check(files: Files, top: Path, seeds: Seeds, options: AnalysisOptions) -> frozenset[Path]:
    """The files whose checks may trace a model that stands on one of `reaching`, or report inside a seed."""
    named = {seed if isinstance(seed, Path) else seed[0] for seed in seeds}
    reached = reaching(files, top, seeds, options)
    found = named | files_defining(files, reached)
    known = survey.survey(files, top)
    # A model that comes by name is taken to go to any pipeline, and a finding about the two lies at the pipeline.
    takes_any_model = not named.isdisjoint(known.pipeline_files)
    if options.targets:
        names = {name for _, name in reached}
        affected = tuple(each for each in options.targets if takes_any_model or names & _globals_named(each))
        return frozenset(found.union(survey.owners(files, top, affected)) if affected else found)
    if takes_any_model or any((each.file, each.name) in reached for each in known.wrappers):
        return frozenset(found.union(files.project_files(top), files.notebooks(top)))
    if _imports_torchrec(files, top):  # Only the train pipeline's models are tried with heirs.
        relatives = Relatives(files, top, reached)
        found |= files_defining(files, reaching(files, top, relatives.annotators(), options))
        found |= relatives.files_of_wrapped()
    return frozenset(found)


def _globals_named(target: Target) -> set[str]:
    return {each.rpartition(":")[2].partition(".")[0] for each in (target.root, *target.references())}


def _imports_torchrec(files: Files, top: Path) -> bool:
    return any(index_of(files, path).imports_package("torchrec") for path in sorted(files.files_with(top, "torchrec")))
