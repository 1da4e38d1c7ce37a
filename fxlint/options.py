"""The settings that change what the analysis concludes."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TracerChoice = Literal["auto", "torchrec", "fx", "stages"]
COMPILERS = ("script", "trace", "compile")
REFERENCE = re.compile(r"(?:[^\W\d][\w.]*|[^:]+\.py):[^\W\d][\w.]*")
"""`package.module:Name` or `folder/file.py:Name`."""


class Table(tuple[tuple[str, object], ...]):
    """A table of the configuration, as pairs that can be hashed."""


@dataclass(frozen=True)
class DeclaredTarget:
    root: str
    origin: Path
    """The configuration file, from whose folder names are resolved."""
    name: str | None = None
    tracer: str | None = None
    """None takes the train pipeline for a model with a lookup, and fx for any other."""
    arguments: tuple[tuple[str, object], ...] = ()
    with_subclasses: bool = False
    training: bool | None = None
    leaf_names: tuple[str, ...] = ()
    concrete_args: Table | tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()
    pipeline_postproc: bool | None = None
    apply_jit: bool = False
    split_spec: tuple[tuple[str, str], ...] | None = None

    def references(self) -> list[str]:
        """The classes and functions that its arguments name."""
        return [each for _, value in self.arguments for each in references_in(value)]


def references_in(value: object) -> list[str]:
    if isinstance(value, tuple):
        parts = [part for _, part in value] if isinstance(value, Table) else value
        return [each for part in parts for each in references_in(part)]
    return [value] if isinstance(value, str) and REFERENCE.fullmatch(value) else []


@dataclass(frozen=True)
class AnalysisOptions:
    tracer: TracerChoice = "auto"
    torchrec_version: str | None = None
    """None takes it from the project's environment or pins, and only then from fxlint's interpreter."""
    python: Path | None = None
    """The interpreter or virtualenv whose installed packages are read. None takes the active or local one."""
    source_roots: tuple[Path, ...] = ()
    """Folders that imports are resolved against, besides those that are detected."""
    lookup_names: tuple[str, ...] = ("ebc", "*_ebc", "ebc_*", "ec", "*_ec", "embedding_*collection")
    """Glob patterns for attributes that count as lookups where their type cannot be resolved."""
    leaf_decorators: tuple[str, ...] = ("register_notrace_*",)
    """Glob patterns for decorators and registering calls that declare a function or module a leaf."""
    leaf_names: tuple[str, ...] = ()
    """Glob patterns for functions and module classes that the project's tracer treats as leaves."""
    torch_version: str | None = None
    targets: tuple[DeclaredTarget, ...] = ()
    compilers: tuple[str, ...] = ()
    """Those that a safe fix must keep working, besides the ones that the project is seen to use."""
