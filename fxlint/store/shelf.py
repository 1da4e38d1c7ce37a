"""Keeps facts on disk."""

from typing import Any

Shelf = Any
