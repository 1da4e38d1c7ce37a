"""How much of a project a run has covered."""

from collections.abc import Iterable
from typing import Any, NamedTuple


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
