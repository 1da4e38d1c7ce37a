"""Repairs the places where a torch.fx trace stops."""

from fxlint.rewrite.tracing.dispatch import repair

__all__ = ["repair"]
