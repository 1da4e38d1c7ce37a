"""What the cache keeps of a project's targets. A run that it answers imports this, so the tracer is imported late."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from fxlint.options import AnalysisOptions, StandIn, Target
from fxlint.source.files import Files
from fxlint.store import fact
from fxlint.targets import survey


class Gate(NamedTuple):
    """What is left to be guessed. Every file's check reads it, so it holds no line of any call."""

    is_library: bool = True
    """Whether the project has no train pipeline and no resolved target, so that any class may be traced by others."""
    guesses_lookups: bool = False
    """Whether a train pipeline may be given any model with a lookup."""
    guessed: tuple[tuple[StandIn, Target], ...] = ()
    """For the other tracers, each stand-in with the root and the settings of its call."""
    repeated: tuple[Target, ...] = ()
    """The declared targets that say no more than the calls which they name, and are traced as those show them."""
    exporting: tuple[tuple[Path, Path], ...] = ()
    """Each file that hands a known model to torch.export, with each file that has a class of that model."""


@fact
def targets_in(files: Files, options: AnalysisOptions, path: Path) -> tuple[Target, ...]:
    from fxlint.targets.models import models_of

    return models_of(files, options, True, True).discovery.targets_in(path)


@fact
def gate_of(files: Files, options: AnalysisOptions, top: Path, unlisted: tuple[Path, ...]) -> Gate:
    """`unlisted` are the entries that no search of the project finds."""
    from fxlint.targets.gate import gate_for
    from fxlint.targets.models import models_of

    discovered = models_of(files, options, True, True).discovery.targets_of([*survey.entries(files, top), *unlisted])
    return gate_for(discovered, options.targets)
