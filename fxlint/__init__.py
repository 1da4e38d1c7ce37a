"""A linter and codemod for PyTorch code that defeats torch.fx tracing and TorchRec pipelining.

The names below are imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fxlint.version import VERSION as __version__

if TYPE_CHECKING:
    from fxlint.api import FixedPaths, FixedSource, check_paths, check_source, fix_paths, fix_source
    from fxlint.errors import UsageError
    from fxlint.findings import Finding

__all__ = [
    "Finding",
    "FixedPaths",
    "FixedSource",
    "UsageError",
    "__version__",
    "check_paths",
    "check_source",
    "fix_paths",
    "fix_source",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'fxlint' has no attribute {name!r}")
        return getattr(import_module("fxlint.api"), name)
