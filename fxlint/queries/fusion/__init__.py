"""Finds operations that can be fused, and what the trace proves about them."""
