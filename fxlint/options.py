"""The settings that change what the analysis concludes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TracerChoice = Literal["auto", "torchrec", "fx"]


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
