"""Moved to operations.py."""

from fxlint.knowledge import operations

SHARING_WITH_FEATURES = operations.SHARING_WITH_FEATURES
