"""Rules as LibCST visitors. Importing this package does not load LibCST."""

from fxlint.visiting.facts import NodeFacts
from fxlint.visiting.rule import CSTRule

__all__ = ["CSTRule", "NodeFacts"]
