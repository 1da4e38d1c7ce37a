"""Reads `[tool.fxlint]` and fxlint.toml."""

from fxlint.config.loading import load_settings
from fxlint.config.settings import Settings

__all__ = ["Settings", "load_settings"]
