"""Differential testing: generated models, the real pipeline's verdict on each, and fxlint's beside it."""
