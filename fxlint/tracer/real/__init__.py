"""The real tracers that fxlint imitates, one a file."""
