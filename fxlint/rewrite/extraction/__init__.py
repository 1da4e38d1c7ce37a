"""Moves a region of a function into a wrapped helper or a postproc module."""
