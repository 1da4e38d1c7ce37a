"""What a run knows about a project's targets, and about how much of the project they cover."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Wrapper(NamedTuple):
    """A module class that takes any module for `parameter`, and calls `methods` of it that nn.Module lacks."""

    file: str
    name: str
    parameter: str
    methods: tuple[str, ...]
    is_traced: bool
    """Whether a file that uses an fx tracer builds it."""


class Survey(NamedTuple):
    """What the text of a project shows, before any file is parsed."""

    pipeline_files: tuple[str, ...] = ()
    """The files that may hand a model to a train pipeline."""
    tracing_files: tuple[str, ...] = ()
    """Those that may hand one to an fx tracer, or cut one into stages."""
    wrappers: tuple[Wrapper, ...] = ()

    @property
    def entries(self) -> list[str]:
        return sorted({*self.pipeline_files, *self.tracing_files})


class Owners(NamedTuple):
    """The files whose checks trace a project's targets."""

    survey: Survey
    files: tuple[str, ...]
    shared: tuple[str, ...] = ()
    """Those that define the declared roots and bases, whose code any variant may run."""


class Coverage(NamedTuple):
    """What one file's check has seen, besides findings."""

    defined: tuple[str, ...] = ()
    """The file's model classes, each as `file:name`. Only listed where targets are declared."""
    reached: tuple[str, ...] = ()
    """The classes that its declared targets hold."""
    unresolved: tuple[tuple[str, str], ...] = ()
    """The traced calls into imports that were not found: the package, and the place of the call."""
    uncut: tuple[tuple[str, str], ...] = ()
    """The models under `pipeline` whose cuts could not be read, each with the reason."""
    approximated: tuple[tuple[str, str], ...] = ()
    """The functions in which a limit made a value unknown, each after its file."""

    @staticmethod
    def of(*fields: Iterable[Any]) -> "Coverage":
        return Coverage._make(tuple(sorted(set(each))) for each in fields)
