"""Builds edits, applies them, and writes the result safely."""
