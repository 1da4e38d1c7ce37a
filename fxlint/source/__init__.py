"""Finds and decodes files, resolves imports, and hands out definitions lazily."""
