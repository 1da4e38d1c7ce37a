"""Chooses the interpreter that runs the user's models."""

import os
import sys
from pathlib import Path

from fxlint.config import Settings
from fxlint.errors import UsageError


def find_interpreter(settings: Settings) -> Path:
    """The configured one, else that of the active or local virtualenv if it has torch, else fxlint's own."""
    if chosen := settings.analysis.python:
        python = chosen / "bin" / "python" if chosen.is_dir() else chosen
        if not (python.is_file() and os.access(python, os.X_OK)):
            raise UsageError(f"{chosen} is neither a Python interpreter nor a virtualenv.")
        return python
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    for environment in (active, settings.root / ".venv", settings.root / "venv"):
        if environment and any(Path(environment).glob("lib/python*/site-packages/torch")):
            return Path(environment) / "bin" / "python"
    return Path(sys.executable)
