"""FX2xx: tracing stops."""
