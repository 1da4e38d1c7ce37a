"""Turns changes into edits with LibCST. Importing this package is slow."""
