"""The built-in rule pack: one rule per file, with its documentation."""
