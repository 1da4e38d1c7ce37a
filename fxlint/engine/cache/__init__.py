"""Keeps outcomes between runs, with everything that each was computed from."""
