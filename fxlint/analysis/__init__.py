"""The static tracer: does to source what the fx tracer does to a live model."""
