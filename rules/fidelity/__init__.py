"""FX3xx: tracing succeeds, and the traced model differs from the original."""
